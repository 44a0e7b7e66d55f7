"""How long jobs report on themselves. The library is silent unless given a reporter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]
PROGRAM_BYTES = 600e6  # Python, with PyTorch and transformers


class Reporter:
    """Receives notes and progress. Subclass it to show them."""

    def note(self, message: str) -> None:
        """Something that the user should know, such as a download or a dropped control."""

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """A stretch of work. Yields a function that advances it by some of `total`."""
        yield lambda _: None


SILENT = Reporter()


def forecast(seconds: float, memory: float) -> str:
    """`memory` is the bytes that the work itself takes."""
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    size, unit = next((unit for unit in units if seconds >= 1.5 * unit[0]), (1, "seconds"))
    gigabytes = (PROGRAM_BYTES + memory) / 1e9
    return f"Expect about {max(2, round(seconds / size))} {unit}, and {gigabytes:.1f} GB for each worker."
