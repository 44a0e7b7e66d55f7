"""Fit a fingerprint to a deployment that is known to be good."""

from modelprint.errors import ModelprintError
from modelprint.integrity.check import ApplicationLike, Session, connect
from modelprint.integrity.verdict import Audit, Query
from modelprint.progress import Reporter
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.targets.request import RequestFormat

PRIOR_PAIRS = 10  # how many observed pairs the simulated rate is worth
LEAST_AGREEMENT = 0.6


def sharpen(
    fingerprint: IntegrityFingerprint, target: ApplicationLike, form: RequestFormat, reporter: Reporter
) -> IntegrityFingerprint:
    """Drop the pairs that disagree there, and update the sensitive pairs' slip rate with what was seen."""
    if fingerprint.recipe.method == "paper" or fingerprint.sharpened_on:
        raise ModelprintError(
            "only a default fingerprint can be sharpened, and only once; start from the original"
        )
    order = range(len(fingerprint.pairs))
    with (
        connect(fingerprint, target, form) as (name, application),
        reporter.stage("Asking the application", len(order)) as advance,
    ):
        session = Session(fingerprint, application)
        for pair in order:
            for side in (0, 1):
                session.ask(Query(pair, side))
            advance(1)
    if session.last_failure:
        raise ModelprintError(
            f"a request to {name} failed ({session.last_failure}); every pair needs an answer"
        )
    audit = Audit(fingerprint, order, session.answers)
    sensitive = audit.agreement("sensitive")
    agreed = sum(sensitive.values())
    if audit.is_constant() or agreed < LEAST_AGREEMENT * len(sensitive):
        raise ModelprintError(
            f"{name} does not look like the intact encoder: it is constant, or only {agreed} of "
            f"{len(sensitive)} sensitive pairs agree; check its weights and its input path"
        )
    output, old = audit.comparer.output, audit.rates["sensitive"]
    slip = (PRIOR_PAIRS * old.slip + len(sensitive) - agreed) / (PRIOR_PAIRS + len(sensitive))
    rates = fingerprint.rates | {output: audit.rates | {"sensitive": old.model_copy(update={"slip": slip})}}
    agrees = {pair: agrees for kind in audit.rates for pair, agrees in audit.agreement(kind).items()}
    pairs = [pair for index, pair in enumerate(fingerprint.pairs) if agrees[index]]
    return fingerprint.model_copy(update={"pairs": pairs, "rates": rates, "sharpened_on": name})
