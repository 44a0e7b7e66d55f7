"""What a step of reading can find, and how it can fail."""

from collections.abc import Iterable
from decimal import Decimal

from modelprint.targets.observations import Answer

LARGEST = 1e30  # squares of larger numbers overflow single precision


class UnclearError(Exception):
    """There may be an answer, but a reading of it would be a guess."""


class EmptyError(Exception):
    """There is no answer here; there may be one in another field or event."""


class MetadataError(EmptyError):
    """There are only fields that describe the request."""


class ReportedError(Exception):
    """The application says that it failed."""


def fraction(percent: float) -> float:
    """Division would add digits, and the digits show how the application rounds."""
    return float(Decimal(repr(percent)).scaleb(-2))


def scores(pairs: Iterable[tuple[str, float]], *, lowest_wins: bool = False) -> Answer:
    best = min if lowest_wins else max
    values: dict[str, float] = {}
    for label, value in pairs:  # detectors repeat labels, and ImageNet has two cranes
        if not label:
            raise UnclearError("a score has no label")
        values[label] = best(_finite(value), values.get(label, value))
    return Answer(text=best(values, key=values.__getitem__), values=values)


def vector(numbers: Iterable[float]) -> Answer:
    return Answer(values={str(index): _finite(value) for index, value in enumerate(numbers)})


def _finite(value: float) -> float:
    if not abs(value) < LARGEST:
        raise ReportedError("a score is not a finite number")
    return value
