"""An exact test of whether two sets lie in the same order.

If one set's order is uniformly random, its first member is equally likely to hold any rank among all of
them, its second any rank among the rest, and so on, each independently of the others.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

STEPS = 6  # of the score, for each unit of a logarithm; whole scores have a distribution that can be summed
LEAST_P_VALUE = 1e-300


def ranks_in_order(similarity: np.ndarray) -> list[int]:
    """[n, n] to each diagonal entry's rank among those to its right. A tie takes the worse place."""
    return np.triu(similarity >= similarity.diagonal()[:, None]).sum(1).tolist()


def order_p_value(groups: Sequence[Sequence[int]]) -> float:
    """From the ranks of independently ordered groups. It sums their logarithms, so one group can decide."""
    chances, total = np.ones(1), sum(_cost(rank) for ranks in groups for rank in ranks)
    for ranks in groups:
        chances = np.convolve(chances, _chances(len(ranks))[: total + 1])[: total + 1]
    return min(1.0, max(LEAST_P_VALUE, math.fsum(chances)))


def _cost(rank: int) -> int:
    return round(STEPS * math.log(rank))


@cache
def _chances(size: int) -> np.ndarray:
    """Of each total cost of one group."""
    if size < 2:
        return np.ones(1)
    return np.convolve(_chances(size - 1), np.bincount([_cost(rank + 1) for rank in range(size)]) / size)
