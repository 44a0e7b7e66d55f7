"""Evidence about how much longer one kind of Gaussian vector is than another."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Ratio(NamedTuple):
    """Of two root-mean-square lengths, over the ratio that is expected. Its square has an F distribution."""

    value: float
    above: float  # degrees of freedom
    below: float


def evidence(ratios: Sequence[Ratio], null: float, alternatives: Sequence[float], cap: float) -> float:
    """A likelihood ratio against the scale `null`, or any that is further from all the alternatives.

    No one ratio counts for more than `cap`, so a single accident settles nothing.
    """

    def against(scale: float) -> float:
        logs = (min(math.log(cap), log_density(one, scale) - log_density(one, null)) for one in ratios)
        return math.exp(min(700, sum(logs)))

    return sum(map(against, alternatives)) / len(alternatives)


def log_density(ratio: Ratio, scale: float) -> float:
    """But for the terms that do not depend on the scale."""
    spread = math.log1p(ratio.above / ratio.below * (ratio.value / scale) ** 2)
    return -ratio.above * math.log(scale) - (ratio.above + ratio.below) / 2 * spread
