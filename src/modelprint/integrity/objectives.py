"""The default method's three kinds of pair. Each starts as two different inputs and ends as one embedding."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from modelprint.integrity import paths, tamperings
from modelprint.integrity.search import Objective
from modelprint.integrity.space import Space, gaps
from modelprint.models.encoder import Weights, cast_weights
from modelprint.store.integrity import Kind, TwinRecipe

# The weight on a sensitive pair's intact distance rises geometrically between these.
FIRST_WEIGHT, LAST_WEIGHT = 2.0, 80.0
FAR_ENOUGH = 0.8
NOISE = 0.02
FRAGILITY = 0.15  # the weight on a weight-proof pair's breaking behind another path
EXACT_FROM = 0.9  # from here every other step is in float32, so that pairs hold in both precisions
ANCHOR = {"image": 0.2, "speech": 0.5}  # the pull towards the first clean input's embedding
LEAST_ROOM = 0.02


class Objectives:
    def __init__(self, space: Space, recipe: TwinRecipe, kind: Kind, rng: np.random.Generator) -> None:
        self.space, self.recipe, self.kind, self.rng = space, recipe, kind, rng
        self.encoder = space.encoder
        self.intact = self._fast(self.encoder.weights)
        self.noise = tamperings.Noise(self.encoder, self.intact, rng)

    def around(self, anchors: Tensor) -> Objective:
        """The objective for one batch. `anchors` [n, features] embed each pair's first clean input."""
        terms = {
            "sensitive": self._sensitive,
            "weight-proof": self._weight_proof,
            "path-proof": self._path_proof,
        }
        return lambda pairs, step: terms[self.kind](pairs, step, anchors)

    def _sensitive(self, pairs: Tensor, step: int, anchors: Tensor) -> Iterator[Tensor]:
        progress = step / self.recipe.steps
        exact = progress > EXACT_FROM and (self.recipe.steps - step) % 2
        embedded = self._embed(pairs, self.encoder.weights if exact else self.intact)
        yield FIRST_WEIGHT * (LAST_WEIGHT / FIRST_WEIGHT) ** progress * self._collision(embedded, anchors)
        # INT8 moves an embedding little more than bf16 does, so it shows only if it is aimed at.
        tampered = [self._int8, self._pruned, self._int8, None][step % 4] or self.noise.draw(NOISE)
        yield -gaps(self._embed(pairs, tampered)).clamp(max=FAR_ENOUGH).log()

    def _weight_proof(self, pairs: Tensor, step: int, anchors: Tensor) -> Iterator[Tensor]:
        yield self._collision(
            self._embed(pairs, self._pruned if step % 3 == 2 else self.noise.draw(NOISE)), anchors
        )
        if step % 2:
            changed = self._embed(pairs, self.intact, paths.slight_change(self.encoder.spec, self.rng))
            yield -FRAGILITY * gaps(changed).clamp(max=1).log()

    def _path_proof(self, pairs: Tensor, _: int, anchors: Tensor) -> Iterator[Tensor]:
        change = paths.random_change(self.encoder.spec, self.rng)
        yield self._collision(self._embed(pairs, self.intact, change), anchors)

    def _collision(self, embedded: Tensor, anchors: Tensor) -> Tensor:
        first, gap = embedded[:, 0], gaps(embedded)
        if self.kind == "sensitive":
            # Left free, pairs all meet at one point, where every answer is the same and scores have no scale.
            others = (first[:, None] - first[None]).norm(dim=2) + torch.eye(len(first), device=first.device)
            gap = gap / others.amin(1).clamp(LEAST_ROOM, 1)
        elif self.encoder.spec.modality == "image":
            return gap  # the robust kinds close only if they are left free
        return gap + ANCHOR[self.encoder.spec.modality] * (first - anchors).norm(dim=1)

    def _embed(self, pairs: Tensor, weights: Weights, change: paths.Path = ()) -> Tensor:
        inputs = paths.through(pairs.flatten(0, 1), [*change, *self.recipe.input_path], self.encoder.spec)
        return self.space.embed(inputs, weights).unflatten(0, (-1, 2))

    @cached_property
    def _int8(self) -> Weights:
        return self._fast(tamperings.int8(self.encoder, per_channel=True))

    @cached_property
    def _pruned(self) -> Weights:
        """Less than calibration's 20% where a pair must notice it, and more where it must not."""
        return self._fast(tamperings.pruned(self.encoder, 0.17 if self.kind == "sensitive" else 0.25))

    def _fast(self, weights: Weights) -> Weights:
        return cast_weights(weights, self.encoder.fast_dtype)
