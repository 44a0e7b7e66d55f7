"""The controls within a check. They show whether the probes reached one working model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelprint.core.results import ControlOutcome
from modelprint.core.transcript import Exchange
from modelprint.methods.probes.interview import Interview, ProbeCheck, Question
from modelprint.methods.probes.schema import LineageFingerprint, ProbeRule
from modelprint.methods.probes.scores import Scorer, mass
from modelprint.targets import next_word
from modelprint.targets.dialects import Setup
from modelprint.targets.observations import Probe
from modelprint.targets.preflight import ending_in

_UNABLE = {
    "raw": "The suspect cannot finish everyday phrases that the base and the controls can, so its answers "
    "say nothing. Check its weights and its tokenizer.",
    "chat": "The suspect does not open its replies to everyday requests as the base does, so its first words "
    "say nothing. Check it with a fingerprint that was made without --chat.",
}
_FILTERED = (
    "Prompts that look like the probes, and that any working model completes, did not get their word. "
    "A filter, a cache or a template may answer for the model; check it by a direct route."
)
_MIXED = (
    "The answers are mixed: one prompt, sent twice, got answers from different models. "
    "Turn fallbacks and load balancing off, or check each model by its own name."
)
_UNREPEATED = (
    "Prompts that were sent a second time got no answer, so several models could be answering. "
    "Check it by a route that takes repeated requests."
)


class Control(NamedTuple):
    outcome: ControlOutcome
    reason: str  # for `inconclusive`, if it fails


def easiest_phrases(fingerprint: LineageFingerprint) -> list[Probe]:
    own = fingerprint.base.responses[fingerprint.size :]
    ranked = sorted(zip(fingerprint.sanity_prompts, own, strict=True), key=lambda pair: -pair[1].positive)
    return [phrase for phrase, _ in ranked]


def is_same_model(setup: Setup, rule: ProbeRule, first: Exchange, second: Exchange) -> bool | None:
    """From two replies to one request. None if either is no answer."""
    left, right = (next_word.chances(setup, [one]) for one in (first, second))
    if not left or not right:
        return None
    counts = {reply.prompt_tokens for reply in map(next_word.reply_of, (first, second)) if reply} - {None}
    if len(counts) > 1:
        return False
    apart = sum(abs(left.get(token, 0) - right.get(token, 0)) for token in sorted(left.keys() | right.keys()))
    return apart <= (rule.repeat_distance * (sum(left.values()) + sum(right.values())) if setup.top else 0)


def respelt(probe: Probe, base_prompt: str) -> Probe:
    """The same words in other tokens. What they mean stays, and the base's own misreading of them goes."""
    suffix = re.sub(
        r"[A-Za-z]+",
        lambda word: word[0].capitalize() if word[0].islower() else word[0].lower(),
        probe.prompt.removeprefix(base_prompt),
    )
    return probe.model_copy(update={"prompt": base_prompt + suffix})


@dataclass
class Controls:
    check: ProbeCheck
    rule: ProbeRule
    interview: Interview
    probes: list[Question]  # which the test adds to
    positives: list[Question] = field(default_factory=list)
    repeats: list[Question] = field(default_factory=list)
    respellings: list[Question] = field(default_factory=list)

    @cached_property
    def is_remote(self) -> bool:
        """Nothing stands between a local model and its prompts, so the sanity prompts are enough there."""
        return bool(self.check.conditions.setup) and self.check.conditions.has_controls

    @cached_property
    def sanity(self) -> list[Question]:
        phrases, first = self.check.fingerprint.sanity_prompts, self.check.terms.window.count
        return [
            Question(f"sanity {index}", "positive", phrase, None, self._samples, first + index)
            for index, phrase in enumerate([] if self.is_remote else phrases)
        ]

    def alongside(self, new: range) -> list[Question]:
        """The controls to shuffle in with these probes."""
        if not (setup := self.check.conditions.setup) or not self.is_remote:
            return []
        wanted = self.rule.later_repeats if new.start else self.rule.first_repeats
        done, count = (
            len(self.repeats),
            0 if setup.is_sampled else min(wanted, len(new)),
        )  # samples differ anyway
        for number in range(done, done + count):
            item = number % (new.start or new.stop)  # later ones go back to earlier probes, to span the run
            self.repeats.append(Question(f"repeat {number}", "repeat", self.probes[item].probe, item))
        spacing = self.rule.probes_per_positive
        return self.repeats[done:] + self._more_positives(new[::spacing][: max(1, len(new) // spacing)])

    def topped_up(self) -> list[Question]:
        """More positive controls, for a verdict that leans on them."""
        used = {one.item for one in self.positives}
        spare = [item for item in range(len(self.probes)) if item not in used]
        wanted = max(0, self.rule.least_positives - len(self.positives)) * self.is_remote
        return self._more_positives(spare[:wanted])

    def respell(self, count: int) -> list[Question]:
        """Those of the first `count` probes that have not been asked respelt yet."""
        setup, base_prompt = self.check.conditions.setup, self.check.fingerprint.recipe.base_prompt
        choices = setup.choices if setup else 1
        samples = self.check.conditions.access.queries_per_probe
        half = min(samples, choices * math.ceil(samples / choices / 2))  # in whole requests
        new = [
            Question(f"respelt {one.item}", "negative", respelt(one.probe, base_prompt), one.item, half)
            for one in self.probes[len(self.respellings) : count]
        ]
        self.respellings += new
        return new

    def habits(self) -> tuple[float, float]:
        """The share of the suspect's score that outlasts respelling, and its standard error."""
        observe = self.interview.observe
        couples = [
            (own, other)
            for probe, control in zip(self.probes, self.respellings, strict=False)
            # A score depends on the number of samples, so both sides have as many.
            if (own := observe(probe, len(control.exchanges))) and (other := observe(control))
        ]
        if len(couples) < max(2, self.rule.least_answered * len(self.respellings)):
            return 1.0, 0.0
        before, after = (mass(side, self.rule) for side in zip(*couples, strict=True))  # each [couples]
        if not before.any():
            return 1.0, 0.0
        kept = after.sum() / before.sum()
        return float(kept), float(
            np.std(after - kept * before, ddof=1) / math.sqrt(len(couples)) / before.mean()
        )

    def positive(self) -> Control:
        if not self.is_remote:
            return self._sanity()
        seen = [one for one in map(self.interview.observe, self.positives) if one]
        passed = sum(one.positive >= self.rule.positive_chance for one in seen)
        enough = len(seen) >= self.rule.least_answered * len(self.positives)
        outcome = ControlOutcome(
            kind="positive", about="probes that end in an everyday phrase got its last word", passed=passed,
            total=len(self.positives), holds=enough and passed >= self.rule.positive_share * len(seen),
        )  # fmt: skip
        return Control(outcome, _FILTERED)

    def steady(self) -> list[Control]:
        """That one model answers throughout."""
        setup = self.check.conditions.setup
        if not setup or not self.repeats:
            return []
        originals = {one.item: one.exchanges[0] for one in self.probes}
        same = [
            is_same_model(setup, self.rule, originals[one.item], one.exchanges[0]) for one in self.repeats
        ]
        changed, total = same.count(False), len(same) - same.count(None)
        allowed = 0 if setup.top else self.rule.greedy_changes * total
        # A server that turns repeats away has not shown that one model answers.
        answered = sum(bool(next_word.chances(setup, [originals[one.item]])) for one in self.repeats)
        is_shown = total >= self.rule.least_answered * answered
        outcome = ControlOutcome(
            kind="repeat", about="repeated probes got the same answer", passed=total - changed,
            total=total if is_shown else answered, holds=is_shown and changed <= allowed,
        )  # fmt: skip
        return [Control(outcome, _MIXED if changed > allowed else _UNREPEATED)]

    def for_clearing(self) -> list[Control]:
        """A filter or a cache can hide a relative, but cannot give the probes' words."""
        answers = [one.likeliest for one in map(self.interview.observe, self.probes) if one]
        distinct = len(set(answers))
        outcome = ControlOutcome(
            kind="negative", about="probes got an answer of their own", passed=distinct, total=len(answers),
            holds=distinct >= self.rule.distinct_share * len(answers),
        )  # fmt: skip
        controls = [
            Control(
                outcome,
                "The suspect gives a few answers to all the probes. Check that no filter answers for it.",
            )
        ]
        replies = [
            [
                tuple(one.text for one in found)
                for request in probe.exchanges
                if (found := next_word.answers([request]))
            ]
            for probe in (self.probes if self.check.conditions.setup else [])
        ]
        if sampled := [own for own in replies if len(own) > 1]:
            varied = sum(len(set(own)) > 1 for own in sampled)
            outcome = ControlOutcome(
                kind="repeat", about="probes got varied samples", passed=varied, total=len(sampled),
                holds=varied >= self.rule.least_answered * len(sampled),
            )  # fmt: skip
            controls.append(
                Control(outcome, "The server repeats its samples. Turn its cache or its fixed seed off.")
            )
        return controls

    @property
    def _samples(self) -> int:
        return min(self.rule.control_samples, self.check.conditions.access.queries_per_probe)

    def _more_positives(self, items: Sequence[int]) -> list[Question]:
        fingerprint = self.check.fingerprint
        phrases = easiest_phrases(fingerprint)[: math.ceil(len(fingerprint.sanity_prompts) / 2)]
        done = len(self.positives)
        for number, item in enumerate(items, done):
            control = ending_in(
                self.probes[item].probe, phrases[number % len(phrases)], fingerprint.prompt_mode
            )
            self.positives.append(Question(f"positive {item}", "positive", control, item, self._samples))
        return self.positives[done:]

    def _sanity(self) -> Control:
        """Against what the known models score on them, as a small model may know few of the phrases."""
        fingerprint, passed, holds = self.check.fingerprint, 0, False
        seen = map(self.interview.observe, self.sanity)
        if answers := {fingerprint.size + index: one for index, one in enumerate(seen) if one}:
            scorer = Scorer(fingerprint, "default", self.check.conditions.access, list(answers))
            expected = scorer.of_base().mean()
            if fingerprint.prompt_mode == "raw":  # few controls can chat
                expected = min(expected, np.median(scorer.of_controls().mean(1)))
            own, least = scorer.of_observations(list(answers.values())), self.rule.positive_share * expected
            passed, holds = int((own >= least).sum()), bool(own.mean() >= least)
        outcome = ControlOutcome(
            kind="positive",
            about="sanity prompts got their word",
            passed=passed,
            total=len(self.sanity),
            holds=holds,
        )
        silent = "No everyday phrase got a usable answer. Check that the suspect runs."
        return Control(outcome, _UNABLE[fingerprint.prompt_mode] if answers else silent)
