"""The smallest fixed-size binomial test with given error rates (Fingerprint Twins, Eq. 8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from modelprint.errors import ModelprintError

MAX_TRIALS = 20_000


@dataclass(frozen=True)
class Plan:
    n: int
    threshold: int  # accept the encoder if at least this many pairs agree
    false_alarm_rate: float
    miss_rate: float


def plan(
    p0: float | Sequence[float], p1: float | Sequence[float], alpha: float = 0.05, beta: float = 0.05
) -> Plan:
    """`p0` is an intact encoder's agreement, and `p1` a tampered one's. Of several, the worst counts."""
    if np.max(p0) > 1 or np.min(p1) < 0:
        raise ModelprintError("p0 and p1 are shares from 0 to 1, not percentages")
    p0, p1 = float(np.min(p0)), float(np.max(p1))
    if not 0 <= p1 < p0 <= 1:
        raise ModelprintError(f"p0 must be above p1, and both from 0 to 1; got p0 = {p0} and p1 = {p1}")
    if not (0 < alpha < 1 and 0 < beta < 1):
        raise ModelprintError("alpha and beta must lie between 0 and 1")
    threshold = 0
    for n in range(1, MAX_TRIALS + 1):
        # The highest threshold within alpha misses least, and it never falls as n grows.
        while threshold < n and below(threshold + 1, n, p0) <= alpha:
            threshold += 1
        miss = 1 - below(threshold, n, p1)
        if miss <= beta:
            return Plan(n, threshold, below(threshold, n, p0), miss)
    raise ModelprintError(f"these rates need over {MAX_TRIALS:,} pairs; widen the gap between p0 and p1")


def below(count: int, trials: int, chance: float) -> float:
    """P(X < count)."""
    return float(special.bdtr(np.minimum(count - 1, trials), trials, chance)) if count > 0 else 0.0
