"""Checks of what a caller passes, before any work is spent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from modelprint.core.documents import load
from modelprint.errors import ModelprintError
from modelprint.store.files import FilePath, as_path, check_destination
from modelprint.store.schema import Manifest, first_fault

Fingerprint = Manifest


def opened(fingerprint: Fingerprint | FilePath) -> tuple[Fingerprint, Path | None]:
    """The fingerprint, and its file if it was named by one."""
    if isinstance(fingerprint, Fingerprint):
        return fingerprint, None
    return load(fingerprint), as_path(fingerprint)


def destination(
    output: FilePath | None, overwrite: bool, *, sources: tuple[Path | None, ...] = ()
) -> Path | None:
    if output is None:
        return None
    path = as_path(output)
    if any(source and path.exists() and path.samefile(source) for source in sources):
        raise ModelprintError(f"{path} is an input of this command; choose another name for its output")
    check_destination(path, overwrite=overwrite)
    return path


def check_alpha(alpha: float | None) -> None:
    if alpha is not None and not 0 < alpha < 0.5:
        raise ModelprintError("alpha must lie between 0 and 0.5")


def check_seed(seed: int | None) -> None:
    if seed is not None and seed < 0:
        raise ModelprintError("the seed must not be negative")


@contextmanager
def checked_settings() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ModelprintError(f"bad setting, {first_fault(error)}") from error
