"""Loose pairs of pictures. Each starts as two unlike samples, which any other encoder still tells apart."""

from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins.design import Design, Effort
from modelprint.methods.twins.schema import Kind
from modelprint.methods.twins.space import gaps

RENORMALISED = 0.5  # of a preprocessing-robust pair's steps


def angles(embedded: Tensor) -> Tensor:
    """[n, 2, features] to [n]: the gap as seen from the mean embedding.

    Gaps alone shrink fastest where all pairs meet at one point, at which heads are undecided.
    """
    return gaps(embedded) / embedded.norm(dim=2).mean(1)


class Pictures(Design):
    EFFORT: ClassVar[dict[Kind, Effort]] = {
        "sensitive": Effort(1, 1, 1, 0.05),
        "preprocessing-robust": Effort(2 / 3, 2, 1, 0.1),
    }
    EPSILON, PAIRS, STEPS = 16 / 255, 12, 50

    def start(self, first: int) -> Tensor:
        return torch.stack([self.space.inputs[first], self.unlike(first)])

    def __call__(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        change = []
        if self.kind == "preprocessing-robust":
            is_renormalised = self.rng.random() < RENORMALISED
            others = self.space.other_normalisations
            change = (
                [others[self.rng.integers(len(others))]]
                if is_renormalised
                else [*paths.random_change(self.space.encoder.spec, self.rng)]
            )
        yield angles(self.perturbations.embed(pairs, self.perturbations.intact, change))
