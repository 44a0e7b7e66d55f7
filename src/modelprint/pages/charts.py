"""Chart geometry, as percentages, so that pictures stretch to any width while their labels stay legible."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from modelprint.store.results import IntegrityResult, LineageResult, Scores

Point = tuple[float, float]


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def __call__(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


@dataclass(frozen=True)
class Bars:
    rows: list[tuple[str, str, float]]  # (style, label, value)
    threshold: float
    scale: Scale


@dataclass(frozen=True)
class Lines:
    series: list[tuple[str, str, list[Point]]]  # (style, label, points)
    thresholds: list[Point]
    level: float | None  # a threshold that holds throughout
    x: Scale
    y: Scale
    ticks: list[tuple[float, str]]
    unit: str


def among_controls(scores: Scores) -> Bars:
    known = [("The base", scores.base), ("Its 4-bit copy", scores.quantised_base)]
    others = [*scores.controls, *([] if scores.parent is None else [("The base's parent", scores.parent)])]
    rows = [
        *(("base", label, value) for label, value in known if value is not None),
        ("suspect", "The suspect", scores.suspect),
        *(("control", name, value) for name, value in sorted(others, key=lambda pair: -pair[1])),
    ]
    top = max(scores.threshold, 1e-6, *(value for _, _, value in rows))
    return Bars(rows, scores.threshold, Scale(0, 1.05 * top))


def lineage_growth(result: LineageResult) -> Lines | None:
    answered = [(number, one) for number, one in enumerate(result.probes, 1) if one.suspect is not None]
    if not answered:
        return None

    def running(field: str) -> list[Point]:
        totals = accumulate(getattr(one, field) for _, one in answered)
        return [(answered[index][0], total / (index + 1)) for index, total in enumerate(totals)]

    series = [
        ("base", "The base", running("base")),
        ("control", "The controls' mean", running("controls")),
        ("suspect", "The suspect", running("suspect")),
    ]
    looks = [(float(look.probes), look.threshold) for look in result.looks]
    top = max(1, math.ceil(max(y for points in (looks, *(p for _, _, p in series)) for _, y in points)))
    ticks = [(float(value), str(value)) for value in range(0, top + 1, math.ceil(top / 6))]
    return Lines(series, looks, None, Scale(1, max(2, len(result.probes))), Scale(0, top), ticks, "probes")


def integrity_growth(result: IntegrityResult) -> Lines | None:
    if not result.trials:
        return None

    def ratios(kind: str, field: str) -> list[Point]:
        own = [(n, getattr(trial, field)) for n, trial in enumerate(result.trials, 1) if trial.kind == kind]
        points: Sequence[Point] = [(own[0][0] - 1, 1.0), *own] if own else []
        return [(x, math.log10(max(ratio, 1e-300))) for x, ratio in points]

    series = [
        ("base", "The encoder is intact", ratios("sensitive", "holding")),
        ("suspect", "Something has changed", ratios("sensitive", "broken")),
        ("second", "The input path is the same", ratios("weight-proof", "holding")),
        ("control", "No input path explains it", ratios("path-proof", "broken")),
    ]
    level = -math.log10(result.beta if result.verdict == "intact" else result.alpha)
    top = min(12, math.ceil(max(level + 0.5, *(y for _, _, points in series for _, y in points))))
    ticks = [(float(power), f"{10.0**power:g}") for power in range(-2, top + 1, math.ceil((top + 2) / 6))]
    shown = [line for line in series if line[2]]
    return Lines(shown, [], level, Scale(0, len(result.trials)), Scale(-2, top), ticks, "pairs")
