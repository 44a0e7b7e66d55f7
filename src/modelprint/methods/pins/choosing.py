"""Choose, from prompts that were screened, those that a pin keeps."""

import math
from collections.abc import Sequence

from modelprint.methods.pins.schema import Prompt
from modelprint.methods.pins.yardstick import Yardstick

SCREENED, KEPT = 480, 160
STEADY_MARGIN = 0.7  # of the greeting, so that noise does not pass for sampling


def nearest_ties(prompts: Sequence[Prompt], yardstick: Yardstick, count: int) -> list[int]:
    """The smallest margins that honest noise does not turn, in rising order. The rest only fill up."""
    least = yardstick.rule.least_margin * yardstick.tie_error

    def rank(index: int) -> tuple[bool, float]:
        margin = min(yardstick.margins(prompts[index].top), default=0)
        return (False, margin) if margin >= least else (True, -margin)

    return sorted(range(len(prompts)), key=rank)[:count]


def greeting_among(prompts: Sequence[Prompt]) -> int:
    """Its likeliest token leads clearly, and yet is seldom sampled."""

    def rank(index: int) -> tuple[float, float]:
        (token, first), (_, second), *_ = prompts[index].top
        return (-min(first - second, STEADY_MARGIN), first) if token.strip() else (math.inf, 0)

    return min(range(len(prompts)), key=rank)
