"""The smallest fixed-size binomial test with given error rates (Fingerprint Twins, Eq. 8).

Importing SciPy would take longer than all the rest of `modelprint plan`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from modelprint.errors import ModelprintError

MAX_TRIALS = 20_000
ROUNDING = 1 + 1e-12  # a rate that equals its limit meets it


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
    intact, tampered = (list(p) if isinstance(p, Iterable) else [p] for p in (p0, p1))
    if not intact or not tampered or not all(0 <= share <= 1 for share in intact + tampered):
        raise ModelprintError("p0 and p1 are shares from 0 to 1, not percentages")
    p0, p1 = float(min(intact)), float(max(tampered))
    if p0 <= p1:
        raise ModelprintError(f"p0 must be above p1; got p0 = {p0} and p1 = {p1}")
    if not (0 < alpha < 1 and 0 < beta < 1):
        raise ModelprintError("alpha and beta must lie between 0 and 1")
    threshold, alarms, misses = 0, 0.0, 1.0  # each rate is carried from one n and threshold to the next
    for n in range(1, MAX_TRIALS + 1):
        alarms -= p0 * _exactly(threshold - 1, n - 1, p0)
        misses += p1 * _exactly(threshold - 1, n - 1, p1)
        # The highest threshold within alpha misses least, and it never falls as n grows.
        while threshold < n and alarms + _exactly(threshold, n, p0) <= ROUNDING * alpha:
            alarms, misses = alarms + _exactly(threshold, n, p0), misses - _exactly(threshold, n, p1)
            threshold += 1
        if misses <= ROUNDING * beta:
            return Plan(n, threshold, below(threshold, n, p0), below(n - threshold + 1, n, 1 - p1))
    raise ModelprintError(f"these rates need over {MAX_TRIALS:,} pairs; widen the gap between p0 and p1")


def below(count: int, trials: int, chance: float) -> float:
    """P(X < count)."""
    return min(1.0, math.fsum(_exactly(hits, trials, chance) for hits in range(count)))


def _exactly(hits: int, trials: int, chance: float) -> float:
    if not 0 <= hits <= trials or chance in (0, 1):
        return float(hits == trials * chance)
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    return math.exp(ways + hits * math.log(chance) + (trials - hits) * math.log1p(-chance))


def at_most(count: int, chances: Iterable[float]) -> float:
    """P(X ≤ count), where each trial has a chance of its own."""
    shares = [1.0] + [0.0] * count  # of each number of hits so far
    for chance in chances:
        shares = [
            own * (1 - chance) + fewer * chance for own, fewer in zip(shares, [0.0, *shares], strict=False)
        ]
    return math.fsum(shares)
