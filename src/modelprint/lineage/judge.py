"""From evidence to a result. A live check and a replay both end here."""

import json
from collections import defaultdict
from collections.abc import Sequence

from modelprint.errors import ModelprintError
from modelprint.lineage import residual
from modelprint.lineage.verdict import Finding, Seen, choose_rule, decide
from modelprint.store import commitment
from modelprint.store.lineage import LineageFingerprint, Probe
from modelprint.store.observations import Exchange, Route
from modelprint.store.record import EndpointEvidence, LocalEvidence, Terms
from modelprint.store.results import LineageResult
from modelprint.targets import next_word


def judge(
    disclosed: LineageFingerprint, terms: Terms, evidence: LocalEvidence | EndpointEvidence
) -> LineageResult:
    """`disclosed` is an excerpt that holds the probes that were used, in order."""
    rule = choose_rule(disclosed, terms.method, terms.alpha, terms.z)
    if not disclosed.excerpt or disclosed.excerpt.positions != terms.window.positions[: disclosed.size]:
        raise ModelprintError("its probes are not the next ones in the committed order")
    notes, asked = [], 0
    route: Route = "message" if disclosed.prompt_mode == "chat" else "raw"
    canaries: Seen
    probes: Seen
    if isinstance(evidence, LocalEvidence):
        canaries, probes = evidence.canaries, evidence.probes
        queries = (len(canaries) + len(probes)) * evidence.access.queries_per_probe
    else:
        if evidence.setup.route != "chat" and (evidence.setup.route == "message") != (route == "message"):
            raise ModelprintError("its probes went by a route that they were not made for")
        route = evidence.setup.route
        canaries = _observed("canary", disclosed.canaries, evidence) if route != "chat" else []
        probes = _observed("probe", disclosed.probes, evidence)
        queries = sum(exchange.queries for exchange in evidence.exchanges)
        notes = [*evidence.setup.notes, *_failures(evidence.exchanges)]

    def observe(wanted: range) -> Seen:
        nonlocal asked
        asked = wanted.stop
        if asked > min(len(probes), disclosed.size):
            raise ModelprintError("it stops before the test does")
        return probes[wanted.start : asked]

    finding: Finding
    if isinstance(evidence, EndpointEvidence) and evidence.setup.route == "chat":
        finding = residual.decide(disclosed, evidence, rule)
    elif len(canaries) != len(disclosed.canaries):
        raise ModelprintError("it does not answer every canary")
    else:
        finding = decide(
            disclosed, canaries, observe, planned=terms.window.count, access=evidence.access,
            method=terms.method, rule=rule,
        )  # fmt: skip
    if not asked == len(probes) == disclosed.size:
        raise ModelprintError("it goes on after the test has stopped")
    if terms.alpha != disclosed.rule.alpha:
        notes.append(
            f"The fingerprint commits to an error rate of {disclosed.rule.alpha:.2g}; this check set another."
        )
    return LineageResult(
        verdict=finding.verdict,
        reason=finding.reason,
        p_value=finding.p_value,
        queries=queries,
        method=terms.method,
        alpha=rule.alpha,
        access=evidence.access,
        route=route,
        base=disclosed.base.model.name,
        target=terms.target,
        digest=commitment.digest(disclosed),
        window=terms.window,
        scores=finding.scores,
        looks=finding.looks,
        probes=finding.probes,
        caveats=[*finding.caveats, *notes, *(terms.window.caveats if asked else [])],
    )


def _observed(label: str, probes: Sequence[Probe], evidence: EndpointEvidence) -> Seen:
    by_question = defaultdict(list)
    for exchange in evidence.exchanges:
        by_question[exchange.question].append(exchange)
    seen = []
    for index, probe in enumerate(probes):
        exchanges = by_question[f"{label} {index}"]
        sent = json.dumps(next_word.prompt(probe, evidence.setup))
        if not exchanges or any(sent not in json.dumps(e.request) for e in exchanges):
            raise ModelprintError(f"its requests for {label} {index} are not the fingerprint's")
        seen.append(next_word.observe(probe, evidence.setup, exchanges))
    return seen


def _failures(exchanges: Sequence[Exchange]) -> list[str]:
    """Without the server's own words, which may quote a probe."""
    tests = [exchange for exchange in exchanges if exchange.question != "preflight"]
    failed = [exchange.failure.split(" (")[0] for exchange in tests if exchange.failure]
    if not failed:
        return []
    return [f"{len(failed)} of {len(tests)} requests failed and were left out. The last: {failed[-1]}."]
