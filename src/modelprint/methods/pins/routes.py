"""Find how an endpoint takes a pin's prompts, and send each by its own route."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from modelprint.core.transcript import Exchange, Query
from modelprint.methods.pins.answers import Answer, answer_of
from modelprint.methods.pins.schema import Way
from modelprint.targets import next_word
from modelprint.targets.dialects import DIALECTS, THINKING_SWITCHES, Setup
from modelprint.targets.endpoint import Endpoint
from modelprint.targets.negotiation import families, named_api, negotiate

LONGEST_LIST = 20
SECOND_TRY = "The quick brown fox jumps over the"


@dataclass
class Routed:
    """An endpoint as a target. A query's settings name its way."""

    endpoint: Endpoint
    setups: dict[Way, Setup] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name, self.host, self.preflight = self.endpoint.name, self.endpoint.host, self.endpoint.preflight

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        for way, own in groupby(queries, lambda query: query.settings["way"]):
            self.endpoint.setup = self.setups["raw" if way == "raw" else "message"]
            yield from self.endpoint.ask(list(own))


def ways_of(endpoint: Endpoint) -> list[Way]:
    """Those that the user and the dialect allow."""
    api = named_api(endpoint)
    has_raw = (
        DIALECTS[endpoint.server.dialect].raw and api != "chat" and endpoint.server.ending != "/responses"
    )
    ways: dict[Way, bool] = {"message": api != "completions", "raw": has_raw}
    return [way for way, is_allowed in ways.items() if is_allowed]


def by_way(setup: Setup, way: Way, *, lists: bool) -> Setup:
    dialect = DIALECTS[setup.dialect]
    most = min(LONGEST_LIST, dialect.raw_top if way == "raw" else dialect.top)
    return setup.changed(route=way, top=most * lists)


def open_way(
    endpoint: Endpoint, start: Setup, prompt: str, settings: dict[str, Any]
) -> tuple[Setup, Answer] | None:
    """The first request that gets an answer. Its `top` says whether log-probabilities come with it."""
    for responses in families(endpoint) if start.route == "message" else [False]:
        switches = dict.fromkeys([None, DIALECTS[start.dialect].thinking_switch, *THINKING_SWITCHES])
        for switch in switches:
            trial = start.changed(responses=responses, thinking_switch=switch)
            setup, exchange = negotiate(endpoint, trial, prompt, **settings)
            if exchange.failure and not switch:
                break
            if (answer := answer_of(exchange)) and not (answer.top or answer.text.strip()):
                answer = answer_of(
                    endpoint.try_out(setup, SECOND_TRY, **settings)
                )  # it may have just stopped
            if answer and (answer.top or answer.text.strip()):
                overruns = next_word.is_long(answer.text) and settings.get("tokens", 1) == 1
                return setup.changed(top=setup.top * bool(answer.top), overruns=overruns), answer
            if start.route == "raw":
                break
    return None
