"""The one loop of a live check and a replay."""

from collections.abc import Callable, Sequence
from typing import Any

from modelprint.core.identity import with_identity
from modelprint.core.protocols import Check, Steps, T, Test
from modelprint.core.results import Result
from modelprint.core.transcript import Exchange, Query

Ask = Callable[[list[Query]], list[Exchange]]


def driven(steps: Steps[T], ask: Ask) -> T:
    try:
        queries = next(steps)
        while True:
            queries = steps.send(ask(queries))
    except StopIteration as stop:
        return stop.value


def decide(test: Test[Any, Any], check: Check[Any, Any], ask: Ask, preliminary: Sequence[Exchange]) -> Result:
    seen = list[Exchange]()

    def noted(queries: list[Query]) -> list[Exchange]:
        seen.extend(replies := ask(queries))
        return replies

    result = driven(test.run(check), noted)
    routes = {exchange.route for exchange in seen}  # the preflight also tries routes that were not used
    result = with_identity(result, [one for one in (*preliminary, *seen) if one.route in routes])
    changes = {
        "queries": sum(exchange.queries for exchange in (*preliminary, *seen)),
        "caveats": [*result.caveats, *_caveats(test, check, bool(seen))],
    }
    return result.model_copy(update=changes)


def used_positions(test: Test[Any, Any], check: Check[Any, Any], exchanges: Sequence[Exchange]) -> list[int]:
    """In the committed order, from the window's start."""
    positions = check.terms.window.positions
    if test.uses_every_item:
        return positions
    items = {exchange.query.item for exchange in exchanges}
    return [positions[item] for item in sorted(item for item in items if item is not None)]


def _caveats(test: Test[Any, Any], check: Check[Any, Any], has_asked: bool) -> list[str]:
    if not has_asked:
        return []
    committed = check.fingerprint.rule.name
    other_rule = (
        f"The fingerprint was made for the rule {committed}, so its digest does not cover all of {test.rule}."
    )
    return [other_rule] * (committed != test.rule) + check.terms.window.caveats
