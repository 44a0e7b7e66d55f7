"""Read one answer against the pin: which telling events happened, and how likely each is without a change."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtr

from modelprint.methods.pins import answers
from modelprint.methods.pins.answers import Answer, Top
from modelprint.methods.pins.schema import PinRule, Prompt, Reference, Shows
from modelprint.stats.bets import Trial, allowance_for, highest_chance

# The changes that are bet on: a slight one and a heavy one to every answer, a share of answers from
# another model, and the pin's own 8-bit copy.
SLIGHT, HEAVY, MIXED, EIGHT_BIT = "slight", "heavy", "mixed", "8-bit"
SLIGHT_TIES, HEAVY_TIES = 3, 9  # the noise that is bet on, in times a margin's honest error
WILD_MARGIN = 8  # likewise: no noise that we allow for lifts a token from so far behind
# The share of another model's answers that are wild: as a list, as one token, and as a longer reply.
WILD_LISTS, WILD_TOKENS, WILD_REPLIES = 0.9, 0.45, 0.8
# The share of them that differ at all. A close relative's are seldom wild, so `same` goes by these.
OFF_LISTS, OFF_TOKENS, OFF_REPLIES = 0.9, 0.5, 0.9
DIRECTIONS = 3  # in which one list's noise effectively varies


@dataclass(frozen=True)
class Reading:
    prompt: Prompt
    answer: Answer
    trials: dict[str, Trial]
    differences: list[float] | None = None  # with lists
    agreed_for: int | None = None  # with longer replies

    @property
    def gap(self) -> float:
        return answers.gap_of(self.differences)

    @property
    def moves(self) -> dict[str, float]:
        return dict(zip((token for token, _ in self.prompt.top), self.differences or [], strict=False))

    @property
    def is_off(self) -> bool:
        return self.trials[HEAVY].happened

    @property
    def is_wild(self) -> bool:
        return MIXED in self.trials and self.trials[MIXED].happened


@dataclass(frozen=True)
class Yardstick:
    reference: Reference
    rule: PinRule

    def read(self, prompt: Prompt, answer: Answer | None, shows: Shows) -> Reading | None:
        """None if the answer tells nothing."""
        if not answer or not (answer.top if shows == "top-k" else answer.text.strip()):
            return None
        if shows == "top-k":
            return self._of_a_list(prompt, answer)
        if shows == "samples":
            return self._of_a_sample(prompt, answer)
        return self._of_a_token(prompt, answer) if prompt.top else self._of_a_reply(prompt, answer)

    @cached_property
    def allowance(self) -> float:
        rule = self.rule
        return allowance_for(
            self.reference.noise, rule.allowance_quantile, rule.allowance_margin, rule.least_allowance
        )

    @cached_property
    def tie_error(self) -> float:
        """The scale of an honest error in the margin between two tokens."""
        typical = self.allowance / self.rule.allowance_margin
        return math.sqrt(typical**2 + self.reference.logit_step**2 / 6)

    def margins(self, top: Top) -> list[float]:
        """Of the likeliest token over each other. Empty if a reply's text could not tell them apart."""
        first, *others = (token.strip() for token, _ in top)
        near = [one for one, (_, value) in zip(others, top[1:], strict=True) if top[0][1] - value < 1]
        if not first or any(not one or one.startswith(first) for one in near):
            return []
        return [top[0][1] - value for _, value in top[1:]]

    def for_a_mix(self, reading: Reading) -> Trial:
        """What a mix would do to any answer, for the evidence against one."""
        seen = OFF_LISTS if reading.answer.top else OFF_TOKENS if reading.prompt.top else OFF_REPLIES
        return Trial(reading.is_off, seen * self.rule.mixed_share / 10, seen * self.rule.mixed_share)

    def hides_a_mix(self, reading: Reading) -> bool:
        """Whether the pin's own honest answers differed about as often as a mix would make them."""
        floor = self.rule.heavy_chance if reading.answer.top else self.rule.differ_chance
        return reading.trials[HEAVY].null > floor

    def _of_a_list(self, prompt: Prompt, answer: Answer) -> Reading:
        rule, found = self.rule, answers.differences(prompt.top, answer.top, self.rule.compared)
        rounding = max(answers.rounding_of(top) for top in (prompt.top, answer.top)) / math.sqrt(6)
        allowance, gap = math.hypot(self.allowance, rounding), answers.gap_of(found)

        def past(limit: float, floor: float, share: float) -> Trial:
            noise = self.reference.noise
            return Trial.beyond(
                gap > limit, highest_chance(sum(one > limit for one in noise), len(noise), floor), share
            )

        wild = max(rule.least_wild, rule.wild_from * allowance)
        trials = {
            SLIGHT: Trial.beyond(gap > allowance, rule.past_allowance, 0.7),
            HEAVY: past(rule.heavy_from * allowance, rule.heavy_chance, 0.6),
            MIXED: past(wild, rule.wild_chance, WILD_LISTS * rule.mixed_share),
        }
        if prompt.in_8_bits:
            copy = answers.centred(prompt.in_8_bits[: len(found or prompt.in_8_bits)])
            is_nearer = found is not None and math.dist(found, copy) < math.hypot(*found)
            chance = float(ndtr(-math.sqrt(DIRECTIONS) * answers.gap_of(copy) / (2 * allowance)))
            trials[EIGHT_BIT] = Trial(is_nearer, max(chance, 0.05), 0.85)
        return Reading(prompt, answer, trials, differences=found)

    def _of_a_token(self, prompt: Prompt, answer: Answer) -> Reading | None:
        if not (margins := self.margins(prompt.top)):
            return None
        rule, said, scaled = self.rule, answer.text.strip(), np.array(margins) / self.tie_error
        has_flipped = not said.startswith(prompt.top[0][0].strip())
        # Only the runner-up, and any token that is nearly as close, can take the lead by noise.
        reach = max(WILD_MARGIN * self.tie_error, margins[0] + 2 * self.tie_error)
        rivals = tuple(token.strip() for token, value in prompt.top if prompt.top[0][1] - value <= reach)
        null = min(0.9, max(rule.flip_chance, float(stdtr(rule.tie_freedom, -scaled).sum())))
        trials = {
            name: Trial(has_flipped, null, min(0.7, float(ndtr(-scaled / times).sum())))
            for name, times in ((SLIGHT, SLIGHT_TIES), (HEAVY, HEAVY_TIES))
        }
        is_wild = not said.startswith(tuple(filter(None, rivals)))
        trials[MIXED] = Trial.beyond(is_wild, rule.wild_flip_chance, WILD_TOKENS * rule.mixed_share)
        return Reading(prompt, answer, trials)

    def _of_a_reply(self, prompt: Prompt, answer: Answer) -> Reading:
        rule, repeats = self.rule, self.reference.agreed_for
        lengths = [answers.agreed_for(reply, answer.text) for reply in prompt.replies]
        agreed = None if None in lengths else max(filter(None, lengths), default=0)

        def within(characters: float, floor: float, share: float) -> Trial:
            count = sum(one is not None and one < characters for one in repeats)
            happened = agreed is not None and agreed < characters
            return Trial.beyond(happened, highest_chance(count, len(repeats), floor), share)

        trials = {
            SLIGHT: within(math.inf, rule.differ_chance, 0.2),
            HEAVY: within(math.inf, rule.differ_chance, 0.7),
            MIXED: within(rule.opening, rule.opening_chance, WILD_REPLIES * rule.mixed_share),
        }
        return Reading(prompt, answer, trials, agreed_for=agreed)

    def _of_a_sample(self, prompt: Prompt, answer: Answer) -> Reading:
        """The server's sampler is unknown, but none draws more than its share from the tail."""
        known = tuple(filter(None, (token.strip() for token, _ in prompt.top)))
        tail = min(0.99, 1 - sum(math.exp(value) for _, value in prompt.top) + self.rule.tail_doubt)
        trial = Trial.beyond(not answer.text.strip().startswith(known), tail, 0.5)
        return Reading(prompt, answer, {HEAVY: trial})
