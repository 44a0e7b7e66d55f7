"""The three kinds of pair for images. Each starts as two different pictures and ends as one embedding."""

from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins.design import Design, Effort
from modelprint.methods.twins.schema import Kind
from modelprint.methods.twins.space import gaps

# The weight on a sensitive pair's intact angle rises geometrically between these.
FIRST_WEIGHT, LAST_WEIGHT = 0.7, 60.0
FRAGILITY = 0.5  # the weight on a weight-robust pair's breaking behind another path
FIRM_WEIGHT = 6.0  # the last weight on its agreeing under tampering
BOLDNESS, BOLD_ENOUGH = 0.3, 2.5  # the weight on its distance from the mean embedding, and where that stops
UNRELATED_ANGLE = 1.4


def angles(embedded: Tensor) -> Tensor:
    """[n, 2, features] to [n]: the gap as seen from the mean embedding.

    Gaps alone shrink fastest where all pairs meet at one point, at which heads are undecided.
    """
    return gaps(embedded) / embedded.norm(dim=2).mean(1)


class Pictures(Design):
    EFFORT: ClassVar[dict[Kind, Effort]] = {
        "sensitive": Effort(1, 1, 2, 0.025),
        "weight-robust": Effort(1 / 3, 2 / 3, 2, 0.1),
        "preprocessing-robust": Effort(3 / 7, 4 / 3, 1, 0.1),
    }
    EPSILON = 16 / 255

    def start(self, first: int) -> Tensor:
        return torch.stack([self.space.inputs[first], self.unlike(first)])

    def __call__(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        terms = {
            "sensitive": self._sensitive,
            "weight-robust": self._weight_robust,
            "preprocessing-robust": self._preprocessing_robust,
        }
        return terms[self.kind](pairs, step)

    def _sensitive(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        perturbations, progress = self.perturbations, step / self.steps
        intact = perturbations.embed(pairs, perturbations.intact_at(step, self.steps))
        # INT8 moves an embedding little more than bf16 does, so it shows only if it is aimed at.
        aimed = (
            perturbations.in_turn(step // 2, self.rng)
            if step % 2
            else perturbations.int8(4 if progress < 0.5 else 2)
        )
        tampered = perturbations.embed(pairs, aimed)
        # What the tampering adds to the gap: unlike the tampered gap, this can grow before the pair has met.
        added = gaps(tampered - intact) / tampered.norm(dim=2).mean(1)
        weight = FIRST_WEIGHT * (LAST_WEIGHT / FIRST_WEIGHT) ** progress
        yield weight * angles(intact) - added.log()

    def _weight_robust(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        perturbations = self.perturbations
        # More pruning than calibration's.
        tampered = perturbations.embed(
            pairs, perturbations.pruned(0.25) if step % 3 == 2 else perturbations.noisy(self.rng)
        )
        # Near the mean embedding heads are undecided, and give all such pairs like scores.
        boldness = tampered.norm(dim=2).mean(1).clamp(max=BOLD_ENOUGH).log()
        yield FIRM_WEIGHT ** (step / self.steps) * angles(tampered) - BOLDNESS * boldness
        changed = perturbations.embed(
            pairs, perturbations.intact, paths.slight_change(self.space.encoder.spec, self.rng)
        )
        yield -FRAGILITY * angles(changed).clamp(max=UNRELATED_ANGLE).log()

    def _preprocessing_robust(self, pairs: Tensor, _: int) -> Iterator[Tensor]:
        change = paths.random_change(self.space.encoder.spec, self.rng)
        yield angles(self.perturbations.embed(pairs, self.perturbations.intact, change))
