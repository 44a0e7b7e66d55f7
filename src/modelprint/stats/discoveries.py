"""Benjamini and Hochberg's control of the false discovery rate."""

from collections.abc import Sequence


def adjusted(p_values: Sequence[float]) -> list[float]:
    """For each, the lowest rate at which it would count as a discovery."""
    count, lowest, rates = len(p_values), 1.0, [1.0] * len(p_values)
    for rank, index in reversed(list(enumerate(sorted(range(count), key=p_values.__getitem__), 1))):
        rates[index] = lowest = min(lowest, p_values[index] * count / rank)
    return rates
