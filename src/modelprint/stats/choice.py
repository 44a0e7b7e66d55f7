"""McFadden's conditional logit: which features explain a choice among alternatives."""

import numpy as np
from scipy import special

STEPS = 25
CLOSE_ENOUGH = 1e-3
MOST_STEP = 1.0


def fit(
    features: np.ndarray, offered: np.ndarray, chosen: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights [f] and their covariance [f, f], which allows for dependence within a group.

    `features` are [n, alternatives, f]; `offered` [n, alternatives] masks them; each row of
    `chosen` sums to one; `groups` [n] are small integers.
    """
    count = features.shape[2]
    weights, taken = np.zeros(count), (chosen[:, None] @ features)[:, 0]
    for _ in range(STEPS):
        chances = special.softmax(
            np.where(offered, features @ weights.astype(features.dtype), -np.inf), axis=1
        )
        expected = (chances[:, None] @ features)[:, 0]  # [n, f]
        scaled = ((features - expected[:, None]) * np.sqrt(chances)[..., None]).reshape(-1, count)
        inverse = np.linalg.pinv((scaled.T @ scaled).astype(float), rcond=1e-6, hermitian=True)
        scores = (taken - expected).astype(float)
        step = inverse @ scores.sum(0)
        longest = np.abs(step).max()
        # Far from the optimum a full Newton step overshoots, the more so the more certain the choices.
        weights += step * min(1, MOST_STEP / max(np.abs(step).sum(), 1e-9))
        if longest < CLOSE_ENOUGH:
            break
    by_group = np.zeros((groups.max() + 1, count))
    np.add.at(by_group, groups, scores)
    clusters = len(np.unique(groups))
    return weights, inverse @ by_group.T @ by_group @ inverse * clusters / max(clusters - 1, 1)
