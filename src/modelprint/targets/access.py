"""Cut a known model's responses down to what an API would show of them."""

import math
import random

from scipy import special

from modelprint.targets.observations import Access, Observation, Response


def restrict(response: Response, access: Access, seed: str = "") -> Observation:
    """Suspects and stored controls both pass through here. `seed` fixes the samples."""
    positive, negative = math.exp(response.positive), math.exp(response.negative)
    if access.kind == "top-k":
        positive *= response.positive_rank <= access.top_k
        negative *= response.negative_rank <= access.top_k
    elif access.kind == "greedy":
        positive, negative = response.positive_rank == 1, response.negative_rank == 1
    elif access.kind == "samples":
        rng = random.Random(seed)
        hits = _binomial(access.samples, positive, rng)
        others = _binomial(access.samples - hits, negative / max(1 - positive, negative, 1e-300), rng)
        positive, negative = hits / access.samples, others / access.samples
    return Observation(positive=float(positive), negative=float(negative))


def _binomial(trials: int, chance: float, rng: random.Random) -> int:
    """By inversion: `random()` is the one stream that stays the same across releases."""
    draw, low, high = rng.random(), 0, trials
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if special.bdtr(middle, trials, chance) > draw else (middle + 1, high)
    return low
