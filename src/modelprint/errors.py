"""Errors whose message names a cause and a next step."""

from typing import Any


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


def first_line(error: BaseException) -> str:
    """The gist of a library's error, which often runs to a page."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
