"""From an application's answers to a result. A live check and a replay both end here."""

from collections.abc import Callable
from typing import cast

from modelprint.errors import ModelprintError
from modelprint.integrity.verdict import Audit, Budget, Decision
from modelprint.store import commitment
from modelprint.store.integrity import KINDS, IntegrityFingerprint, Kind, Output
from modelprint.store.observations import Answer, Query
from modelprint.store.record import ApplicationEvidence, Terms
from modelprint.store.results import IntegrityResult, IntegrityVerdict


def follow(
    fingerprint: IntegrityFingerprint, terms: Terms, ask: Callable[[list[Query]], dict[Query, Answer | None]]
) -> tuple[Audit, Decision]:
    """Run the test to its end. Queries count pairs from the start of the window."""
    labels = commitment.labels(fingerprint)
    kinds = [cast(Kind, labels[position]) for position in terms.window.positions]
    if terms.method != fingerprint.recipe.method:
        raise ModelprintError(
            f"these pairs are not calibrated for that rule; make them with `twins --method {terms.method}`"
        )
    answers: dict[Query, Answer | None] = {}
    while True:
        audit = Audit(fingerprint, kinds, answers)
        step = audit.step(terms.method, _budget(terms))
        if isinstance(step, Decision):
            return audit, step
        answers |= sorted(ask(step).items())


def used_positions(terms: Terms, evidence: ApplicationEvidence) -> list[int]:
    positions = terms.window.positions
    return [positions[pair] for pair in sorted({one.query.pair for one in evidence.submissions})]


def judge(disclosed: IntegrityFingerprint, terms: Terms, evidence: ApplicationEvidence) -> IntegrityResult:
    """`disclosed` is an excerpt that holds the pairs that were used."""
    recorded = {one.query: one.answer for one in evidence.submissions}

    def read(queries: list[Query]) -> dict[Query, Answer | None]:
        if not recorded.keys() >= set(queries):
            raise ModelprintError("it lacks an answer that the test asks for")
        return {query: recorded[query] for query in queries}

    audit, decision = follow(disclosed, terms, read)
    if len(audit.answers) != len(evidence.submissions):
        raise ModelprintError("it has answers that the test does not ask for")
    if not disclosed.excerpt or disclosed.excerpt.positions != used_positions(terms, evidence):
        raise ModelprintError("its pairs are not the next ones in the committed order")
    failures, budget = [one.failure for one in evidence.submissions if not one.answer], _budget(terms)
    unsettled = decision.verdict == "inconclusive" and failures
    return IntegrityResult(
        verdict=decision.verdict,
        reason=decision.reason + (f" The last failure: {failures[-1]}." if unsettled else ""),
        p_value=decision.p_value,
        queries=len(recorded),
        failures=len(failures),
        method=terms.method,
        alpha=budget.alpha,
        beta=budget.beta,
        encoder=disclosed.encoder.name,
        target=terms.target,
        digest=commitment.digest(disclosed),
        window=terms.window,
        output=audit.comparer.output,
        pairs={kind: audit.tally(kind) for kind in KINDS if audit.agreement(kind)},
        trials=audit.history(),
        caveats=_caveats(disclosed, decision.verdict, audit.comparer.output, budget) + terms.window.caveats,
    )


def _budget(terms: Terms) -> Budget:
    return Budget(terms.alpha, terms.beta or terms.alpha)


def _caveats(
    fingerprint: IntegrityFingerprint, verdict: IntegrityVerdict, output: Output, budget: Budget
) -> list[str]:
    if fingerprint.recipe.method == "paper":
        return [
            "The error rates are the paper's table's, not this encoder's. Its pairs also agree on a swapped "
            "encoder, and can disagree behind another input path."
        ]
    caveats = [
        "The error rates come from simulated heads on this encoder, and assume that the pairs are secret."
    ]
    if verdict == "intact":
        covered = "; ".join(fingerprint.covered[output])
        caveats.append(f"Misses are held to {budget.beta:.2g} for: {covered}. Smaller changes can pass.")
    if verdict == "tampered":
        harshest = (
            "8 kHz" if fingerprint.input.modality == "speech" else "JPEG 75, or shrinking to 5/8 of the size"
        )
        caveats.append(
            f"This assumes the stated preprocessing, and an input path no harsher than {harshest}."
        )
    return caveats
