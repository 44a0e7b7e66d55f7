"""What a suspect lets us see of its next word, and what we saw."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from pydantic import Field
from scipy import special

from modelprint.store.lineage import Response
from modelprint.store.schema import Schema

AccessKind = Literal["full", "top-k", "samples"]


class Access(Schema):
    kind: AccessKind = "full"
    top_k: int = Field(default=20, ge=1)
    samples: int = Field(default=100, ge=1, le=100_000)  # T, for each probe

    @property
    def queries_per_probe(self) -> int:
        return self.samples if self.kind == "samples" else 1

    def __str__(self) -> str:
        return {
            "full": "the full distribution",
            "top-k": f"the top {self.top_k} log-probabilities",
            "samples": f"{self.samples} samples of each probe",
        }[self.kind]


class Observation(Schema):
    """The probability of each word as the access shows it: zero where it did not appear."""

    positive: float = Field(ge=0, le=1)
    negative: float = Field(ge=0, le=1)
    likeliest: str | None = None  # the suspect's own favourite token


def restrict(responses: Sequence[Response], access: Access, rng: random.Random) -> list[Observation]:
    """Hide what `access` would not show. Suspects and stored controls both pass through here."""
    observations = []
    for response in responses:
        positive, negative = math.exp(response.positive), math.exp(response.negative)
        if access.kind == "top-k":
            positive *= response.positive_rank <= access.top_k
            negative *= response.negative_rank <= access.top_k
        elif access.kind == "samples":
            hits = _binomial(access.samples, positive, rng)
            others = _binomial(access.samples - hits, negative / max(1 - positive, negative, 1e-300), rng)
            positive, negative = hits / access.samples, others / access.samples
        observations.append(Observation(positive=positive, negative=negative))
    return observations


def _binomial(trials: int, chance: float, rng: random.Random) -> int:
    """By inversion: `random()` is the one stream that stays the same across releases."""
    draw, low, high = rng.random(), 0, trials
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if special.bdtr(middle, trials, chance) > draw else (middle + 1, high)
    return low
