"""Fingerprint a model, and test whether a model that you cannot look inside comes from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelprint.api.checking import estimate as estimate
    from modelprint.api.checking import verify as verify
    from modelprint.api.comparing import compare as compare
    from modelprint.api.comparing import identify as identify
    from modelprint.api.making import export as export
    from modelprint.api.making import fingerprint as fingerprint
    from modelprint.api.making import sharpen as sharpen
    from modelprint.api.making import twins as twins
    from modelprint.api.pinning import pin as pin
    from modelprint.api.records import digest as digest
    from modelprint.api.records import excerpt as excerpt
    from modelprint.api.records import report as report
    from modelprint.api.signing import sign as sign
    from modelprint.api.sweep import ScanRow as ScanRow
    from modelprint.api.sweep import scan as scan
    from modelprint.api.watching import timeline as timeline
    from modelprint.api.watching import watch as watch
    from modelprint.core.documents import load as load
    from modelprint.core.documents import save as save
    from modelprint.core.request import RequestFormat as RequestFormat
    from modelprint.core.results import Answer as Answer
    from modelprint.core.results import Cost as Cost
    from modelprint.core.results import Result as Result
    from modelprint.core.sameness import SamenessResult as SamenessResult
    from modelprint.errors import ModelprintError as ModelprintError
    from modelprint.errors import UnsavedResultError as UnsavedResultError
    from modelprint.methods.pins.schema import Pin as Pin
    from modelprint.methods.probes.results import LineageResult as LineageResult
    from modelprint.methods.probes.schema import LineageFingerprint as LineageFingerprint
    from modelprint.methods.twins.results import IntegrityResult as IntegrityResult
    from modelprint.methods.twins.schema import IntegrityFingerprint as IntegrityFingerprint
    from modelprint.methods.vectors.schema import VectorPin as VectorPin
    from modelprint.methods.weights.comparison import Comparison as Comparison
    from modelprint.methods.weights.identification import Identification as Identification
    from modelprint.models.options import CustomEncoder as CustomEncoder
    from modelprint.models.options import LoadOptions as LoadOptions
    from modelprint.models.options import Preprocessing as Preprocessing
    from modelprint.progress import Reporter as Reporter
    from modelprint.stats.binomial import plan as plan
    from modelprint.targets.lists import Target as Target

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "fingerprint": "api.making",
    "twins": "api.making",
    "export": "api.making",
    "sharpen": "api.making",
    "compare": "api.comparing",
    "identify": "api.comparing",
    "Answer": "core.results",
    "Comparison": "methods.weights.comparison",
    "Identification": "methods.weights.identification",
    "sign": "api.signing",
    "pin": "api.pinning",
    "watch": "api.watching",
    "timeline": "api.watching",
    "Pin": "methods.pins.schema",
    "VectorPin": "methods.vectors.schema",
    "SamenessResult": "core.sameness",
    "verify": "api.checking",
    "estimate": "api.checking",
    "Cost": "core.results",
    "Result": "core.results",
    "UnsavedResultError": "errors",
    "excerpt": "api.records",
    "digest": "api.records",
    "scan": "api.sweep",
    "ScanRow": "api.sweep",
    "Target": "targets.lists",
    "plan": "stats.binomial",
    "ModelprintError": "errors",
    "LineageResult": "methods.probes.results",
    "IntegrityResult": "methods.twins.results",
    "CustomEncoder": "models.options",
    "LoadOptions": "models.options",
    "Preprocessing": "models.options",
    "RequestFormat": "core.request",
    "Reporter": "progress",
    "load": "core.documents",
    "save": "core.documents",
    "LineageFingerprint": "methods.probes.schema",
    "IntegrityFingerprint": "methods.twins.schema",
    "report": "api.records",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelprint' has no attribute {name!r}")
    return getattr(import_module(f"modelprint.{_HOMES[name]}"), name)
