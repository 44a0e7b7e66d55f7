"""Put a pin's prompts to a target, and the controls that show whether its answers can be trusted."""

import random
from dataclasses import replace
from typing import Any

from modelprint.core.protocols import Check, Steps
from modelprint.core.results import ControlOutcome
from modelprint.core.transcript import Query, Role
from modelprint.methods.pins import prompts
from modelprint.methods.pins.answers import Answer, answer_of
from modelprint.methods.pins.samples import is_sampling
from modelprint.methods.pins.schema import Conditions, Pin, Prompt, Shows, Way
from modelprint.methods.pins.tally import Tally
from modelprint.methods.pins.yardstick import (
    Reading,
    Yardstick,
)
from modelprint.stats.bets import Bets
from modelprint.store import commitment
from modelprint.targets import next_word

PinCheck = Check[Pin, Conditions]

SHUFFLED = 40  # places that a near tie may move by, in the order of a check with text
CACHE_TRIES, MOST_LONGER, SURE_OF_A_CACHE = 2, 6, 10  # prompts, further tokens, and evidence


class Interview:
    def __init__(self, check: PinCheck) -> None:
        self.check, self.pin, self.rule = check, check.fingerprint, check.fingerprint.rule
        self.asked, self.failures, self.controls = 0, list[str](), list[ControlOutcome]()

    def new_tally(self, way: Way, shows: Shows) -> Tally:
        labels, rng = commitment.labels(self.pin), random.Random(self.check.terms.seed)
        items = [item for item, place in enumerate(self.check.terms.window.positions) if labels[place] == way]
        reference = self.pin.references[way]
        spread = SHUFFLED if (reference.shows, shows) == ("top-k", "greedy") else 100 * len(items)
        order = sorted(items, key=lambda item: item + rng.uniform(0, spread))
        return Tally(way, shows, Yardstick(reference, self.rule), order)

    def prompt(self, item: int) -> Prompt:
        self.check.holds(item)
        return self.pin.prompts[self.check.index_of[item]]

    def query(self, tally: Tally, item: int | None, name: str, role: Role = "secret", **more: Any) -> Query:
        reference = tally.yardstick.reference
        text = reference.greeting.text if item is None else self.prompt(item).text
        settings = prompts.settings_for(tally.shows, reference, self.rule.reply_tokens) | more
        return prompts.query(name, role, tally.way, text, self.check.terms.seed, item, **settings)

    def answers_to(self, queries: list[Query]) -> Steps[list[Answer | None]]:
        exchanges = yield queries
        self.asked += len(queries)
        self.failures += [one.failure for one in exchanges if one.failure]
        return list(map(answer_of, exchanges))

    def ask(self, tally: Tally, count: int) -> Steps[None]:
        items, tally.unused = tally.unused[:count], tally.unused[count:]
        given = yield from self.answers_to(
            [self.query(tally, item, f"{tally.shows} {item}") for item in items]
        )
        for item, answer in zip(items, given, strict=True):
            if reading := self.read(tally, item, answer):
                tally.add(item, reading)
            elif answer and tally.shows == "top-k":
                self.failures.append("the reply has no log-probabilities")

    def read(self, tally: Tally, item: int, answer: Answer | None) -> Reading | None:
        shown = answer and replace(answer, top=answer.top * (tally.shows == "top-k"))
        return tally.yardstick.read(self.prompt(item), shown, tally.shows)

    def is_failing(self) -> bool:
        return len(self.failures) >= max(self.rule.least_failures, self.rule.failure_share * self.asked)

    def is_sampling(self, tally: Tally) -> Steps[bool]:
        def greeting(number: int) -> Query:
            return self.query(tally, None, f"greeting {number}", "repeat")

        samples = yield from is_sampling(greeting, self.rule.opening)
        about = "prompt, asked again and again, showed that the target heeds temperature 0"
        self.controls += [ControlOutcome(kind="repeat", about=about, passed=1, total=1, holds=True)] * (
            not samples
        )
        return samples

    def is_cached(self, tally: Tally) -> Steps[bool | None]:
        """Ask again for more tokens. A cache either gives the short reply, or lets the true model through.

        None if neither request is answered.
        """
        rule = self.rule
        usual = prompts.settings_for(tally.shows, tally.yardstick.reference, rule.reply_tokens).get(
            "tokens", 1
        )
        # A reply that ended of itself, or that is long though one token was asked for, cannot grow.
        cut = {
            item
            for item, one in tally.readings.items()
            if one.answer.is_cut and (usual > 1 or not next_word.is_long(one.answer.text))
        }
        items = sorted(cut or tally.readings)[:CACHE_TRIES]
        longer = usual + 1 + self.check.terms.seed % MOST_LONGER
        queries = [self.query(tally, item, f"longer {item}", "negative", tokens=longer) for item in items]
        fresh, stale = Bets(), 0
        if not any(given := (yield from self.answers_to(queries))):
            return None
        for item, again in zip(items, given, strict=True):
            stale += bool(
                again and again.is_cut and item in cut and again.text == tally.readings[item].answer.text
            )
            if reading := self.read(tally, item, again):
                fresh.add(reading.trials)
        holds = stale < CACHE_TRIES and fresh.for_change() < SURE_OF_A_CACHE
        about = "prompts, asked again for more tokens, showed no cache"
        self.controls.append(
            ControlOutcome(
                kind="negative", about=about, passed=len(items) * holds, total=len(items), holds=holds
            )
        )
        return not holds
