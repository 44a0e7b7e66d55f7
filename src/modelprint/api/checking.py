"""Check one target, or see what that would cost."""

from typing import TYPE_CHECKING, Any

from modelprint.api.arguments import Fingerprint, checked_settings, destination, opened
from modelprint.core import runner
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat
from modelprint.core.results import Cost, Result
from modelprint.core.settings import Settings
from modelprint.models.options import DEFAULT_OPTIONS, EncoderLike, LoadOptions, ModelLike
from modelprint.progress import SILENT, Reporter
from modelprint.store.files import FilePath
from modelprint.store.schema import Method
from modelprint.targets.observations import AccessKind

if TYPE_CHECKING:
    from modelprint.methods.twins.connection import ApplicationLike


def verify(
    fingerprint: Fingerprint | FilePath,
    target: "ModelLike | ApplicationLike",
    *,
    method: Method | None = None,
    alpha: float | None = None,
    seed: int | None = None,
    start: int | None = None,
    exhaustive: bool = False,
    record: FilePath | None = None,
    overwrite: bool = False,
    request: RequestFormat = DEFAULT_REQUEST,
    reporter: Reporter = SILENT,
    access: AccessKind | None = None,
    top_k: int | None = None,
    samples: int | None = None,
    z: float | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    beta: float | None = None,
    encoder: EncoderLike | None = None,
) -> Result:
    """Test a model's lineage, an application's encoder, or a pin: the fingerprint says which.

    `access` to `z` apply to lineage, `beta` and `encoder` to integrity, and `access` and `beta` to pins.
    A stray one is an error.
    `encoder` is where the twins' encoder is, if not where they say. A check from labels alone loads it.
    `seed` fixes the order of the queries, and any samples. `record` names a file for the evidence.
    An `exhaustive` check does not stop early, and gives one p-value whatever `alpha` is.
    """
    whole, path = opened(fingerprint)
    record_path = destination(record, overwrite, sources=(path,))
    settings = settings_of(
        method=method, alpha=alpha, seed=seed, start=start, request=request, options=options,
        is_recorded=bool(record), access=access, top_k=top_k, samples=samples, z=z, beta=beta,
        encoder=encoder, exhaustive=exhaustive,
    )  # fmt: skip
    with checked_settings():
        return runner.run(whole, path, target, settings, reporter, record=record_path, overwrite=overwrite)


def estimate(
    fingerprint: Fingerprint | FilePath, *, method: Method | None = None, samples: int | None = None
) -> list[Cost]:
    """The cost of checking a URL, for each access that the preflight may find. Nothing is sent."""
    made, settings = opened(fingerprint)[0], settings_of(method=method, samples=samples)
    with checked_settings():
        return runner.applicable_test(made, settings).costs(made, settings)


def settings_of(**arguments: Any) -> Settings:
    """From the keyword arguments of `verify`."""
    shared = {name: arguments.pop(name) for name in arguments.keys() & Settings.__dataclass_fields__.keys()}
    return Settings(**shared, own={name: value for name, value in arguments.items() if value is not None})
