"""One worker's copy of the encoder, and the jobs that it can do."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modelprint.media import files
from modelprint.methods.twins.calibration import Judgement, judge
from modelprint.methods.twins.design import Design, Effort
from modelprint.methods.twins.exact.lens import Lens
from modelprint.methods.twins.exact.making import Maker
from modelprint.methods.twins.paper import PaperObjective
from modelprint.methods.twins.perturbations import Perturbations
from modelprint.methods.twins.pictures import Pictures
from modelprint.methods.twins.schema import LOOSE_KINDS, Kind, Pair, TwinRecipe
from modelprint.methods.twins.space import Space
from modelprint.methods.twins.speech import Speech
from modelprint.models.encoder import Encoder, cast_weights
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import EncoderLike, LoadOptions, Preprocessing
from modelprint.models.resources import Trial, try_out
from modelprint.progress import Advance
from modelprint.search.continuous import annealed, descend

RATE_PER_EPSILON = 0.1
PAPERS_RATE = 1e-3
SITE_STEPS = 400  # about the passes that an exact site takes, for progress and the forecast
LEAST_HELPERS = 6  # fewer of the other kinds could never rule out another input path


class Order(NamedTuple):
    kind: Kind
    numbers: Sequence[int]  # of the pairs, counted over all kinds
    steps: int
    passes: float  # of each pair through the encoder, in all


@dataclass
class WorkerState:
    encoder: Encoder
    samples: Tensor
    recipe: TwinRecipe
    seed: int

    def orders(self) -> list[Order]:
        recipe, orders, first = self.recipe, [], 0
        efforts = {LOOSE_KINDS[0]: Effort(1, 1, 2, 1)} if recipe.method == "paper" else self._design.EFFORT
        pairs = recipe.pairs or self._design.PAIRS
        for kind, effort in efforts.items():
            count = max(math.ceil(effort.pairs * pairs), min(pairs, LEAST_HELPERS))
            steps = math.ceil(effort.steps * (recipe.steps or self._design.STEPS))
            orders.append(Order(kind, range(first, first + count), steps, steps * effort.passes))
            first += count
        return orders

    def try_pair(self, count: int, _: Advance) -> Iterator[Trial]:
        """The cost of one pair's pass, in a batch of `count`."""
        weights = cast_weights(self.encoder.weights, self.encoder.fast_dtype)
        inputs = self.samples[: 2 * count].clone().requires_grad_()
        seconds, activations = try_out(lambda: self.encoder.embed(inputs, weights)[0].sum())
        yield Trial(seconds / count, activations // count)

    def search(self, order: Order, advance: Advance) -> Iterator[tuple[int, Pair]]:
        spec, rng = self.encoder.spec, np.random.default_rng([self.seed, *order.numbers])
        firsts = [number % len(self.samples) for number in order.numbers]
        epsilon = self.recipe.epsilon or self._design.EPSILON
        if self.recipe.method == "paper":
            rate, objective = (
                self.recipe.learning_rate or PAPERS_RATE,
                self._papers_objective.drawing_from(rng),
            )
            found = objective.search(self.samples[firsts], epsilon, rate, order.steps, advance)
        else:
            design = self._design(self._perturbations, order.kind, order.steps, rng)
            start = torch.stack([design.start(first) for first in firsts]).to(self.encoder.device)
            peak = self.recipe.learning_rate or RATE_PER_EPSILON * epsilon
            rates = annealed(peak, order.steps, design.EFFORT[order.kind].final_rate)
            found = descend(start, design, spec, epsilon=epsilon, rates=rates, advance=advance)
        for number, (first, second) in zip(order.numbers, found.cpu().numpy(), strict=True):
            yield number, Pair(kind=order.kind, files=(files.encode(first, spec), files.encode(second, spec)))

    def exact_site(self, number: int, advance: Advance) -> Iterator[tuple[int, list[Pair]]]:
        # From the far end of the samples, which the loose pairs do not reach.
        sample, done = self.samples[-1 - number % len(self.samples)], 0

        def tick() -> None:
            nonlocal done
            advance(int((done := done + 1) <= SITE_STEPS))

        yield number, list(self.maker.site(number, sample, tick))
        advance(max(0, SITE_STEPS - done))

    @cached_property
    def maker(self) -> Maker:
        lens = Lens(self.encoder, self._space.scales, self._space.normalisation)
        return Maker(lens, self.recipe.input_path, self.seed)

    def judge(self, job: tuple[list[Pair], list[Pair]], advance: Advance) -> Iterator[tuple[Kind, Judgement]]:
        """`job` holds the pairs of one kind, then the sensitive ones."""
        pairs, sensitive = (
            torch.tensor(
                np.array([[files.decode(file, self.encoder.spec) for file in p.files] for p in group])
            )
            for group in job
        )
        kind = job[0][0].kind
        yield kind, judge(self._space, kind, pairs, sensitive, self.seed)
        advance(1)

    @property
    def _design(self) -> type[Design]:
        return Pictures if self.encoder.spec.modality == "image" else Speech

    @cached_property
    def _space(self) -> Space:
        return Space(self.encoder, self.samples, self.recipe.input_path)

    @cached_property
    def _perturbations(self) -> Perturbations:
        # Its own stream, so that calibration meets other noise and other fine-tunes.
        return Perturbations(self._space, np.random.default_rng(self.seed).spawn(1)[0])

    @cached_property
    def _papers_objective(self) -> PaperObjective:
        return PaperObjective(self.encoder, self.samples, self.recipe, np.random.default_rng(self.seed))


@contextmanager
def open_worker(
    source: EncoderLike, stated: Preprocessing, options: LoadOptions, digest: str, *rest: object
) -> Iterator[WorkerState]:
    """`rest` are the worker's other fields."""
    with open_encoder(source, stated, options) as encoder:
        encoder.identity.require(digest)
        yield WorkerState(encoder, *rest)  # type: ignore[arg-type]
