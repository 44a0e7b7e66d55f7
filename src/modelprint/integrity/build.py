"""Make an integrity fingerprint: search for pairs in batches, judge them from their files, and rate them."""

import base64
import hashlib
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.integrity import media, paths
from modelprint.integrity.calibration import SWAP, Judgement, judge
from modelprint.integrity.objectives import Objectives
from modelprint.integrity.paper import PaperObjective, published_rates
from modelprint.integrity.samples import read_samples
from modelprint.integrity.search import annealed, descend
from modelprint.integrity.space import Space
from modelprint.integrity.starts import start
from modelprint.integrity.verdict import LEAST_PAIRS
from modelprint.models.encoder import Encoder
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import EncoderLike, LoadOptions, Preprocessing
from modelprint.progress import Reporter
from modelprint.store.archive import save
from modelprint.store.integrity import KINDS, IntegrityFingerprint, Kind, Output, Pair, Rates, TwinRecipe
from modelprint.store.journal import Journal

OUTPUTS: tuple[Output, ...] = ("labels", "scores")
EPSILON = {"image": 16 / 255, "speech": 0.02}
RATE_PER_EPSILON = 0.1
SAMPLES = 96
LEAST_HELPERS = 6


class Effort(NamedTuple):
    """As shares of the recipe's figures."""

    pairs: float
    steps: float
    final_rate: float  # noisy objectives gain nothing from very small steps


EFFORT: dict[Kind, Effort] = {
    "sensitive": Effort(1, 1, 0.025),
    "weight-proof": Effort(1 / 3, 2 / 3, 0.1),
    "path-proof": Effort(3 / 7, 4 / 3, 0.1),
}


def build(
    source: EncoderLike,
    folder: Path,
    output: Path | None,
    *,
    recipe: TwinRecipe,
    stated: Preprocessing,
    seed: int | None,
    overwrite: bool,
    options: LoadOptions,
    reporter: Reporter,
) -> IntegrityFingerprint:
    with open_encoder(source, stated, options) as encoder:
        paths.check(recipe.input_path, encoder.spec)
        job = [encoder.identity.digest, str(folder.resolve()), recipe.model_dump(), repr(stated), seed]
        job.append(
            hashlib.sha256(encoder.preprocess(_ramp(encoder)).cpu().numpy().round(3).tobytes()).hexdigest()
        )
        journal = Journal.beside(output, job)
        chosen = journal.entries.get("seed", secrets.randbits(63) if seed is None else seed)
        samples = read_samples(folder, encoder.spec, SAMPLES, np.random.default_rng(chosen), reporter)
        if journal.entries:
            reporter.note(f"Resuming, with {len(journal.entries) - 1} batches finished.")
        journal.once("seed", lambda: chosen)
        maker = Maker(encoder, torch.tensor(samples), recipe, chosen, journal, reporter)
        pairs, rates, covered = maker.papers_pairs() if recipe.method == "paper" else maker.default_pairs()
    fingerprint = IntegrityFingerprint(
        seed=chosen,
        encoder=encoder.identity,
        input=encoder.spec,
        recipe=recipe,
        pairs=interleaved(pairs),
        rates=rates,
        covered=covered,
    )
    if output:
        save(fingerprint, output, overwrite=overwrite)
    journal.discard()
    return fingerprint


def interleaved(pairs: list[Pair]) -> list[Pair]:
    """Any run of the committed order then has each kind in proportion."""
    groups = [[pair for pair in pairs if pair.kind == kind] for kind in KINDS]
    placed = [(index / len(group), pair) for group in groups for index, pair in enumerate(group)]
    return [pair for _, pair in sorted(placed, key=lambda entry: entry[0])]


def _ramp(encoder: Encoder) -> Tensor:
    """One fixed input, whose preprocessed form tells one preprocessing from another."""
    line = torch.linspace(0, 1, encoder.spec.size, device=encoder.device)
    return line[None] if encoder.spec.modality == "speech" else line.expand(1, 3, len(line), -1)


Made = tuple[list[Pair], dict[Output, dict[Kind, Rates]], dict[Output, list[str]]]


@dataclass
class Maker:
    encoder: Encoder
    samples: Tensor
    recipe: TwinRecipe
    seed: int
    journal: Journal
    reporter: Reporter

    def papers_pairs(self) -> Made:
        recipe, rng = self.recipe, np.random.default_rng(self.seed)
        with self.reporter.stage("Scoring weights", 1) as advance:
            objective = PaperObjective(self.encoder, self.samples, recipe, rng)
            advance(1)

        def search(numbers: range, advance: Callable[[int], None]) -> Tensor:
            clean = self.samples[[number % len(self.samples) for number in numbers]]
            centre = torch.stack([clean, clean], 1).to(self.encoder.device)
            noisy = centre + torch.tensor(rng.uniform(-self.epsilon, self.epsilon, centre.shape)).to(centre)
            rates = [recipe.learning_rate or 1e-3] * recipe.steps
            return descend(
                noisy,
                centre,
                objective,
                self.encoder.spec,
                epsilon=self.epsilon,
                rates=rates,
                advance=advance,
            )

        pairs = self._batches("sensitive", range(recipe.pairs), recipe.steps, search)
        return (
            pairs,
            {output: {"sensitive": published_rates()} for output in OUTPUTS},
            {output: [] for output in OUTPUTS},
        )

    def default_pairs(self) -> Made:
        kept: list[Pair] = []
        rates: dict[Output, dict[Kind, Rates]] = {output: {} for output in OUTPUTS}
        covered: dict[Output, list[str]] = {}
        for kind in KINDS:
            pairs, judgement = self._judged(kind, [pair for pair in kept if pair.kind == "sensitive"])
            good = judgement.good()
            self.reporter.note(f"Kept {good.sum()} of {len(pairs)} {kind} pairs.")
            if kind == "sensitive" and good.sum() < LEAST_PAIRS:
                raise ModelprintError(
                    "too few sensitive pairs were good enough; raise --steps, --pairs or --epsilon"
                )
            if not good.any():
                continue
            kept += [pair for pair, passes in zip(pairs, good, strict=True) if passes]
            for output in OUTPUTS:
                rates[output][kind], names = judgement.rates(kind, output, good)
                covered.setdefault(output, sorted(names, key=lambda name: name == SWAP))
        return kept, rates, covered

    @cached_property
    def epsilon(self) -> float:
        return self.recipe.epsilon or EPSILON[self.encoder.spec.modality]

    @cached_property
    def space(self) -> Space:
        return Space(self.encoder, self.samples, self.recipe.input_path)

    def _judged(self, kind: Kind, sensitive: list[Pair]) -> tuple[list[Pair], Judgement]:
        recipe, spec, number = self.recipe, self.encoder.spec, KINDS.index(kind)
        objective = Objectives(self.space, recipe, kind, np.random.default_rng([self.seed, number]))
        steps = math.ceil(EFFORT[kind].steps * recipe.steps)
        rates = annealed(
            recipe.learning_rate or RATE_PER_EPSILON * self.epsilon, steps, EFFORT[kind].final_rate
        )
        earlier = sum(map(self._count, KINDS[:number]))

        def search(numbers: range, advance: Callable[[int], None]) -> Tensor:
            starts = [start(self.space, earlier + index, self.seed) for index in numbers]
            centre, free = (torch.stack(part).to(self.encoder.device) for part in zip(*starts, strict=True))
            return descend(
                centre, centre, objective, spec, epsilon=self.epsilon * free, rates=rates, advance=advance
            )

        pairs = self._batches(kind, range(self._count(kind)), steps, search)
        with self.reporter.stage(f"Judging {kind}", 1) as advance:
            decoded = [self._decoded(group) for group in (pairs, sensitive or pairs)]
            judgement = judge(self.space, recipe, kind, decoded[0], decoded[1], self.seed)
            advance(1)
        return pairs, judgement

    def _count(self, kind: Kind) -> int:
        """Fewer than `LEAST_HELPERS` of the other kinds could never rule out another input path."""
        pairs = self.recipe.pairs
        return max(math.ceil(EFFORT[kind].pairs * pairs), min(pairs, LEAST_HELPERS))

    def _decoded(self, pairs: list[Pair]) -> Tensor:
        return torch.tensor(
            np.array([[media.decode(file, self.encoder.spec) for file in p.files] for p in pairs])
        )

    def _batches(
        self, kind: Kind, numbers: range, steps: int, search: Callable[[range, Callable[[int], None]], Tensor]
    ) -> list[Pair]:
        size = self.recipe.batch
        batches = {f"{kind} {at}": numbers[at : at + size] for at in range(0, len(numbers), size)}
        missing = {key: batch for key, batch in batches.items() if key not in self.journal.entries}
        with self.reporter.stage(f"Making {kind}", steps * sum(map(len, missing.values()))) as advance:
            for key, batch in missing.items():
                found = search(batch, advance).cpu().numpy()
                files = [[media.encode(one, self.encoder.spec) for one in pair] for pair in found]
                self.journal.put(key, [[base64.b64encode(file).decode() for file in pair] for pair in files])
        return [
            Pair(kind=kind, files=(base64.b64decode(first), base64.b64decode(second)))
            for key in batches
            for first, second in self.journal.entries[key]
        ]
