"""Evidence that stays valid however early one stops looking."""

import math
from collections.abc import Iterable


def share_of_alpha(number: int) -> float:
    """For the check with this number, from 1. The shares of all checks sum to 1."""
    return 1 / (number * (number + 1))


def evidence(trials: Iterable[tuple[bool, float, float]]) -> float:
    """A likelihood ratio against a null under which events are rare.

    Each trial is (whether the event happened, its highest chance under the null, its chance under
    the alternative). Under the null the ratio ever reaches 1/α with probability at most α (Ville).
    """
    total = 0.0
    for happened, null, alternative in trials:
        if alternative > null:  # otherwise this trial cannot tell them apart
            total += math.log(alternative / null if happened else (1 - alternative) / (1 - null))
    return math.exp(min(total, 700))
