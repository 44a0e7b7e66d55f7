"""Make an integrity fingerprint: search for pairs in batches, judge them from their files, and rate them."""

import base64
import hashlib
import secrets
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from modelprint.core.documents import save
from modelprint.errors import ModelprintError
from modelprint.media import paths
from modelprint.media.samples import read_samples
from modelprint.methods.twins.calibration import SWAP
from modelprint.methods.twins.paper import published_rates
from modelprint.methods.twins.schema import (
    KINDS,
    IntegrityFingerprint,
    Kind,
    Output,
    Pair,
    Rates,
    TwinRecipe,
    TwinRule,
)
from modelprint.methods.twins.worker import Order, WorkerState, open_worker
from modelprint.models.encoder import Encoder
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import EncoderLike, LoadOptions, Preprocessing
from modelprint.models.resources import fitting
from modelprint.progress import Reporter, forecast
from modelprint.store.journal import Journal
from modelprint.workers.executor import Executor, Workers

OUTPUTS: tuple[Output, ...] = ("labels", "scores")
SAMPLES = 96
USUAL_ERROR_RATE = 0.01
CPU_BATCH, ACCELERATOR_BATCH = 4, 32  # a CPU gains nothing from more
WEIGHT_COPIES = 10  # in float32's worth: the search's tampered copies, and calibration's
OVERHEAD = 1.3  # of the whole run over its passes: steps in float32, and calibration

Rated = tuple[list[Pair], dict[Output, dict[Kind, Rates]], dict[Output, list[str]]]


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
    workers: Workers,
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
            reporter.note(f"Resuming, with {len(journal.entries) - 1} pairs finished.")
        journal.once("seed", lambda: chosen)
        own = WorkerState(encoder, torch.tensor(samples), recipe, chosen)
        opener = partial(
            open_worker, source, stated, options, encoder.identity.digest, own.samples, recipe, chosen
        )
        with workers.executor(opener, own=own) as executor:
            found = _search(own, executor, workers.count, journal, reporter)
            pairs, rates, covered = (
                _published(found) if recipe.method == "paper" else _rated(found, executor, reporter)
            )
    fingerprint = IntegrityFingerprint(
        seed=chosen,
        encoder=encoder.identity,
        input=encoder.spec,
        recipe=recipe,
        rule=TwinRule.of(recipe.method),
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


def _search(
    own: WorkerState, executor: Executor[WorkerState], workers: int, journal: Journal, reporter: Reporter
) -> dict[Kind, list[Pair]]:
    orders, encoder = own.orders(), own.encoder
    missing = [
        order._replace(numbers=[number for number in order.numbers if str(number) not in journal.entries])
        for order in orders
    ]
    (trial,) = executor.map(WorkerState.try_pair, [2])
    most = CPU_BATCH if encoder.device.type == "cpu" else ACCELERATOR_BATCH
    size = own.recipe.batch or fitting(encoder.device, 2 * trial.activations, most)
    batches: list[Order] = [
        order._replace(numbers=order.numbers[at : at + size])
        for order in missing
        for at in range(0, len(order.numbers), size)
    ]
    seconds = OVERHEAD * trial.seconds * sum(len(order.numbers) * order.passes for order in missing)
    weights = WEIGHT_COPIES * sum(weight.nbytes for weight in encoder.weights.values())
    reporter.note(forecast(seconds / min(workers, len(batches) or 1), weights + 3 * size * trial.activations))
    with reporter.stage(
        "Making pairs", sum(len(order.numbers) * order.steps for order in missing)
    ) as advance:
        for number, pair in executor.map(WorkerState.search, batches, advance):
            journal.put(str(number), [base64.b64encode(file).decode() for file in pair.files])

    def stored(kind: Kind, number: int) -> Pair:
        first, second = map(base64.b64decode, journal.entries[str(number)])
        return Pair(kind=kind, files=(first, second))

    return {order.kind: [stored(order.kind, number) for number in order.numbers] for order in orders}


def _published(found: dict[Kind, list[Pair]]) -> Rated:
    return (
        found["sensitive"],
        {output: {"sensitive": published_rates()} for output in OUTPUTS},
        {output: [] for output in OUTPUTS},
    )


def _rated(found: dict[Kind, list[Pair]], executor: Executor[WorkerState], reporter: Reporter) -> Rated:
    with reporter.stage("Judging pairs", len(found)) as advance:
        jobs = [(pairs, found["sensitive"]) for pairs in found.values()]
        judgements = dict(executor.map(WorkerState.judge, jobs, advance))
    kept: list[Pair] = []
    rates: dict[Output, dict[Kind, Rates]] = {output: {} for output in OUTPUTS}
    covered: dict[Output, list[str]] = {}
    for kind, pairs in found.items():
        good = judgements[kind].good()
        reporter.note(f"Kept {good.sum()} of {len(pairs)} {kind} pairs.")
        if kind == "sensitive" and good.sum() < TwinRule().least_pairs:
            raise ModelprintError(
                "too few sensitive pairs were good enough; raise --steps, --pairs or --epsilon"
            )
        if not good.any():
            continue
        kept += [pair for pair, passes in zip(pairs, good, strict=True) if passes]
        for output in OUTPUTS:
            rates[output][kind], names = judgements[kind].rates(kind, output, good)
            covered.setdefault(output, sorted(names, key=lambda name: name == SWAP))
    best, count = rates["scores"]["sensitive"], sum(pair.kind == "sensitive" for pair in kept)
    if "preprocessing-robust" not in rates["scores"] or best.tampered_agreement / (
        1 - best.intact_disagreement
    ) > USUAL_ERROR_RATE ** (1 / count):
        reporter.note(
            "This fingerprint is weak: most checks will be inconclusive. Raise --epsilon, or --pairs."
        )
    return kept, rates, covered
