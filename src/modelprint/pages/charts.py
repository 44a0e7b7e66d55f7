"""Chart geometry, as percentages, so that pictures stretch to any width while their labels stay legible."""

from dataclasses import dataclass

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
