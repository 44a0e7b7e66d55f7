"""The residual test's requests, and the list items in their replies.

It asks for lists of random words, because there no next word is right. In prose, a strong stranger
agrees with the base wherever the base is right and the controls are wrong.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from modelprint.lineage.words import CATEGORIES
from modelprint.store.observations import Exchange, Setup
from modelprint.targets import dialects
from modelprint.targets.dialects import Ask
from modelprint.targets.next_word import answers

WITH_LISTS, TEXT_ALONE = 44, 160  # requests
TOKENS = 64
HOT = 2.0  # the highest temperature in OpenAI's API
GIVEN, SHOWN = 5, 24  # words in a request, and in the example's reply
REQUEST = "Continue this list of random, unrelated words: "
CONTEXT = "A list of random, unrelated words: "  # what the known models read in place of a template

_WORDS = sorted({word for words in CATEGORIES.values() for word in words if word.islower()})
_ITEM = re.compile(r"(?:^|(?<=, ))[A-Za-z]+,(?=( [A-Za-z]+))")  # a one-word item, then the next one's start


@dataclass(frozen=True)
class Slot:
    """A place in a list where the suspect chose a new word."""

    reply: int
    context: str
    word: str
    alternatives: list[tuple[str, float]]  # with their log-probabilities; empty with text alone


def temperatures(setup: Setup) -> list[float | None]:
    """Those to try. Truncated lists fall into loops, which heat breaks; heat alone gives nonsense."""
    may_heat = dialects.may_truncate(setup) and "temperature" in dialects.sampler(setup)
    return [None, HOT] if may_heat else [None]


def ask(digest: str, number: int, temperature: float | None = None) -> Ask:
    """Fixed by the digest, so that requests cannot be picked afterwards."""
    words = random.Random(f"{digest} {number}").sample(_WORDS, 2 * GIVEN + SHOWN)
    own, example, shown = (", ".join(part) for part in (words[:GIVEN], words[GIVEN:-SHOWN], words[-SHOWN:]))
    return Ask(
        f"list {number}", REQUEST + own, TOKENS, history=(REQUEST + example, shown), temperature=temperature
    )


def slots(exchanges: Sequence[Exchange]) -> list[Slot]:
    found: list[Slot] = []
    seen_replies = set()
    for number, exchange in enumerate(e for e in exchanges if e.question.startswith("list ")):
        for completion in answers([exchange])[:1]:
            text = "".join(token.text for token in completion.tokens) or completion.text
            if text in seen_replies:
                continue
            seen_replies.add(text)
            starts = accumulate((len(token.text) for token in completion.tokens), initial=0)
            lists = {
                start: token.alternatives for start, token in zip(starts, completion.tokens, strict=False)
            }
            opening = f"{CONTEXT}{_given(exchange)}, "
            for item in _ITEM.finditer(text[: 20 * TOKENS]):
                context = opening + text[: item.end()].lstrip()
                if item[1].strip().lower() not in words_in(context):  # a loop or an echo shows nothing
                    found.append(Slot(number, context, item[1], lists.get(item.end(), [])))
    return found


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def _given(exchange: Exchange) -> str:
    match exchange.request.get("messages"):
        case [*_, {"content": str(content)}]:
            return content.removeprefix(REQUEST)
    return ""
