"""What the search for loose pairs needs to know of a modality."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from modelprint.methods.twins.perturbations import Perturbations
from modelprint.methods.twins.schema import Kind
from modelprint.methods.twins.space import Space


class Effort(NamedTuple):
    pairs: float  # as a share of the recipe's, like the steps
    steps: float
    passes: float  # of a pair through the encoder, in each step
    final_rate: float  # noisy objectives gain nothing from very small steps


@dataclass
class Design(ABC):
    """The objective of one batch of pairs."""

    EFFORT: ClassVar[dict[Kind, Effort]]
    EPSILON: ClassVar[float]
    PAIRS: ClassVar[int]  # sensitive ones, unless the recipe says, like their steps
    STEPS: ClassVar[int]

    perturbations: Perturbations
    kind: Kind
    steps: int
    rng: np.random.Generator

    @abstractmethod
    def start(self, first: int) -> Tensor:
        """[2, ...]: two inputs that any other encoder tells apart. `first` is a sample to build on."""

    @abstractmethod
    def __call__(self, pairs: Tensor, step: int) -> Iterator[Tensor]: ...

    @property
    def space(self) -> Space:
        return self.perturbations.space

    def unlike(self, first: int) -> Tensor:
        """A sample from the half that is least like the first."""
        samples = self.space.samples
        by_likeness = torch.cosine_similarity(samples, samples[first][None]).argsort()
        return self.space.inputs[int(by_likeness[self.rng.integers(len(samples) // 2)])]
