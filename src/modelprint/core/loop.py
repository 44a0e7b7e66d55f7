"""The one loop of a live check and a replay."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from modelprint.core.identity import with_identity
from modelprint.core.protocols import Check, Steps, T, Test
from modelprint.core.results import INCONCLUSIVE, Result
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

    result = (
        _exhaustively(test, check, noted) if check.terms.is_exhaustive else driven(test.run(check), noted)
    )
    routes = {exchange.route for exchange in seen}  # the preflight also tries routes that were not used
    result = with_identity(result, [one for one in (*preliminary, *seen) if one.route in routes])
    changes = {
        "queries": sum(exchange.queries for exchange in (*preliminary, *seen)),
        "caveats": [*result.caveats, *_caveats(test, check, bool(seen))],
    }
    return result.model_copy(update=changes)


def _exhaustively(test: Test[Any, Any], check: Check[Any, Any], ask: Ask) -> Result:
    """The evidence is gathered at the committed error rate, so the caller's cannot change the p-value."""
    alpha, committed = check.terms.alpha, check.fingerprint.rule.alpha
    result = driven(test.run(replace(check, terms=check.terms.model_copy(update={"alpha": committed}))), ask)
    changes: dict[str, Any] = {"alpha": alpha}
    if result.verdict == test.accusation and result.method == "default" and result.p_value > alpha:
        reason = (
            f"All the evidence points to {result.verdict}, but not enough for an error rate of {alpha:.2g}."
        )
        changes |= {"verdict": INCONCLUSIVE, "reason": reason}
    elif alpha > committed:
        note = (
            f"An exhaustive check keeps to the error rate that the fingerprint commits to, {committed:.2g}."
        )
        changes["caveats"] = [*result.caveats, note]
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
