"""What one reply says, and how far two answers are apart."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from modelprint.core.transcript import Exchange
from modelprint.targets import next_word

Top = list[tuple[str, float]]  # tokens with their log-probabilities, likeliest first
LEAST_TOKENS = 3  # of a list that is worth comparing
NO_OVERLAP = 3.0  # the gap of lists that share almost nothing
QUIET_GAP = 0.012
_ROUNDINGS = (1, 0.5, 0.25, 0.125, 0.1, 0.0625, 0.03125)


@dataclass(frozen=True)
class Answer:
    text: str
    top: Top
    prompt_tokens: int | None
    is_cut: bool = False  # by the limit on its length

    @property
    def first_word(self) -> str:
        return match[1] if (match := re.match(r"\s*(\w+|\S)", self.text)) else ""


def answer_of(exchange: Exchange) -> Answer | None:
    if not (reply := next_word.reply_of(exchange)) or (first := reply.completions[0]).thought:
        return None
    top = distinct(first.tokens[0].alternatives) if first.tokens else []
    return Answer(first.text, top * (len(top) >= LEAST_TOKENS), reply.prompt_tokens, first.is_cut)


def are_alike(first: Exchange, second: Exchange) -> bool:
    """Whether two replies to one request show that one model gave both. A single token cannot."""
    one, other = answer_of(first), answer_of(second)
    if not one or not other:
        return False
    if one.top and other.top:
        return gap_of(differences(one.top, other.top, len(one.top))) < QUIET_GAP
    return next_word.is_long(one.text) and one.text == other.text


def distinct(top: Top) -> Top:
    """Without special tokens and parts of characters, which each server spells in its own way."""
    counts = Counter(token for token, _ in top)
    odd = re.compile(r"^$|\ufffd|^<.+>$|\\x")
    return [(token, value) for token, value in top if counts[token] == 1 and not odd.search(token)]


def differences(reference: Top, served: Top, most: int) -> list[float] | None:
    """Centred, for the reference's likeliest tokens. None if the lists share almost none."""
    wanted, known = reference[: min(most, len(served))], dict(served)
    if not any(token.startswith(" ") for token in known):  # some servers drop the spaces
        wanted = [(token if token in known else token.lstrip(), value) for token, value in wanted]
    shared = [known[token] - value for token, value in wanted if token in known]
    if len(shared) < 2:
        return None
    # A token that has left the list is no likelier than its last.
    usual, last = median(shared), served[-1][1]
    found = [known[token] - value if token in known else min(usual, last - value) for token, value in wanted]
    return centred(found)


def centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]


def gap_of(found: Sequence[float] | None) -> float:
    return min(NO_OVERLAP, math.hypot(*found) / math.sqrt(len(found) - 1)) if found else NO_OVERLAP


def alignment(first: Mapping[str, float], second: Mapping[str, float], least: int) -> float | None:
    """The correlation of two sets of moves, over the tokens that they share."""
    if len(shared := sorted(first.keys() & second.keys())) < least:
        return None
    one, other = (centred([side[token] for token in shared]) for side in (first, second))
    return math.fsum(a * b for a, b in zip(one, other, strict=True)) / max(
        math.hypot(*one) * math.hypot(*other), 1e-18
    )


def rounding_of(top: Top) -> float:
    """The step to which the logits were rounded, as bf16 does; or 0."""
    spans = [top[0][1] - value for _, value in top[1:]]
    return next((step for step in _ROUNDINGS if all(abs(math.remainder(s, step)) < 1e-3 for s in spans)), 0)


def agreed_for(first: str, second: str) -> int | None:
    """Characters before two replies part. None if one only goes on for longer."""
    first, second = first.strip(), second.strip()
    shared = len(os.path.commonprefix([first, second]))  # noqa: RUF071, RUF100
    return None if shared == min(len(first), len(second)) else shared
