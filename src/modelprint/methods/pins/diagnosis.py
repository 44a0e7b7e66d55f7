"""Say what has changed, from the answers that showed that something has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy.special import chdtri, ndtr, stdtrit

from modelprint.core.sameness import Estimate
from modelprint.methods.pins.answers import LEAST_TOKENS, alignment
from modelprint.methods.pins.results import Change
from modelprint.methods.pins.yardstick import (
    SLIGHT,
    WILD_LISTS,
    WILD_REPLIES,
    WILD_TOKENS,
    Reading,
    Yardstick,
)
from modelprint.stats.bets import interval

# The gaps that part 8 bits from 4, and 4 bits from another model, where the pin has no copies to go by.
EIGHT_TO_FOUR, FOUR_TO_OTHER = 0.17, 0.55
USUAL_GAPS = {"8-bit": 0.05, "4-bit": 0.3}
CHARACTERS_FOR_A_GAP = 6.5  # greedy replies part after about this many characters, over their gap
TIES_FOR_A_GAP = 1.25  # close rivals move apart by more than tokens at large do
COHERENT = {"8-bit": 0.8, "4-bit": 0.97}  # rounded weights are also somewhat like a fine-tune
GAPS = np.geomspace(0.003, 3, 120)

_WORDS: dict[Change, str] = {
    "8-bit": "Every answer has moved slightly, as after quantisation to 8 bits.",
    "4-bit": "Every answer has moved, as after quantisation to about 4 bits.",
    "fine-tune": "Every answer has moved, and in one direction, as after fine-tuning.",
    "another model": "The answers are those of another model, or of a heavy fine-tune.",
}


@dataclass(frozen=True)
class Diagnosis:
    change: Change
    reason: str
    gap: Estimate | None = None
    share: Estimate | None = None


def diagnose(readings: Sequence[Reading], yardstick: Yardstick) -> Diagnosis:
    if is_mixed(readings):
        share = _share(readings)
        reason = f"About {share:.0%} of requests go to another model, and the rest to the pinned one."
        return Diagnosis("mixed", reason, share=share)
    gap, copies = gap_among(readings), yardstick.reference.copies
    eight_to_four = math.sqrt(copies["8-bit"] * copies["4-bit"]) if copies else EIGHT_TO_FOUR
    change: Change = "8-bit" if gap.value < eight_to_four else "4-bit"
    if gap.value > FOUR_TO_OTHER or len(token_offsets(readings)) > 1:
        is_within_reach = gap.low < copies.get("4-bit", 0)
        doubt = " Crude rounding to 4 bits would move them as far." * is_within_reach
        return Diagnosis("another model", _WORDS["another model"] + doubt, gap)
    if coherence(readings) > COHERENT[change]:
        return Diagnosis("fine-tune", _WORDS["fine-tune"], gap)
    # Only chat's replies open with the same few tokens, whose moves can be compared.
    can_tell = change == "8-bit" and readings[0].answer.top and readings[0].prompt.way == "message"
    return Diagnosis(change, _WORDS[change] + " A fine-tune could look alike." * (not can_tell), gap)


def is_mixed(readings: Sequence[Reading], *, perhaps: bool = False) -> bool:
    """Noise of one size leaves few answers untouched while it makes others wild."""
    wild = sum(one.is_wild for one in readings)
    quiet = sum(not one.trials[SLIGHT].happened for one in readings)
    between = len(readings) - quiet - wild
    if readings[0].answer.top:
        return wild >= 1 and quiet >= 2 and sum(one.is_off for one in readings) - wild <= quiet / 4
    noise = sum(one.trials[SLIGHT].null for one in readings) / 5
    return wild >= 2 and quiet >= len(readings) / 2 and between - noise <= (0.8 if perhaps else 0.45) * wild


def token_offsets(readings: Sequence[Reading]) -> set[int]:
    """How many more tokens the model now gets: one number for another template, several for a tokenizer."""
    counts = ((one.answer.prompt_tokens, one.prompt.tokens) for one in readings)
    return {now - then for now, then in counts if now and then}


def gap_among(readings: Sequence[Reading]) -> Estimate:
    if readings[0].answer.top:
        logs = np.log([max(one.gap, 1e-5) for one in readings])
        spread = stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / len(logs) ** 0.5 if len(logs) > 1 else 1
        value, low, high = np.exp(logs.mean() + np.array([0, -spread, spread]))
        return Estimate(value=value, low=low, high=high)
    likelihood = sum(np.log(_chances(one).clip(1e-4, 1 - 1e-4)) for one in readings)
    plausible = GAPS[likelihood >= np.max(likelihood) - chdtri(1, 0.05) / 2]
    return Estimate(value=GAPS[np.argmax(likelihood)], low=plausible[0], high=plausible[-1])


def gap_at(readings: Sequence[Reading], bet: str) -> float:
    """At which longer replies part as often as this bet expects."""
    length = fmean(len(one.answer.text) for one in readings)
    return -math.log(1 - readings[0].trials[bet].alternative) / length * CHARACTERS_FOR_A_GAP


def examples(resolution: float, yardstick: Yardstick, *, finds_its_copy: bool) -> str:
    sizes = yardstick.reference.copies or USUAL_GAPS
    if resolution <= sizes["8-bit"]:
        return " (less than quantisation to 8 bits makes)"
    if finds_its_copy:
        return " (less than 4 bits make), or GGUF's Q8_0"
    return (
        " (less than 4 bits make, but more than 8)"
        if resolution <= sizes["4-bit"]
        else " (as much as 4 bits make)"
    )


def coherence(readings: Sequence[Reading]) -> float:
    """How alike the moves of the same tokens are, between two prompts. Rounding moves them anew each time."""
    found = (
        alignment(first.moves, second.moves, LEAST_TOKENS) for first, second in combinations(readings, 2)
    )
    cosines = [cosine for cosine in found if cosine is not None]
    return fmean(cosines) if len(cosines) >= len(readings) else 0.0


def _chances(reading: Reading) -> np.ndarray:
    """Of what was seen, for each of GAPS."""
    if top := reading.prompt.top:
        margins = top[0][1] - np.array([value for _, value in top[1:]])
        # The leader's own error is shared by all its margins.
        errors = np.array([-1.28, -0.52, 0, 0.52, 1.28])[:, None, None]
        holds = ndtr(margins / (TIES_FOR_A_GAP * GAPS[:, None]) + errors).prod(2).mean(0)
        return np.asarray(1 - holds if reading.is_off else holds)
    hazard = GAPS / CHARACTERS_FOR_A_GAP
    if reading.agreed_for is None:
        return np.exp(-hazard * len(reading.answer.text))
    return np.exp(-hazard * reading.agreed_for) * -np.expm1(-4 * hazard)


def _share(readings: Sequence[Reading]) -> Estimate:
    """Some of the other model's answers look like the pinned one's."""
    first = readings[0]
    seen = WILD_LISTS if first.answer.top else WILD_TOKENS if first.prompt.top else WILD_REPLIES
    wild = sum(one.is_wild for one in readings)
    low, high = interval(wild, len(readings))
    return Estimate(value=min(1, wild / len(readings) / seen), low=low, high=min(1, high / seen))
