"""How long jobs report on themselves. The library is silent unless given a reporter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Receives notes and progress. Subclass it to show them."""

    def note(self, message: str) -> None:
        """Something that the user should know, such as a download or a dropped control."""

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """A stretch of work. Yields a function that advances it by some of `total`."""
        yield lambda _: None


SILENT = Reporter()
