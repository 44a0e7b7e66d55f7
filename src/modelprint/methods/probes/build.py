"""Make a lineage fingerprint: choose the panel, search for probes, calibrate."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from modelprint.core.documents import save
from modelprint.errors import ModelprintError
from modelprint.methods.probes import sanity
from modelprint.methods.probes.calibration import calibrate
from modelprint.methods.probes.making import finished_probes, make_probes
from modelprint.methods.probes.panel import Panel, Profile, profile
from modelprint.methods.probes.recorder import ModelVariant, Recorder
from modelprint.methods.probes.schema import (
    Control,
    LineageFingerprint,
    Parent,
    ProbeRule,
    Recipe,
    Reference,
)
from modelprint.methods.probes.scores import Scorer, best_threshold
from modelprint.models.loading import Source, resolve
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.neurons.sampling import sample
from modelprint.progress import Reporter
from modelprint.store.journal import Journal
from modelprint.targets.observations import Access, PromptMode, Response
from modelprint.workers.executor import Workers

DECOYS = 2
MAX_THRESHOLD = 0.6  # of the gap: ordinary fine-tunes keep about this much


def build(
    model: ModelLike,
    output: Path | None,
    *,
    controls: Sequence[ModelLike],
    decoys: Sequence[ModelLike],
    exclude: Sequence[ModelLike],
    parent: ModelLike | None,
    recipe: Recipe,
    mode: PromptMode,
    rule: ProbeRule,
    seed: int | None,
    overwrite: bool,
    options: LoadOptions,
    workers: Workers,
    reporter: Reporter,
) -> LineageFingerprint:
    paper = recipe.method == "paper"
    if paper and (parent or decoys):
        raise ModelprintError(
            "the paper's method has no parent and no decoys; leave out --method paper to use them"
        )
    if mode == "chat" and (paper or parent):
        raise ModelprintError("--chat works with neither --parent nor --method paper; leave one out")
    with reporter.stage("Choosing the panel", 1) as advance:
        base = profile(resolve(model, options))
        if mode == "chat" and not base.chats:
            raise ModelprintError(f"{base.source.name} has no chat template; leave out --chat")
        ancestors = [_parent(base, resolve(parent, options))] if parent else []
        panel = Panel(base, options, reporter)
        panel.fill(controls, decoys, exclude, 0 if paper else DECOYS - len(ancestors))
        advance(1)
    _require_power(len(panel.runs), recipe, rule)

    # The parent is searched against like a decoy, so that the probes show what only the base has.
    searched = [member.source for member in (base, *ancestors, *panel.decoys)]
    everyone = [*searched, *(member.source for group in panel.runs for member in group)]
    with reporter.stage("Hashing weights", len(everyone)) as advance:
        for source in everyone:
            _ = source.identity
            advance(1)
    journal = Journal.beside(output, [[s.identity.digest for s in searched], recipe.model_dump(), mode, seed])
    seed = journal.once("seed", lambda: secrets.randbits(63) if seed is None else seed)
    done = len(finished_probes(recipe, journal))
    if "seed_prompts" in journal.entries:
        reporter.note(f"Resuming, with {done} of {recipe.probes} probes finished.")
    if done < recipe.probes:
        answering = [base, base, *ancestors, *ancestors, *(one for run in panel.runs for one in run)]
        sizes = [one.millions / base.millions for one in answering]
        make_probes(searched, recipe, mode, seed, journal, workers, reporter, sizes)
    probes = list(finished_probes(recipe, journal).values())

    members = [(run, member.source) for run, group in enumerate(panel.runs) for member in group]
    variants = [ModelVariant(base.source), ModelVariant(base.source, "quantised")]
    variants += [ModelVariant(source) for _, source in members]
    variants += [
        one for a in ancestors for one in (ModelVariant(a.source), ModelVariant(a.source, "sibling"))
    ]
    bank = sanity.BANKS[mode]
    own, quantised, *rest = Recorder(base.source, probes, bank, mode).record(
        variants, journal, workers, reporter
    )
    answers, inherited = rest[: len(members)], rest[len(members) :]

    count = len(probes)
    easy = sanity.choose(own[count:], [responses[count:] for responses in answers], mode)

    def keep(responses: list[Response]) -> list[Response]:
        return responses[:count] + [responses[count + index] for index in easy]

    kept = [
        Control(model=source.identity, responses=keep(responses), run=run)
        for (run, source), responses in zip(members, answers, strict=True)
    ]
    parents = [
        Parent(model=a.source.identity, responses=keep(inherited[0]), sibling=keep(inherited[1]))
        for a in ancestors
    ]
    fingerprint = LineageFingerprint(
        seed=seed,
        prompt_mode=mode,
        recipe=recipe,
        rule=rule,
        probes=probes,
        sanity_prompts=[bank[index] for index in easy],
        base=Reference(model=base.source.identity, responses=keep(own)),
        quantised=keep(quantised),
        parent=parents[0] if parents else None,
        controls=kept,
        decoys=[decoy.source.identity for decoy in panel.decoys],
        dropped=panel.dropped,
        # A sibling has the same neurons, so they say nothing where there is a parent.
        sketch=None if paper or parent else sample(base.tower, np.random.default_rng([seed, 4])).sketch(),
    )
    if not paper:  # the most telling first; the controls have no say, so the null stays fair
        fingerprint = fingerprint.take(sorted(range(count), key=lambda index: -quantised[index].positive))
    calibration = calibrate(Scorer(fingerprint, recipe.method, Access(), list(range(count))), rule)
    if not calibration.detects(calibration.quantised):
        reporter.note(
            "This fingerprint is weak: it misses a 4-bit copy of the base. Raise --steps, or add controls."
        )
    if base.chats and mode == "raw" and not (paper or parent):
        reporter.note(
            "The base is a chat model. For APIs that only chat, make a second fingerprint with --chat."
        )
    if output:
        save(fingerprint, output, overwrite=overwrite)
    journal.discard()
    return fingerprint


def _parent(base: Profile, source: Source) -> Profile:
    parent = profile(source)
    if source.identity.digest == base.source.identity.digest:
        raise ModelprintError(
            f"{source.name} has the base's very weights; name the model that the base was made from"
        )
    if not parent.is_kin(base):
        raise ModelprintError(f"the weights of {source.name} are unrelated to the base's; check --parent")
    return parent


def _require_power(runs: int, recipe: Recipe, rule: ProbeRule) -> None:
    def enough(count: int) -> bool:
        return (
            count >= 2
            if recipe.method == "paper"
            else best_threshold(rule, count, recipe.probes) <= MAX_THRESHOLD
        )

    if not enough(runs):
        needed = next(
            (f"at least {count}" for count in range(2, 100) if enough(count)), "more probes as well as more"
        )
        raise ModelprintError(
            f"{runs} independent controls cannot reach an error rate of {rule.alpha:.2g} "
            f"with {recipe.probes} probes, which takes {needed}; add --control models, or raise --alpha"
        )
