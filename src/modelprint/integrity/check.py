"""Check one application against an integrity fingerprint."""

import hashlib
import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from modelprint.errors import ModelprintError
from modelprint.integrity.verdict import Audit, Budget, Decision, Query, Verdict
from modelprint.progress import Reporter
from modelprint.stats.binomial import plan
from modelprint.store.integrity import KINDS, IntegrityFingerprint, Kind, Output
from modelprint.store.schema import Method, Schema
from modelprint.targets.answers import Answer, Application, RequestFailedError
from modelprint.targets.application import from_function, from_url, import_function, public_name
from modelprint.targets.request import RequestFormat
from modelprint.targets.sheet import from_sheet

# A URL, "py:module:function", a filled answer sheet, or a function of a file's bytes.
ApplicationLike = str | os.PathLike[str] | Callable[[bytes], Any]

DEFAULT_ERROR_RATE = {"default": 0.01, "paper": 0.05}


class Tally(Schema):
    agreed: int
    answered: int


class IntegrityResult(Schema):
    kind: Literal["integrity"] = "integrity"
    verdict: Verdict
    reason: str
    p_value: float  # under the null "the intact encoder, behind any covered input path"
    queries: int
    failures: int
    method: Method
    alpha: float
    beta: float
    encoder: str
    target: str
    output: Output
    pairs: dict[Kind, Tally]
    caveats: list[str]


def file_name(fingerprint: IntegrityFingerprint, query: Query) -> str:
    """Reveals neither the pair nor its kind. The letter keeps spreadsheets from reading a number."""
    digest = hashlib.sha256(f"{fingerprint.seed} {tuple(query)}".encode()).hexdigest()
    return f"f{digest[:10]}{fingerprint.input.suffix}"


def all_files(fingerprint: IntegrityFingerprint) -> dict[str, bytes]:
    """Everything that a check might send, in the order of the neutral names."""
    repeated = fingerprint.recipe.method == "default"
    files = {
        file_name(fingerprint, Query(index, side, repeat)): pair.files[side]
        for index, pair in enumerate(fingerprint.pairs)
        for side in (0, 1)
        for repeat in ((False, True) if repeated and pair.kind == "sensitive" else (False,))
    }
    return dict(sorted(files.items()))


@contextmanager
def connect(
    fingerprint: IntegrityFingerprint, target: ApplicationLike, form: RequestFormat
) -> Iterator[tuple[str, Application]]:
    """The target's name, and a way to ask it."""
    if callable(target):
        yield getattr(target, "__name__", type(target).__name__), from_function(target, form.select)
        return
    if not isinstance(target, str | os.PathLike):
        raise ModelprintError("an integrity fingerprint is checked against an application, not a model")
    name = os.fspath(target)
    if name.lower().startswith(("http://", "https://")):
        with from_url(name, form) as application:
            yield public_name(name), application
    elif name.startswith("py:"):
        yield name, from_function(import_function(name), form.select)
    elif name.lower().endswith((".csv", ".tsv", ".txt")):
        yield name, from_sheet(Path(name), set(all_files(fingerprint)))
    else:
        raise ModelprintError(
            f"{name} is not an application; give a URL, py:module:function or a filled answers.csv"
        )


class Session:
    """The answers of one application, with the cause of its last failure."""

    def __init__(self, fingerprint: IntegrityFingerprint, application: Application) -> None:
        self.fingerprint, self.application = fingerprint, application
        self.answers: dict[Query, Answer | None] = {}
        self.last_failure: str | None = None

    def ask(self, query: Query) -> None:
        content = self.fingerprint.pairs[query.pair].files[query.side]
        try:
            self.answers[query] = self.application(file_name(self.fingerprint, query), content)
        except RequestFailedError as error:
            self.answers[query], self.last_failure = None, str(error)


def check(
    fingerprint: IntegrityFingerprint,
    target: ApplicationLike,
    *,
    form: RequestFormat,
    method: Method | None,
    alpha: float | None,
    beta: float | None,
    seed: int | None,
    reporter: Reporter,
) -> IntegrityResult:
    method = method or fingerprint.recipe.method
    if method != fingerprint.recipe.method:
        raise ModelprintError(
            f"these pairs are not calibrated for that rule; make them with `twins --method {method}`"
        )
    budget = Budget(*(DEFAULT_ERROR_RATE[method] if rate is None else rate for rate in (alpha, beta)))
    if not (0 < budget.alpha < 0.5 and 0 < budget.beta < 0.5):
        raise ModelprintError("alpha and beta must lie between 0 and 0.5")
    if method == "paper":
        rates = fingerprint.rates["labels"]["sensitive"]
        if (needed := plan(1 - rates.slip, rates.leak, budget.alpha, budget.beta).n) > len(fingerprint.pairs):
            raise ModelprintError(
                f"the paper's rule needs {needed} pairs at these error rates; raise `twins --pairs`"
            )

    rng = random.Random(seed)
    order = rng.sample(range(len(fingerprint.pairs)), len(fingerprint.pairs))
    with (
        connect(fingerprint, target, form) as (name, application),
        reporter.stage("Asking the application", 2 * len(order)) as advance,
    ):
        session = Session(fingerprint, application)
        while True:
            audit = Audit(fingerprint, order, session.answers)
            step = audit.step(method, budget)
            if isinstance(step, Decision):
                break
            for query in rng.sample(step, len(step)):
                session.ask(query)
                advance(1)

    unsettled = step.verdict == "inconclusive" and session.last_failure
    agreement = {kind: audit.agreement(kind).values() for kind in KINDS}
    return IntegrityResult(
        verdict=step.verdict,
        reason=step.reason + (f" The last failure: {session.last_failure}." if unsettled else ""),
        p_value=step.p_value,
        queries=len(session.answers),
        failures=sum(answer is None for answer in session.answers.values()),
        method=method,
        alpha=budget.alpha,
        beta=budget.beta,
        encoder=fingerprint.encoder.name,
        target=name,
        output=audit.comparer.output,
        pairs={kind: Tally(agreed=sum(seen), answered=len(seen)) for kind, seen in agreement.items() if seen},
        caveats=_caveats(fingerprint, step.verdict, audit.comparer.output, budget),
    )


def _caveats(
    fingerprint: IntegrityFingerprint, verdict: Verdict, output: Output, budget: Budget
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
