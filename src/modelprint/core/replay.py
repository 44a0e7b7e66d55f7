"""Recompute a verdict from its record, by the loop that the live check ran."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from modelprint.core import registry
from modelprint.core.loop import decide, used_positions
from modelprint.core.protocols import Check
from modelprint.core.record import Record, applied_rule
from modelprint.core.results import Recorded, Result
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError
from modelprint.store import commitment
from modelprint.store.schema import Manifest

_FACTS = ("kind", "digest", "target", "queries", "method", "alpha")  # which no rule has a say in


class _Transcript:
    """A record, as a target."""

    host = None

    def __init__(self, record: Record, *, may_lack: bool) -> None:
        self.name, self.preflight, self.may_lack = record.terms.target, record.preliminary, may_lack
        self.unasked = {exchange.query.name: exchange for exchange in record.exchanges}
        if len(self.unasked) != len(record.exchanges):
            raise ModelprintError("it has two answers to one query")

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        for query in queries:
            found = self.unasked.pop(query.name, None)
            if found is None and not self.may_lack:
                raise ModelprintError("it lacks an answer that the test asks for")
            if found and (found.query.text, found.query.item) != (query.text, query.item):
                raise ModelprintError(f"its request for {query.name} is not the fingerprint's")
            yield found or Exchange(query=query, failure="not in the record", queries=0)


def replay(record: Record, disclosed: Manifest) -> tuple[Check[Any, Any], Result]:
    """Raises an error if the record contradicts itself. One that another rule made is only read anew."""
    test = registry.test_for(disclosed.kind)
    is_old = record.rule != applied_rule(test, disclosed)
    check = Check(disclosed, record.terms, test.conditions_type.model_validate(record.conditions), is_old)
    if not disclosed.excerpt or record.terms.window.total != len(commitment.labels(disclosed)):
        raise ModelprintError("its window is not one of the fingerprint's")
    if disclosed.excerpt.positions != used_positions(test, check, record.exchanges):
        raise ModelprintError("its probes or pairs are not the next ones in the committed order")
    transcript = _Transcript(record, may_lack=is_old)
    result = decide(test, check, lambda queries: list(transcript.ask(queries)), transcript.preflight)
    if transcript.unasked and not is_old:
        raise ModelprintError("it has answers that the test does not ask for")
    unused = sum(exchange.queries for exchange in transcript.unasked.values())
    result = result.model_copy(update={"queries": result.queries + unused})

    stated = Recorded.model_validate(
        {name: record.result[name] for name in ("verdict", "reason", "p_value")}
        | {"rule": record.rule["name"]}
    )
    wrong = [name for name in _FACTS if record.result[name] != getattr(result, name)]
    # Wording may change between releases, and the last digits between machines.
    reread = ["verdict"] * (stated.verdict != result.verdict)
    reread += ["p-value"] * (not math.isclose(stated.p_value, result.p_value, rel_tol=1e-6))
    if contradicted := wrong + reread * (not is_old):
        raise ModelprintError(f"its stated {contradicted[0]} does not follow from its contents")
    return check, result.model_copy(update={"recorded": stated}) if reread else result
