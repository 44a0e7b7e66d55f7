"""Fingerprint a model, and test whether a model that you cannot look inside comes from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelprint.api import fingerprint as fingerprint
    from modelprint.api import verify as verify
    from modelprint.errors import ModelprintError as ModelprintError
    from modelprint.lineage.verdict import LineageResult as LineageResult
    from modelprint.models.options import LoadOptions as LoadOptions
    from modelprint.progress import Reporter as Reporter
    from modelprint.store.archive import load as load
    from modelprint.store.archive import save as save
    from modelprint.store.lineage import LineageFingerprint as LineageFingerprint

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "fingerprint": "api",
    "verify": "api",
    "ModelprintError": "errors",
    "LineageResult": "lineage.verdict",
    "LoadOptions": "models.options",
    "Reporter": "progress",
    "load": "store.archive",
    "save": "store.archive",
    "LineageFingerprint": "store.lineage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelprint' has no attribute {name!r}")
    return getattr(import_module(f"modelprint.{_HOMES[name]}"), name)
