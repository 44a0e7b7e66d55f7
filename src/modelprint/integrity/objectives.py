"""The default method's three kinds of pair. Each starts as two different inputs and ends as one embedding."""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from torch import Tensor

from modelprint.integrity import paths, tamperings
from modelprint.integrity.space import Space, gaps
from modelprint.models.encoder import Weights, cast_weights
from modelprint.store.integrity import Kind, TwinRecipe

# The weight on a sensitive pair's intact angle rises geometrically between these.
FIRST_WEIGHT, LAST_WEIGHT = 0.7, 60.0
NOISE = 0.03
FINE_TUNES, FINE_TUNE_SHIFT = 6, 0.3
FRAGILITY = 0.5  # the weight on a weight-proof pair's breaking behind another path
UNRELATED_ANGLE = 1.4
SPEECH_WEIGHT = 5.0  # a transcript changes with any one frame, so closeness counts for more
EXACT_FROM = 0.9  # from here every other step is in float32, so that pairs hold in both precisions


def angles(embedded: Tensor) -> Tensor:
    """[n, 2, features] to [n]: the gap as seen from the mean embedding.

    Gaps alone shrink fastest where all pairs meet at one point, at which heads are undecided.
    """
    return gaps(embedded) / embedded.norm(dim=2).mean(1)


class Objectives:
    def __init__(self, space: Space, recipe: TwinRecipe, kind: Kind, rng: np.random.Generator) -> None:
        self.space, self.recipe, self.kind, self.rng = space, recipe, kind, rng
        self.encoder = space.encoder
        self.intact = self._fast(self.encoder.weights)
        self.noise = tamperings.Noise(self.encoder, self.intact, rng)
        self._int8 = cache(self._magnified_int8)

    def __call__(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        terms = {
            "sensitive": self._sensitive,
            "weight-proof": self._weight_proof,
            "path-proof": self._path_proof,
        }
        return terms[self.kind](pairs, step)

    def _sensitive(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        progress = step / self.recipe.steps
        exact = progress > EXACT_FROM and (self.recipe.steps - step) % 2
        intact = self._embed(pairs, self.encoder.weights if exact else self.intact)
        tampered = self._embed(pairs, self._tampering(step, progress))
        # What the tampering adds to the gap: unlike the tampered gap, this can grow before the pair has met.
        added = gaps(tampered - intact) / tampered.norm(dim=2).mean(1)
        weight = FIRST_WEIGHT * (LAST_WEIGHT / FIRST_WEIGHT) ** progress
        yield weight * self._apart(intact) - added.log()

    def _tampering(self, step: int, progress: float) -> Weights:
        # INT8 moves an embedding little more than bf16 does, so it shows only if it is aimed at.
        if step % 2 == 0:
            return self._int8(4 if progress < 0.5 else 2)
        if step % 6 == 3:
            return self._fine_tunes[self.rng.integers(FINE_TUNES)]
        return self._pruned if step % 6 == 1 else self.noise.draw(NOISE)

    def _weight_proof(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        tampered = self._embed(pairs, self._pruned if step % 3 == 2 else self.noise.draw(NOISE))
        yield self._apart(tampered)
        changed = self._embed(pairs, self.intact, paths.slight_change(self.encoder.spec, self.rng))
        yield -FRAGILITY * angles(changed).clamp(max=UNRELATED_ANGLE).log()

    def _path_proof(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        changed = self._embed(pairs, self.intact, paths.random_change(self.encoder.spec, self.rng))
        yield self._apart(changed)

    def _apart(self, embedded: Tensor) -> Tensor:
        """Speech twins have their opening to keep them off the mean, and may meet in silence."""
        return angles(embedded) if self.encoder.spec.modality == "image" else SPEECH_WEIGHT * gaps(embedded)

    def _embed(self, pairs: Tensor, weights: Weights, change: paths.Path = ()) -> Tensor:
        inputs = paths.through(pairs.flatten(0, 1), [*change, *self.recipe.input_path], self.encoder.spec)
        return self.space.embed(inputs, weights).unflatten(0, (-1, 2))

    def _magnified_int8(self, factor: float) -> Weights:
        """The same rounding errors, made larger, so that their gradient stands out from bf16's own."""
        own, rounded = self.encoder.weights, tamperings.int8(self.encoder, per_channel=True)
        return self._fast(
            own | {name: own[name].lerp(rounded[name], factor) for name in self.encoder.matrices}
        )

    @cached_property
    def _fine_tunes(self) -> list[Weights]:
        return [
            self._fast(tamperings.fine_tuned(self.space, FINE_TUNE_SHIFT, self.rng))
            for _ in range(FINE_TUNES)
        ]

    @cached_property
    def _pruned(self) -> Weights:
        """Less than calibration's 20% where a pair must notice it, and more where it must not."""
        return self._fast(tamperings.pruned(self.encoder, 0.17 if self.kind == "sensitive" else 0.25))

    def _fast(self, weights: Weights) -> Weights:
        return cast_weights(weights, self.encoder.fast_dtype)
