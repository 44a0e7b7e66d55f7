"""Errors whose message names a cause and a next step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_EXTRAS = {
    **dict.fromkeys(("torch", "transformers", "accelerate", "peft", "psutil", "tokenizers"), "local"),
    **dict.fromkeys(("cryptography", "rfc3161_client"), "sign"),
}


class ModelprintError(Exception):
    """A problem that the user can fix."""


class ModelUnavailableError(ModelprintError):
    """A model could not be found or downloaded."""


class UnsavedResultError(ModelprintError):
    """The work is done, and `result` holds it, but a file could not be written."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class RequestFailedError(Exception):
    """One request gave no answer. It is never counted as evidence."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def naming_extras() -> Iterator[None]:
    """Optional packages are imported only as they are needed."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        purpose = "running a model here" if extra == "local" else "a signature or a timestamp"
        raise ModelprintError(
            f"{purpose} needs the `{extra}` extra; in the clone, run: pip install '.[{extra}]'"
        ) from error


def first_line(error: BaseException) -> str:
    """The gist of a library's error, which often runs to a page."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
