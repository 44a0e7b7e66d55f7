"""Is one new value too high to belong with a few known ones?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special  # imports several times faster than scipy.stats


@dataclass(frozen=True)
class Null:
    """Where the next value is expected: Student's t, or a normal if `freedom` is infinite."""

    centre: float
    scale: float
    freedom: float = math.inf

    @classmethod
    def from_sample(cls, values: Sequence[float], least_spread: float) -> Self:
        """The exact prediction for Gaussian values; `least_spread` can only make it stricter."""
        count = len(values)
        spread = max(float(np.std(values, ddof=1)), least_spread)
        return cls(float(np.mean(values)), spread * math.sqrt(1 + 1 / count), count - 1)

    def p_value(self, value: float) -> float:
        return float(special.stdtr(self.freedom, (self.centre - value) / self.scale))

    def bound(self, alpha: float) -> float:
        """The value whose p-value is `alpha`."""
        return self.centre - self.scale * float(special.stdtrit(self.freedom, alpha))
