"""Make an integrity fingerprint: search for pairs in batches, judge them from their files, and rate them."""

import base64
import hashlib
import secrets
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from modelprint.core.documents import save
from modelprint.errors import ModelprintError
from modelprint.media import paths
from modelprint.media.samples import read_samples
from modelprint.methods.twins.exact.schema import Reading
from modelprint.methods.twins.paper import published_rates
from modelprint.methods.twins.schema import (
    LOOSE_KINDS,
    SWAP,
    IntegrityFingerprint,
    Kind,
    Output,
    Pair,
    Rates,
    TwinRecipe,
    TwinRule,
)
from modelprint.methods.twins.spoken.blends import blends
from modelprint.methods.twins.spoken.schema import BLENDS_FOR_A_PAIR
from modelprint.methods.twins.worker import SITE_STEPS, Order, WorkerState, open_worker
from modelprint.models.encoder import Encoder
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import EncoderLike, LoadOptions, Preprocessing
from modelprint.models.resources import fitting
from modelprint.progress import Reporter, forecast
from modelprint.store.journal import Journal
from modelprint.store.schema import Document
from modelprint.workers.executor import Executor, Workers

OUTPUTS: tuple[Output, ...] = ("labels", "scores")
SAMPLES = 48
USUAL_ERROR_RATE = 0.01
CPU_BATCH, ACCELERATOR_BATCH = 4, 32  # a CPU gains nothing from more
WEIGHT_COPIES = 8  # in float32's worth: the tampered and halved copies that pairs are measured on
OVERHEAD = 1.3  # of the whole run over its passes: steps in float32, and calibration
EXACT_PASS = 1.5  # one picture in float32, beside a pair in the fast dtype
MOST_SLACK = 4  # times the median's: an exact pair that met so much worse would dilute the others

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
        is_speech = encoder.spec.modality == "speech"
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
            batches = _batches(own, executor, workers.count, journal, reporter)
            sites = _blends(own) if is_speech else _exact_sites(recipe, executor, journal, reporter)
            found = _loose_pairs(own.orders(), batches, executor, journal, reporter)
            pairs, rates, covered = (
                _published(found)
                if recipe.method == "paper"
                else _rated(found, executor, reporter, is_speech)
            )
        _say_if_weak(recipe, sites, pairs, rates, reporter)
        reading = None
        if sites and not is_speech:
            lens = own.maker.lens
            measured = sorted(
                (site[0].exact for site in sites if site[0].exact), key=lambda one: one.strength
            )
            reading = Reading(
                is_published=not stated.size, normalisation=lens.normalisation, others=own.maker.others,
                pooling=stated.pooling, scales=list(lens.scales), typical=measured[(len(measured) - 1) // 2],
            )  # fmt: skip
    fingerprint = IntegrityFingerprint(
        seed=chosen,
        encoder=encoder.identity,
        input=encoder.spec,
        recipe=recipe,
        rule=TwinRule.of(recipe.method),
        pairs=interleaved(pairs, sites),
        reading=reading,
        rates=rates,
        covered=covered,
    )
    if output:
        save(fingerprint, output, overwrite=overwrite)
    journal.discard()
    return fingerprint


def interleaved(loose: list[Pair], sites: Sequence[list[Pair]] = ()) -> list[Pair]:
    """Any run of the committed order then has each kind in proportion. A site's exact pairs stay together."""
    groups = [sites, *([[pair] for pair in loose if pair.kind == kind] for kind in LOOSE_KINDS)]
    placed = [(index / len(group), pairs) for group in groups for index, pairs in enumerate(group)]
    return [pair for _, pairs in sorted(placed, key=lambda entry: entry[0]) for pair in pairs]


def _ramp(encoder: Encoder) -> Tensor:
    """One fixed input, whose preprocessed form tells one preprocessing from another."""
    line = torch.linspace(0, 1, encoder.spec.size, device=encoder.device)
    return line[None] if encoder.spec.modality == "speech" else line.expand(1, 3, len(line), -1)


def _batches(
    own: WorkerState, executor: Executor[WorkerState], workers: int, journal: Journal, reporter: Reporter
) -> list[Order]:
    """Of the loose pairs that are still to be made. It also says how long all the work will take."""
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
    passes = sum(len(order.numbers) * order.passes for order in missing)
    passes += (
        EXACT_PASS
        * SITE_STEPS
        * len(_missing_sites(own.recipe, journal))
        * (encoder.spec.modality == "image")
    )
    seconds = OVERHEAD * trial.seconds * passes
    weights = WEIGHT_COPIES * sum(weight.nbytes for weight in encoder.weights.values())
    reporter.note(forecast(seconds / min(workers, len(batches) or 1), weights + 3 * size * trial.activations))
    return batches


def _loose_pairs(
    orders: list[Order],
    batches: list[Order],
    executor: Executor[WorkerState],
    journal: Journal,
    reporter: Reporter,
) -> dict[Kind, list[Pair]]:
    with reporter.stage(
        "Making loose pairs", sum(len(one.numbers) * one.steps for one in batches)
    ) as advance:
        for number, pair in executor.map(WorkerState.search, batches, advance):
            journal.put(str(number), _kept(pair))

    return {
        order.kind: [_restored(journal.entries[str(number)]) for number in order.numbers] for order in orders
    }


def _missing_sites(recipe: TwinRecipe, journal: Journal) -> list[int]:
    return [number for number in range(recipe.exact_pairs) if f"site {number}" not in journal.entries]


def _exact_sites(
    recipe: TwinRecipe, executor: Executor[WorkerState], journal: Journal, reporter: Reporter
) -> list[list[Pair]]:
    if missing := _missing_sites(recipe, journal):
        with reporter.stage("Making exact pairs", SITE_STEPS * len(missing)) as advance:
            for number, pairs in executor.map(WorkerState.exact_site, missing, advance):
                journal.put(f"site {number}", list(map(_kept, pairs)))
    made = (list(map(_restored, journal.entries[f"site {number}"])) for number in range(recipe.exact_pairs))
    sites = [(site, first.resolution(first.far)) for site in made if site and (first := site[0].exact)]
    usual = statistics.median([slack for _, slack in sites] or [0])
    return [site for site, slack in sites if slack <= MOST_SLACK * usual]


def _blends(own: WorkerState) -> list[list[Pair]]:
    count, rng = BLENDS_FOR_A_PAIR * own.recipe.exact_pairs, np.random.default_rng([own.seed, 3])
    return [[pair] for pair in blends(own.samples, count, own.encoder.spec, rng)]


def _kept(pair: Pair) -> Document:
    return pair.model_dump(mode="json") | {"files": [base64.b64encode(file).decode() for file in pair.files]}


def _restored(kept: Document) -> Pair:
    return Pair.model_validate(kept | {"files": list(map(base64.b64decode, kept["files"]))})


def _published(found: dict[Kind, list[Pair]]) -> Rated:
    return (
        found["sensitive"],
        {output: {"sensitive": published_rates()} for output in OUTPUTS},
        {output: [] for output in OUTPUTS},
    )


def _rated(
    found: dict[Kind, list[Pair]], executor: Executor[WorkerState], reporter: Reporter, is_aimed: bool
) -> Rated:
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
            return [], rates, {output: [] for output in OUTPUTS}
        if not good.any():
            continue
        kept += [pair for pair, passes in zip(pairs, good, strict=True) if passes]
        for output in OUTPUTS:
            rates[output][kind], names = judgements[kind].rates(kind, output, good, is_aimed=is_aimed)
            covered.setdefault(output, sorted(names, key=lambda name: name == SWAP))
    return kept, rates, covered


def _say_if_weak(
    recipe: TwinRecipe,
    sites: list[list[Pair]],
    loose: list[Pair],
    rates: dict[Output, dict[Kind, Rates]],
    reporter: Reporter,
) -> None:
    if len(sites) < recipe.exact_pairs:
        reporter.note(
            f"Kept {len(sites)} of {recipe.exact_pairs} exact pairs; the others did not meet closely enough."
        )
    if sites or recipe.method == "paper":
        return
    if not loose:
        raise ModelprintError("too few sensitive pairs were good enough; raise --steps, --pairs or --epsilon")
    best, count = rates["scores"]["sensitive"], sum(pair.kind == "sensitive" for pair in loose)
    each = best.tampered_agreement / (1 - best.intact_disagreement)
    if "preprocessing-robust" not in rates["scores"] or each > USUAL_ERROR_RATE ** (1 / count):
        reporter.note(
            "This fingerprint is weak: most checks will be inconclusive. Raise --epsilon, or --pairs."
        )
