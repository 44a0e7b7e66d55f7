"""Fingerprint a model, and test whether a model that you cannot look inside comes from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelprint.api import export as export
    from modelprint.api import fingerprint as fingerprint
    from modelprint.api import sharpen as sharpen
    from modelprint.api import twins as twins
    from modelprint.api import verify as verify
    from modelprint.errors import ModelprintError as ModelprintError
    from modelprint.integrity.check import IntegrityResult as IntegrityResult
    from modelprint.lineage.verdict import LineageResult as LineageResult
    from modelprint.models.options import CustomEncoder as CustomEncoder
    from modelprint.models.options import LoadOptions as LoadOptions
    from modelprint.models.options import Preprocessing as Preprocessing
    from modelprint.progress import Reporter as Reporter
    from modelprint.stats.binomial import plan as plan
    from modelprint.store.archive import load as load
    from modelprint.store.archive import save as save
    from modelprint.store.integrity import IntegrityFingerprint as IntegrityFingerprint
    from modelprint.store.lineage import LineageFingerprint as LineageFingerprint
    from modelprint.targets.request import RequestFormat as RequestFormat

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "fingerprint": "api",
    "twins": "api",
    "verify": "api",
    "export": "api",
    "sharpen": "api",
    "plan": "stats.binomial",
    "ModelprintError": "errors",
    "LineageResult": "lineage.verdict",
    "IntegrityResult": "integrity.check",
    "CustomEncoder": "models.options",
    "LoadOptions": "models.options",
    "Preprocessing": "models.options",
    "RequestFormat": "targets.request",
    "Reporter": "progress",
    "load": "store.archive",
    "save": "store.archive",
    "LineageFingerprint": "store.lineage",
    "IntegrityFingerprint": "store.integrity",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelprint' has no attribute {name!r}")
    return getattr(import_module(f"modelprint.{_HOMES[name]}"), name)
