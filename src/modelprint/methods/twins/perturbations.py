"""The versions of an encoder that the search plays pairs against, in its fast dtype."""

from functools import cached_property

import numpy as np
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins import tamperings
from modelprint.methods.twins.space import Space
from modelprint.models.encoder import Weights, cast_weights

NOISE, PRUNED = 0.03, 0.17
FINE_TUNES, FINE_TUNE_SHIFT = 6, 0.3
EXACT_FROM = 0.9  # from here every other step is in float32, so that pairs hold in both precisions


class Perturbations:
    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.encoder, self._rng = space, space.encoder, rng
        self.intact = self._fast(self.encoder.weights)

    def embed(self, pairs: Tensor, weights: Weights, change: paths.Path = ()) -> Tensor:
        """[n, sides, features]"""
        inputs = self.space.receive(pairs.flatten(0, 1), change)
        return self.space.embed(inputs, weights).unflatten(0, pairs.shape[:2])

    def intact_at(self, step: int, steps: int) -> Weights:
        return self.encoder.weights if step / steps > EXACT_FROM and (steps - step) % 2 else self.intact

    def in_turn(self, turn: int, rng: np.random.Generator) -> Weights:
        """What a sensitive pair of clips must notice. The pruning is less than calibration's."""
        if turn % 3 == 1:
            return self._fine_tunes[rng.integers(FINE_TUNES)]
        return self._pruned if turn % 3 == 0 else self._noise.draw(NOISE, rng)

    @cached_property
    def _noise(self) -> tamperings.Noise:
        return tamperings.Noise(self.encoder, self.intact, self._rng)

    @cached_property
    def _pruned(self) -> Weights:
        return self._fast(tamperings.pruned(self.encoder, PRUNED))

    @cached_property
    def _fine_tunes(self) -> list[Weights]:
        return [
            self._fast(tamperings.fine_tuned(self.space, FINE_TUNE_SHIFT, self._rng))
            for _ in range(FINE_TUNES)
        ]

    def _fast(self, weights: Weights) -> Weights:
        return cast_weights(weights, self.encoder.fast_dtype)
