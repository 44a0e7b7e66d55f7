"""Check a pin: ask until the evidence is enough either way, and then find out what has changed."""

from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import Any

from modelprint.core.protocols import Steps
from modelprint.methods.pins import answers, diagnosis
from modelprint.methods.pins.diagnosis import Diagnosis
from modelprint.methods.pins.interview import Interview, PinCheck
from modelprint.methods.pins.results import PinResult
from modelprint.methods.pins.samples import Contrast
from modelprint.methods.pins.schema import RULE
from modelprint.methods.pins.yardstick import (
    EIGHT_BIT,
    HEAVY,
    HEAVY_TIES,
    MIXED,
    SLIGHT,
    SLIGHT_TIES,
)
from modelprint.targets.next_word import is_long

ROUND = 4  # requests
# Answers that it takes to name a change, and to measure a share: with lists, and with text.
TO_NAME, FOR_A_SHARE = {True: 6, False: 20}, {True: 88, False: 132}
RAW_ROUND, SURE_OF_RAW = 3, 20  # evidence

_MODELLED = "The error rates assume that the target's noise is at most what the pin allows for."
_SECRET = "A vendor who has learnt the pin's prompts could send just those to the pinned model."
_CACHED = "A cache seems to answer, and could hide a change. Check the target by a direct route."
_UNCONFIRMED = "The answers are the pinned ones, but the requests that rule out a cache failed. Check again."
_NOTICE = "Several prompts got the one reply {!r}. Check the target by a route with no filter."
_BY_CHAT_ALONE = (
    " A changed system prompt of the same length could look alike, and raw text could not settle that."
)


class Procedure:
    def __init__(self, check: PinCheck) -> None:
        self.check, self.pin, self.rule = check, check.fingerprint, check.fingerprint.rule
        self.alpha, self.beta = check.terms.alpha, check.conditions.beta
        self.interview = Interview(check)
        self.main = self.interview.new_tally(check.conditions.way, check.conditions.shows)
        self.has_lists = self.main.shows == "top-k"

    def run(self) -> Steps[PinResult]:
        if self.main.yardstick.reference.shows == "samples":
            return (yield from self._by_samples())
        while self.main.unused and not self.interview.is_failing():
            yield from self.interview.ask(
                self.main, len(self.main.unused) if self.check.terms.is_exhaustive else ROUND
            )
            bets = self.main.bets
            if bets.for_change() >= 1 / self.alpha:
                if self.main.shows == "greedy" and (yield from self.interview.is_sampling(self.main)):
                    return (yield from self._of_a_sampling_target())
                return (yield from self._changed())
            if self._is_unchanged() and self._is_unmixed():
                return (yield from self._same())
        if self.interview.is_failing():
            return self._result(
                "inconclusive", f"Most requests failed. The last failure: {self.interview.failures[-1]}."
            )
        if self.main.shows == "samples":
            reason = (
                "The target samples its tokens in an unknown way, which hides all but gross changes. "
                "Pin its URL."
            )
            return self._result("inconclusive", reason)
        if self._is_unchanged() and all(map(self.main.yardstick.hides_a_mix, self.main.seen)):
            return (yield from self._same())
        reason = (
            "The answers differ from the pin's more than noise usually makes them, but not enough to be sure."
        )
        return self._result(
            "inconclusive", f"{reason} Check again, with log-probabilities if the target has them."
        )

    def _is_unchanged(self) -> bool:
        bets = self.main.bets
        return (
            self.main.shows != "samples" and bets.for_change() <= 1 and bets.against(HEAVY) >= 1 / self.beta
        )

    def _is_unmixed(self) -> bool:
        return self.main.unmixed.against(MIXED) >= 1 / self.beta

    def _of_a_sampling_target(self) -> Steps[PinResult]:
        if self.main.yardstick.reference.shows != "top-k":
            reason = (
                "The target no longer gives its likeliest tokens at temperature 0, or several models answer."
            )
            return self._result("inconclusive", f"{reason} Pin it again to check it from samples.")
        self.main = self.interview.new_tally(self.main.way, "samples")
        return (yield from self.run())

    def _same(self) -> Steps[PinResult]:
        tally, yardstick = self.main, self.main.yardstick
        if (is_cached := (yield from self.interview.is_cached(tally))) is not False:
            return self._result("inconclusive", _CACHED if is_cached else _UNCONFIRMED)
        ruled_out = {name for name in list(tally.bets.trials) if tally.bets.against(name) >= 1 / self.beta}
        if self.has_lists:
            resolution = yardstick.allowance * (1.5 if SLIGHT in ruled_out else 1.2 * self.rule.heavy_from)
        elif yardstick.reference.shows == "top-k":
            resolution = yardstick.tie_error * (SLIGHT_TIES if SLIGHT in ruled_out else HEAVY_TIES) / 2**0.5
        else:
            resolution = diagnosis.gap_at(tally.seen, SLIGHT if SLIGHT in ruled_out else HEAVY)
        found = f"a gap of {resolution:.2g} in log-probability"
        found += diagnosis.examples(resolution, yardstick, finds_its_copy=EIGHT_BIT in ruled_out)
        if self._is_unmixed():
            found += f", or {self.rule.mixed_share:.0%} of requests going to another model"
        reason = f"The answers are the pinned ones, within their noise. This check would have found {found}."
        gap = diagnosis.gap_among(tally.seen) if self.has_lists else None
        return self._result(
            "same",
            reason,
            resolution=resolution,
            gap=gap,
            change="noise" if gap and gap.value > 1e-4 else None,
        )

    def _changed(self) -> Steps[PinResult]:
        tally, p_value = self.main, 1 / self.main.bets.for_change()
        if tally.shows == "samples":
            reason = "The samples are too often tokens that the pinned model finds unlikely."
            return self._result("changed", reason, p_value, change="unclear")
        while tally.unused and not self.interview.is_failing():
            wanted = (FOR_A_SHARE if diagnosis.is_mixed(tally.seen, perhaps=True) else TO_NAME)[
                self.has_lists
            ]
            if len(tally.readings) >= wanted:
                break
            yield from self.interview.ask(tally, min(2 * ROUND, wanted - len(tally.readings)))
        if notice := tally.notice():
            return self._result("inconclusive", _NOTICE.format(notice[:80]))
        found = diagnosis.diagnose(tally.seen, tally.yardstick)
        if found.change != "mixed":
            if (yield from self._is_only_noisier(found)):
                reason = (
                    "The answers differ from the pin's, but hardly more than from each other. The endpoint "
                    "showed no noise when it was pinned; pin it again while it is busy."
                )
                return self._result("inconclusive", reason, change="noise", gap=found.gap)
            found = yield from self._of_the_template(found)
        return self._result(
            "changed", found.reason, p_value, change=found.change, gap=found.gap, share=found.share
        )

    def _is_only_noisier(self, found: Diagnosis) -> Steps[bool]:
        tally = self.main
        if (
            not self.has_lists
            or not found.gap
            or any(tally.yardstick.reference.noise)
            or self.pin.is_of_weights
        ):
            return False
        items = list(tally.readings)[:ROUND]
        again = yield from self.interview.answers_to(
            [self.interview.query(tally, item, f"repeat {item}", "repeat") for item in items]
        )
        gaps = [
            answers.gap_of(
                answers.differences(tally.readings[item].answer.top, answer.top, self.rule.compared)
            )
            for item, answer in zip(items, again, strict=True)
            if answer and answer.top
        ]
        return median(gaps or [0]) > found.gap.value / 2

    def _of_the_template(self, found: Diagnosis) -> Steps[Diagnosis]:
        """Raw text passes by any template, and the count of a prompt's tokens may show one."""
        offsets = diagnosis.token_offsets(self.main.seen)
        extra = next(iter(offsets)) if len(offsets) == 1 else 0
        count = f" The model now gets {abs(extra)} tokens {'more' if extra > 0 else 'fewer'}." * bool(extra)
        # Raw text could not clear the weights of a change that is too small for it to find.
        is_visible = not self.has_lists or bool(found.gap and found.gap.value > self.main.yardstick.allowance)
        can_ask = is_visible and self.check.conditions.has_raw_route
        is_raw_same = (yield from self._is_raw_same()) if can_ask else None
        if is_raw_same:
            reason = (
                f"The system prompt or the chat template has changed.{count} Raw text gets the "
                "pinned answers."
            )
            return Diagnosis("template", reason, found.gap)
        if is_raw_same is None and extra:
            reason = (
                f"The system prompt or the template has changed.{count} That hides whether the "
                "weights have too."
            )
            return Diagnosis("template", reason, found.gap)
        is_in_doubt = is_raw_same is None and self.main.way == "message" and found.change != "another model"
        return replace(found, reason=found.reason + _BY_CHAT_ALONE * is_in_doubt)

    def _is_raw_same(self) -> Steps[bool | None]:
        pinned = self.pin.references["raw"].shows
        raw = self.interview.new_tally("raw", "top-k" if self.has_lists and pinned == "top-k" else "greedy")
        while raw.unused:
            yield from self.interview.ask(raw, RAW_ROUND)
            if not raw.readings:
                break
            if raw.bets.for_change() >= 2:
                return False
            if raw.bets.against(SLIGHT) >= SURE_OF_RAW:
                return True
        return True if raw.bets.against(HEAVY) >= SURE_OF_RAW and raw.bets.for_change() < 1 else None

    def _by_samples(self) -> Steps[PinResult]:
        tally, drawn = self.main, {item: list[str]() for item in self.main.unused}
        askers = defaultdict[str | None, set[int | None]](set)
        stages = self.rule.samples[-1:] if self.check.terms.is_exhaustive else self.rule.samples
        for before, count in zip((0, *stages), stages, strict=False):
            queries = [
                self.interview.query(tally, item, f"sample {item} {n}")
                for n in range(before, count)
                for item in drawn
            ]
            for query, answer in zip(queries, (yield from self.interview.answers_to(queries)), strict=True):
                drawn[query.item or 0] += [answer.first_word] if answer else []
                askers[answer.text.strip() if answer else None].add(query.item)
            if self.interview.is_failing():
                return self._result(
                    "inconclusive", f"Most requests failed. The last failure: {self.interview.failures[-1]}."
                )
            contrast = Contrast()
            for item, words in drawn.items():
                contrast = contrast.plus(self.interview.prompt(item).replies, words)
            if all(len(set(words)) == 1 for words in drawn.values()):
                return self._result(
                    "inconclusive", "The target no longer samples, or a cache answers. Pin it again."
                )
            if (p_value := len(stages) * contrast.p_value) <= self.alpha:
                if notice := self._notice_among(askers):
                    return self._result("inconclusive", _NOTICE.format(notice[0][:80]))
                reason = (
                    "Replies open with other words than they did. Samples cannot tell whether the model, "
                    "its system prompt or its sampler has changed."
                )
                return self._result("changed", reason, p_value, change="unclear")
        if (effect := contrast.largest_effect(self.beta)) > self.rule.coarsest_effect:
            return self._result(
                "inconclusive", "The samples neither show a change nor rule one out. Check again."
            )
        reason = (
            "Replies open with the same words as they did. This check would have found a large change in "
            f"their shares (Cohen's w of {effect:.2g}), as another model makes, but not quantisation."
        )
        return self._result("same", reason, resolution=effect)

    def _notice_among(self, askers: dict[str | None, set[int | None]]) -> list[str]:
        """Sentences that several prompts got, and empty replies where the pin has none."""
        pinned = {word for item in self.main.unused for word in self.interview.prompt(item).replies}
        return [
            text
            for text, items in askers.items()
            if text is not None and (text not in pinned if not text else len(items) > 1 and is_long(text))
        ]

    def _result(self, verdict: Any, reason: str, p_value: float = 1.0, **more: Any) -> PinResult:
        tally = self.main
        return PinResult(
            **self.check.heading(RULE),
            **more,
            verdict=verdict,
            reason=reason,
            p_value=p_value,
            guarantee="modelled",
            beta=self.beta,
            pinned=self.pin.model.name,
            way=tally.way,
            shows=tally.shows,
            failures=len(self.interview.failures),
            answered=len(tally.readings) or self.interview.asked - len(self.interview.failures),
            differed=sum(one.is_off for one in tally.seen),
            allowance=tally.yardstick.allowance if self.has_lists else None,
            evidence=tally.history,
            controls=self.interview.controls,
            caveats=[*self.check.conditions.notes, _MODELLED, *[_SECRET] * (verdict == "same")],
        )
