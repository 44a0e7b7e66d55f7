"""Several bets against "nothing has changed", each on one kind of event, and each valid at any stop."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from modelprint.stats.sequential import evidence

EQUAL = 1e-5  # a gap that float32 alone can make


class Trial(NamedTuple):
    happened: bool
    null: float  # its highest chance if nothing has changed
    alternative: float  # its chance after the change that is bet on

    @classmethod
    def beyond(cls, happened: bool, null: float, share: float) -> "Trial":
        """The change brings it about in this share of the other cases."""
        return cls(happened, null, null + (1 - null) * share)


class Bets:
    def __init__(self) -> None:
        self.trials: defaultdict[str, list[Trial]] = defaultdict(list)

    def add(self, trials: Mapping[str, Trial]) -> None:
        for name, trial in trials.items():
            self.trials[name].append(trial)

    def for_change(self, name: str | None = None) -> float:
        """Without a name, the stake is split evenly among the bets."""
        return fmean([evidence(self.trials[one]) for one in ([name] if name else self.trials)] or [1.0])

    def against(self, name: str) -> float:
        """Evidence that the change which this bet is on has not been made."""
        trials = self.trials.get(name, [])
        return evidence((not happened, 1 - changed, 1 - null) for happened, null, changed in trials)


def allowance_for(noise: Sequence[float], quantile: float, margin: float, least: float) -> float:
    """Repeats that were equal say nothing of the noise: the server only happened to batch them alike."""
    return max(least, margin * float(np.quantile([gap for gap in noise if gap > EQUAL] or [0], quantile)))


def interval(count: int, total: int, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper and Pearson's, for a share."""
    tail = (1 - confidence) / 2
    low = betaincinv(count, total - count + 1, tail) if count else 0.0
    return float(low), float(betaincinv(count + 1, total - count, 1 - tail) if count < total else 1.0)


def highest_chance(count: int, total: int, floor: float) -> float:
    """Of an event that was seen so often. One that was never seen is taken to be as rare as the floor."""
    return min(0.99, max(floor, interval(count, total)[1] if count else 0))
