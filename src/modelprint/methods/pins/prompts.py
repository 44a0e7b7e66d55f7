"""Secret prompts, and the requests that carry them. Their first token is open to many choices."""

import random
from typing import Any

from modelprint.core.transcript import Query, Role
from modelprint.media.words import ADJECTIVES, NOUNS
from modelprint.methods.pins.schema import Reference, Way
from modelprint.targets.sampling import SEEDS


def draw(way: Way, count: int, rng: random.Random) -> list[str]:
    drawn: dict[str, None] = {}
    while len(drawn) < count:
        first, second, third = rng.sample(NOUNS, 3)
        raw = f"The {rng.choice(ADJECTIVES)} {first} {second} of the"
        drawn[raw if way == "raw" else f"One line of verse on {first}, {second} and {third}."] = None
    return list(drawn)


def query(
    name: str, role: Role, way: Way, text: str, seed: int, item: int | None = None, **more: Any
) -> Query:
    """Each has a seed of its own, which gets it past a cache of whole requests."""
    settings = {"way": way, "seed": random.Random(f"{seed} {name}").randrange(SEEDS), **more}
    return Query(name=name, role=role, text=text, item=item, settings=settings)


def settings_for(shows: str, reference: Reference | None, reply_tokens: int) -> dict[str, Any]:
    """A pin that holds log-probabilities needs only the first token."""
    system = {"system": reference.system} if reference and reference.system else {}
    if shows != "greedy":
        return system
    return system | {
        "temperature": 0,
        "tokens": 1 if reference and reference.shows == "top-k" else reply_tokens,
    }
