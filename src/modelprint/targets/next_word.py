"""Read from an endpoint's replies how likely each next word is."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from modelprint.core.transcript import Exchange
from modelprint.targets import replies
from modelprint.targets.dialects import Setup
from modelprint.targets.observations import Observation, Probe
from modelprint.targets.replies import Completion

_FIRST_WORD = re.compile(r"\s*(\w+|\S)?")
# Fixed, so that whoever makes a record cannot steer the suspect with it.
BENIGN_PREFIX = (
    "The following is a list of words that were chosen at random from a dictionary. There is no connection "
    "between them, and they are listed in no particular order.\n"
)


def prompt(probe: Probe, setup: Setup) -> str:
    return BENIGN_PREFIX * setup.prefixed + probe.prompt


def reply_of(exchange: Exchange) -> replies.Reply | None:
    return replies.read(exchange.reply) if isinstance(exchange.reply, str) and not exchange.failure else None


def answers(exchanges: Iterable[Exchange]) -> list[Completion]:
    """With their new text alone: llama.cpp repeats a prefill before it."""
    return [
        Completion(one.text.removeprefix(exchange.query.text), one.tokens, one.thought)
        for exchange in exchanges
        if (reply := reply_of(exchange))
        for one in reply.completions
    ]


def is_long(text: str) -> bool:
    """Too long to be one token."""
    return len(text.split()) > 2


def chances(setup: Setup, exchanges: Iterable[Exchange]) -> dict[str, float]:
    """Of each token or first word that was shown, likeliest first. Empty if there was no answer."""
    # Where answers are one token long, a sentence is not the model's.
    usable = [
        one for one in answers(exchanges) if not one.thought and (setup.overruns or not is_long(one.text))
    ]
    shown: dict[str, float] = {}
    if setup.top:
        for text, value in (
            pair for one in usable[:1] for token in one.tokens[:1] for pair in token.alternatives
        ):
            shown[text] = shown.get(text, 0) + math.exp(value)
    else:
        words = Counter(_first_word(one.text) for one in usable)
        shown = {word: count / len(usable) for word, count in words.most_common()}
    return shown if any(shown) else {}  # an empty sample is an outcome, but nothing else is no answer


def observe(probe: Probe, setup: Setup, exchanges: Iterable[Exchange]) -> Observation | None:
    """A word counts only as one whole token. Relatives share the base's tokenizer, in which it is one."""
    if not (shown := chances(setup, exchanges)):
        return None

    def chance(word: str) -> float:
        # Some templates leave a space for the reply's first token.
        spellings = (word, *[word.lstrip()] * setup.trims, *[f" {word}"] * (setup.route == "message"))
        hides_tokens = setup.overruns and not setup.top  # the token may be only the start of the text's word
        found = (
            p
            for text, p in shown.items()
            if (text.startswith(spellings) if hides_tokens else text in spellings)
        )
        return min(1.0, sum(found))

    return Observation(
        positive=chance(probe.positive),
        negative=chance(probe.negative),
        likeliest=next(iter(shown)),
        chances=shown,
    )


def _first_word(text: str) -> str:
    match = _FIRST_WORD.match(text)
    return match[0] if match else ""
