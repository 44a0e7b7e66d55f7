"""Find out whether an endpoint that shows only text really draws a new sample for each request."""

import secrets
from collections import Counter

from modelprint.targets import next_word
from modelprint.targets.dialects import DIALECTS, Setup
from modelprint.targets.endpoint import Endpoint
from modelprint.targets.negotiation import negotiate
from modelprint.targets.observations import Access

# Several, as a model may be sure of what follows any one of them.
OPEN_PROMPTS = (
    "A list of random names: Anna, Omar,",
    "Here is a random English word: the",
    "Unrelated nouns, in no order: ladder, opinion, moss,",
)
SLOTS = 4  # llama.cpp's default limit on `n`
REPEATS = 4
SEEDS = 1 << 30  # every server's seed holds this


def measure(endpoint: Endpoint, setup: Setup, samples: int) -> tuple[Setup, Access]:
    repeated = {}  # each prompt's one reply
    for prompt in OPEN_PROMPTS:
        setup, replies = _draw(endpoint, setup, prompt)
        if len(set(replies)) > 1:
            return setup, Access(kind="samples", samples=samples)
        if len(replies) >= REPEATS // 2:
            repeated[prompt] = replies[0][0]
    setup = setup.changed(choices=1)
    if len(repeated) < len(OPEN_PROMPTS):  # failed requests show nothing
        return setup, Access(kind="samples", samples=samples)
    setup = setup.changed(never_varies=True)
    for prompt, sampled in repeated.items():
        if any(one.text != sampled for one in next_word.answers([endpoint.try_out(setup, prompt)])):
            setup = setup.changed(is_greedy=True)  # it heeds the temperature, unless it varies after all
    if _seems_greedy(endpoint, setup):
        return setup, Access(kind="greedy")
    return setup.changed(is_greedy=False), Access(kind="samples", samples=1)


def _draw(endpoint: Endpoint, setup: Setup, prompt: str) -> tuple[Setup, list[tuple[str, ...]]]:
    """Whole replies to one prompt, until two differ. A fixed seed or a cache repeats them."""

    def texts(choices: int) -> tuple[str, ...]:
        exchange = endpoint.try_out(setup, prompt, choices=choices, seed=secrets.randbelow(SEEDS))
        return tuple(one.text for one in next_word.answers([exchange]))

    setup, first = negotiate(endpoint, setup, prompt, seed=secrets.randbelow(SEEDS))
    drawn = texts(SLOTS) if DIALECTS[setup.dialect].many and not setup.responses else ()
    if not (len(drawn) == SLOTS and len(set(drawn)) > 1):
        drawn = tuple(one.text for one in next_word.answers([first])[:1])
    setup, replies = setup.changed(choices=max(1, len(drawn))), [drawn] * bool(drawn)
    for _ in range(REPEATS):
        if len(set(replies)) < 2 and (again := texts(setup.choices)):
            replies.append(again)
    return setup, replies


def _seems_greedy(endpoint: Endpoint, setup: Setup) -> bool:
    """The likeliest word outlasts a change to the prompt that means nothing. One stored sample does not."""
    steady = 0
    for prompt in OPEN_PROMPTS:
        exchanges = [endpoint.try_out(setup, f"Note {4821 + number}.\n{prompt}") for number in range(REPEATS)]
        words = Counter(next(iter(next_word.chances(setup, [one])), None) for one in exchanges)
        steady += max((count for word, count in words.items() if word), default=0) >= REPEATS - 1
    return 2 * steady > len(OPEN_PROMPTS)
