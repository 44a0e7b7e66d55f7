"""The record of one check: enough to recompute its verdict with no model and no network."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, JsonValue

from modelprint.core.protocols import Terms, Test
from modelprint.core.transcript import Exchange
from modelprint.store.schema import Document, Manifest, Schema, now, versions

RECORD_FORMAT = "modelprint-record"


class Record(Schema):
    format: Literal["modelprint-record"] = "modelprint-record"
    version: Literal[1, 2] = 2
    made_with: dict[str, str] = Field(default_factory=versions)
    started: datetime
    finished: datetime = Field(default_factory=now)
    rule: dict[str, JsonValue]  # its name and constants, as they were applied
    terms: Terms
    conditions: dict[str, JsonValue]  # in the test's own schema
    preliminary: list[Exchange]  # the preflight, and a resumed check's proof that its target is the same
    exchanges: list[Exchange]  # as they finished
    result: dict[str, JsonValue]  # as it was stated; a replay works out its own


def applied_rule(test: Test[Any, Any], fingerprint: Manifest) -> Document:
    """Today's rule, with the fingerprint's constants."""
    return fingerprint.rule.model_dump(mode="json") | {"name": test.rule}


def from_format_1(document: Document, test: Test[Any, Any], disclosed: Manifest) -> Record:
    conditions, exchanges = test.migrate_record(document, disclosed)
    shared = {name: document["terms"][name] for name in ("target", "window", "method", "alpha")}
    return Record(
        **{name: document[name] for name in ("version", "made_with", "started", "finished", "result")},
        rule={"name": disclosed.rule.name},
        terms=Terms(**shared, seed=0),
        conditions=conditions.model_dump(mode="json"),
        preliminary=[one for one in exchanges if one.query.role == "preflight"],
        exchanges=[one for one in exchanges if one.query.role != "preflight"],
    )
