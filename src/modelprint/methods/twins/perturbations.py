"""The versions of an encoder that the search plays pairs against, in its fast dtype."""

from functools import cache, cached_property

import numpy as np
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins import tamperings
from modelprint.methods.twins.space import Space
from modelprint.models.encoder import Weights, cast_weights

NOISE = 0.03
FINE_TUNES, FINE_TUNE_SHIFT = 6, 0.3
EXACT_FROM = 0.9  # from here every other step is in float32, so that pairs hold in both precisions


class Perturbations:
    def __init__(self, space: Space, input_path: paths.Path, rng: np.random.Generator) -> None:
        self.space, self.encoder, self.input_path, self._rng = space, space.encoder, input_path, rng
        self.intact = self._fast(self.encoder.weights)
        self._noise = tamperings.Noise(self.encoder, self.intact, rng)
        self.int8, self.pruned = cache(self._magnified_int8), cache(self._pruned)

    def embed(self, pairs: Tensor, weights: Weights, change: paths.Path = ()) -> Tensor:
        """[n, sides, features]"""
        inputs = paths.through(pairs.flatten(0, 1), [*change, *self.input_path], self.encoder.spec)
        return self.space.embed(inputs, weights).unflatten(0, pairs.shape[:2])

    def intact_at(self, step: int, steps: int) -> Weights:
        return self.encoder.weights if step / steps > EXACT_FROM and (steps - step) % 2 else self.intact

    def noisy(self, rng: np.random.Generator) -> Weights:
        return self._noise.draw(NOISE, rng)

    def in_turn(self, turn: int, rng: np.random.Generator) -> Weights:
        """What a sensitive pair must notice. The pruning is less than calibration's."""
        if turn % 3 == 1:
            return self._fine_tunes[rng.integers(FINE_TUNES)]
        return self.pruned(0.17) if turn % 3 == 0 else self.noisy(rng)

    def _magnified_int8(self, factor: float) -> Weights:
        """The same rounding errors, made larger, so that their gradient stands out from bf16's own."""
        own, rounded = self.encoder.weights, tamperings.int8(self.encoder, per_channel=True)
        return self._fast(
            own | {name: own[name].lerp(rounded[name], factor) for name in self.encoder.matrices}
        )

    def _pruned(self, share: float) -> Weights:
        return self._fast(tamperings.pruned(self.encoder, share))

    @cached_property
    def _fine_tunes(self) -> list[Weights]:
        return [
            self._fast(tamperings.fine_tuned(self.space, FINE_TUNE_SHIFT, self._rng))
            for _ in range(FINE_TUNES)
        ]

    def _fast(self, weights: Weights) -> Weights:
        return cast_weights(weights, self.encoder.fast_dtype)
