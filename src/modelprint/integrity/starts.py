"""Where the search for a default pair starts: two inputs that any other encoder tells apart."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from modelprint.integrity.space import Space

CUT_BETWEEN = (0.4, 0.6)  # as shares of a clip, like the next two
LULL, PAUSE = 0.03, 0.15
ASIDE = 0.35  # the loudness of the words that differ


def start(space: Space, number: int, seed: int) -> tuple[Tensor, Tensor]:
    """The pair's two inputs [2, ...], and a mask of the values that the search may change."""
    first = number % len(space.samples)
    by_likeness = torch.cosine_similarity(space.samples, space.samples[first][None]).argsort().cpu()
    second, third = by_likeness[np.random.default_rng([seed, number]).permutation(len(by_likeness) // 2)[:2]]
    if space.encoder.spec.modality == "image":
        pair = space.inputs[[first, int(second)]]
        return pair, torch.ones_like(pair)
    # Two clips only meet in silence, where an application has nothing to say. So both open with
    # the same untouched words, pause so that the last one is closed, and go on with different ones.
    opening, time = space.inputs[first], torch.arange(space.inputs.shape[1])
    cut = _quietest(opening)
    free = time >= cut + PAUSE * len(opening)
    pair = torch.where(free, ASIDE * space.inputs[[int(second), int(third)]], opening * (time < cut))
    return pair, free.expand(2, -1).float()


def _quietest(wave: Tensor) -> int:
    low, high = (int(share * len(wave)) for share in CUT_BETWEEN)
    width = max(1, int(LULL * len(wave)))
    return low + width // 2 + int(F.avg_pool1d(wave[None, low:high].abs(), width, 1).argmin())
