"""Prompts that any working model completes. They tell an independent model from a broken suspect."""

from collections.abc import Sequence

import numpy as np

from modelprint.targets.observations import Probe, PromptMode, Response

KEPT = 8

_PHRASES = """
    She has lived in the United States
    The train runs from Boston to New York
    one, two, three, four, five, six
    Once upon a time
    On the other hand
    He crossed the Atlantic Ocean
    They fought in the Second World War
    The shop sells bread as well as
    We should leave as soon as possible
    The children ran back and forth
    The tourists flew to Los Angeles
    The price depends on
    For the first time
    The boy swung it from side to side
    The book is divided into
    It does not matter whether or not
"""

_TERMS = "water music money paper time energy history science language justice culture art light health"

BANKS: dict[PromptMode, list[Probe]] = {
    "raw": [
        Probe(prompt=prompt, positive=f" {word}", negative=" marble")
        for prompt, word in (line.strip().rsplit(" ", 1) for line in _PHRASES.strip().splitlines())
    ],
    # These also show that a reply starts with the answer, and not with a greeting.
    "chat": [
        Probe(prompt=f"Define {term} in one sentence.", positive=term.capitalize(), negative="Marble")
        for term in _TERMS.split()
    ],
}


def choose(base: Sequence[Response], controls: Sequence[Sequence[Response]], mode: PromptMode) -> list[int]:
    """Indices of the prompts that both the base and a typical control answer best. Few controls can chat."""
    typical = np.median([[response.positive for response in control] for control in controls], axis=0)
    ease = np.minimum(typical if mode == "raw" else 0, [response.positive for response in base])
    return sorted(np.argsort(-ease, kind="stable")[:KEPT].tolist())
