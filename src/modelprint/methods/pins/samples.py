"""Where the temperature cannot be set: compare the first words of two sets of samples."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chndtrinc

from modelprint.core.protocols import Steps
from modelprint.core.transcript import Query
from modelprint.methods.pins.answers import answer_of

LEAST_EXPECTED = 3  # of a word in the smaller set; rarer ones are pooled
LOOKS, MODAL_SHARE = (4, 10), 0.6


@dataclass(frozen=True)
class Contrast:
    """Pearson's statistic, summed over the prompts."""

    statistic: float = 0
    freedom: int = 0
    size: float = 0  # the effective number of samples

    def plus(self, pinned: Sequence[str], served: Sequence[str]) -> "Contrast":
        if not served:
            return self
        pooled, share = Counter([*pinned, *served]), len(served) / (len(pinned) + len(served))
        common = [word for word in sorted(pooled) if pooled[word] * share >= LEAST_EXPECTED]
        seen = np.array([[side.count(word) for word in common] for side in (pinned, served)], float)
        seen = np.column_stack([seen, [len(pinned), len(served)] - seen.sum(1)])  # [2, words]
        seen = seen[:, seen.sum(0) > 0]
        expected = np.outer([1 - share, share], seen.sum(0))
        return Contrast(
            self.statistic + float(((seen - expected) ** 2 / expected).sum()),
            self.freedom + seen.shape[1] - 1,
            self.size + len(pinned) * share,
        )

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, self.statistic)) if self.freedom else 1.0

    def largest_effect(self, beta: float) -> float:
        """Cohen's w: a larger one would give so small a statistic with a chance below β."""
        if not self.freedom:
            return math.inf
        return math.sqrt(float(chndtrinc(max(self.statistic, self.freedom), self.freedom, beta)) / self.size)


def is_sampling(greeting: Callable[[int], Query], opening: int) -> Steps[bool]:
    """Whether a target that was asked for temperature 0 draws its tokens at random all the same."""
    said: list[str] = []
    for before, count in zip((0, *LOOKS), LOOKS, strict=False):
        exchanges = yield [greeting(number) for number in range(before, count)]
        said += [one.text.strip()[:opening] for one in map(answer_of, exchanges) if one]
        if len(set(said)) == 1 < len(said):
            return False
    return max(Counter(said).values(), default=0) <= MODAL_SHARE * len(said)
