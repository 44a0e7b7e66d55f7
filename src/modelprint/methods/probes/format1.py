"""Read the evidence in a lineage record of format 1."""

from collections import Counter
from typing import Any

from modelprint.core.identity import said_of_itself
from modelprint.core.transcript import Exchange, Query
from modelprint.methods.probes.interview import request_name
from modelprint.methods.probes.results import Conditions
from modelprint.methods.probes.schema import LineageFingerprint
from modelprint.store.schema import Document
from modelprint.targets.client import decoded
from modelprint.targets.dialects import DIALECTS, Setup


def migrate(record: Document, disclosed: LineageFingerprint) -> tuple[Conditions, list[Exchange]]:
    evidence = record["evidence"]
    conditions = Conditions(
        access=evidence["access"], z=record["terms"]["z"], model=evidence.get("model"), has_controls=False,
        setup=_setup(evidence) if "setup" in evidence else None, retired=evidence.get("panel"),
    )  # fmt: skip
    if conditions.setup:
        counts: Counter[str] = Counter()
        return conditions, [_exchange(one, counts) for one in evidence["exchanges"]]
    asked = {"canary": disclosed.sanity_prompts, "probe": disclosed.probes}
    observed = {"canary": evidence["canaries"], "probe": evidence["probes"]}
    return conditions, [
        Exchange(
            query=_query(f"{label} {index}", 0, probe.prompt),
            reply=seen,
            failure=None if seen else "no answer",
            queries=conditions.access.queries_per_probe,
            at=record["finished"],
        )
        for label in asked
        for index, (probe, seen) in enumerate(zip(asked[label], observed[label], strict=True))
    ]


def _setup(evidence: Document) -> Setup:
    old, never_varies = evidence["setup"], evidence["access"]["kind"] == "greedy"
    kept = {name: value for name, value in old.items() if name not in ("covered", "reasons")}
    switch = DIALECTS[old["dialect"]].thinking_switch if old.get("reasons") else None
    return Setup(
        **kept, prefixed=old.get("covered", False), thinking_switch=switch, never_varies=never_varies
    )


def _exchange(old: Document, counts: Counter[str]) -> Exchange:
    request, question = old["request"], old["question"]
    text = request["prompt"] if "prompt" in request else request["messages"][-1]["content"]
    counts[question] += 1
    return Exchange(
        **{name: old[name] for name in ("request", "reply", "failure", "status", "queries", "at")},
        query=_query(question, counts[question] - 1, text),
        route=old["path"],
        served=said_of_itself(decoded(old["reply"] or "")),
    )


def _query(question: str, number: int, text: str) -> Query:
    """The lists that the residual test asked for disclose no probe, and no rule reads them now."""
    label, _, index = question.partition(" ")
    fields: dict[str, Any] = {"name": request_name(question, number), "role": "preflight"}
    if label == "probe":
        fields |= {"role": "secret", "item": int(index)}
    elif label == "canary":
        fields = {"name": request_name(f"sanity {index}", number), "role": "positive"}
    return Query(**fields, text=text)
