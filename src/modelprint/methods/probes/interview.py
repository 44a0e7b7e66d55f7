"""Turn prompts into queries, and exchanges into observations, for a local model or an endpoint."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from modelprint.core.protocols import Check, Steps
from modelprint.core.transcript import Exchange, Query, Role
from modelprint.methods.probes.results import Conditions
from modelprint.methods.probes.schema import LineageFingerprint
from modelprint.targets import next_word
from modelprint.targets.observations import Observation, Probe
from modelprint.targets.sampling import SEEDS

ProbeCheck = Check[LineageFingerprint, Conditions]


@dataclass
class Question:
    """One prompt, which may take several requests."""

    name: str
    role: Role
    probe: Probe
    item: int | None  # the probe that it discloses
    samples: int = 1
    draw: int | None = None  # numbers a local model's samples
    exchanges: list[Exchange] = field(default_factory=list)


class Interview:
    def __init__(self, check: ProbeCheck) -> None:
        self.setup, self.seed = check.conditions.setup, check.terms.seed
        self.exchanges: list[Exchange] = []

    def ask(self, questions: Sequence[Question]) -> Steps[None]:
        """In one round."""
        groups = [self._queries(question) for question in questions]
        if not any(groups):
            return
        exchanges = yield [query for group in groups for query in group]
        self.exchanges += exchanges
        remaining = iter(exchanges)
        for question, group in zip(questions, groups, strict=True):
            question.exchanges = [next(remaining) for _ in group]

    def observe(self, question: Question, requests: int | None = None) -> Observation | None:
        """From the first so many requests, or from all."""
        if self.setup:
            return next_word.observe(question.probe, self.setup, question.exchanges[:requests])
        (exchange,) = question.exchanges
        return None if exchange.failure else Observation.model_validate(exchange.reply)

    def _queries(self, question: Question) -> list[Query]:
        probe, setup = question.probe, self.setup
        shared: dict[str, Any] = {"role": question.role, "item": question.item}
        if not setup:
            words = probe.model_dump(include={"positive", "negative"})
            seed = f"{self.seed} {question.name if question.draw is None else question.draw}"
            return [
                Query(
                    **shared, name=question.name, text=probe.prompt, settings={"words": words, "seed": seed}
                )
            ]
        shared["text"] = next_word.prompt(probe, setup)
        if not setup.is_sampled:
            return [Query(**shared, name=question.name)]
        rng = random.Random(f"{self.seed} {question.name}")
        sizes = [
            min(setup.choices, question.samples - done) for done in range(0, question.samples, setup.choices)
        ]
        return [
            Query(
                **shared,
                name=request_name(question.name, number),
                settings={"choices": size, "seed": int(rng.random() * SEEDS)},
            )
            for number, size in enumerate(sizes)
        ]


def request_name(question: str, number: int) -> str:
    return f"{question}, request {number}" if number else question
