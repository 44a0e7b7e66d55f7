"""Errors whose message names a cause and a next step."""


class ModelprintError(Exception):
    """A problem that the user can fix."""


class ModelUnavailableError(ModelprintError):
    """A model could not be found or downloaded."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, which often runs to a page."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
