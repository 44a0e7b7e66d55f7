"""Put probes to an endpoint, and read from its replies how likely each word is."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from modelprint.store.lineage import Probe
from modelprint.store.observations import Exchange, Observation, Setup
from modelprint.targets.dialects import Ask
from modelprint.targets.replies import Completion, completions

_FIRST_WORD = re.compile(r"\s*(\w+|\S)?")
_REFUSAL = re.compile(
    r"\W*(\w+ )?(sorry|cannot|can.t|error|blocked|denied|refused|rejected|forbidden|filtered|flagged)\b",
    re.IGNORECASE,
)
# Fixed, so that whoever makes a record cannot steer the suspect with it.
COVER = (
    "The following is a list of words that were chosen at random from a dictionary. There is no connection "
    "between them, and they are listed in no particular order.\n"
)


def prompt(probe: Probe, setup: Setup) -> str:
    return COVER * setup.covered + probe.prompt


def asks(question: str, probe: Probe, setup: Setup, samples: int) -> list[Ask]:
    sizes = [min(setup.choices, samples - done) for done in range(0, samples, setup.choices)]
    return [Ask(question, prompt(probe, setup), choices=size) for size in sizes]


def answers(exchanges: Iterable[Exchange]) -> list[Completion]:
    return [one for e in exchanges if e.reply and not e.failure for one in completions(e.reply)]


def continuation(sent: str, completion: Completion) -> str:
    """llama.cpp repeats a prefill before its new text."""
    return completion.text.removeprefix(sent)


def is_long(text: str) -> bool:
    """Too long to be one token."""
    return len(text.split()) > 2


def observe(probe: Probe, setup: Setup, exchanges: Iterable[Exchange]) -> Observation | None:
    """A word counts only as one whole token. Relatives share the base's tokenizer, in which it is one."""
    sent = prompt(probe, setup)
    # Where answers are one token long, a sentence is a filter's, not the model's.
    usable = [one for one in answers(exchanges) if setup.overruns or not is_long(continuation(sent, one))]
    if setup.top:
        weighted = [
            (text, math.exp(value))
            for one in usable[:1]
            for t in one.tokens[:1]
            for text, value in t.alternatives
        ]
    else:
        texts = [text for one in usable if not _refuses(text := continuation(sent, one), probe)]
        words = Counter(map(_first_word, texts))
        weighted = [(word, count / len(texts)) for word, count in words.most_common()]
    if not any(text for text, _ in weighted):  # an empty sample is an outcome, but nothing else is no answer
        return None

    def chance(word: str) -> float:
        spellings = {word, word.lstrip()} if setup.trims else {word}
        if setup.route == "message":  # some templates leave a space for the reply's first token
            spellings.add(f" {word}")
        return min(1.0, sum(weight for text, weight in weighted if text in spellings))

    return Observation(
        positive=chance(probe.positive), negative=chance(probe.negative), likeliest=weighted[0][0]
    )


def _refuses(text: str, probe: Probe) -> bool:
    """Counted as misses, a filter's short refusals would clear a relative."""
    return bool(_REFUSAL.match(text)) and _first_word(text).strip() != probe.positive.strip()


def _first_word(text: str) -> str:
    match = _FIRST_WORD.match(text)
    return match[0] if match else ""
