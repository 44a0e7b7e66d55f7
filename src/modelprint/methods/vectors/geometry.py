"""Gaps between vectors, and what they do to an index."""

import numpy as np
from scipy.special import stdtrit

from modelprint.core.sameness import Estimate


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30))


def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[texts, dimension] twice, to [texts]"""
    return np.asarray(np.linalg.norm(unit(first) - unit(second), axis=-1))


def mean_of(values: np.ndarray, most: float = np.inf) -> Estimate:
    spread = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5
    return Estimate(
        value=values.mean(), low=max(0, values.mean() - spread), high=min(most, values.mean() + spread)
    )


def overlap(index: np.ndarray, rows: list[int], queries: np.ndarray, neighbours: int) -> Estimate:
    """`queries` are new vectors for these rows of the index. A text is not its own neighbour."""
    index, count = unit(index), min(neighbours, len(index) // 4)

    def nearest(vectors: np.ndarray) -> np.ndarray:
        likeness = vectors @ index.T  # [queries, index]
        likeness[range(len(rows)), rows] = -np.inf
        return np.argsort(-likeness, axis=1, kind="stable")[:, :count]

    shared = [
        len({*old} & {*new}) for old, new in zip(nearest(index[rows]), nearest(unit(queries)), strict=True)
    ]
    return mean_of(np.array(shared) / count, 1)
