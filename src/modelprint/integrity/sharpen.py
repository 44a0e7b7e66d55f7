"""Fit a fingerprint to a deployment that is known to be good."""

from modelprint.errors import ModelprintError
from modelprint.integrity.check import ApplicationLike, connect, submit
from modelprint.integrity.verdict import Audit
from modelprint.progress import Reporter
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.observations import Query
from modelprint.targets.request import RequestFormat

PRIOR_PAIRS = 10  # how many observed pairs the simulated rate is worth
LEAST_AGREEMENT = 0.6


def sharpen(
    fingerprint: IntegrityFingerprint, target: ApplicationLike, form: RequestFormat, reporter: Reporter
) -> IntegrityFingerprint:
    """Drop the pairs that disagree there, and update the sensitive pairs' slip rate with what was seen."""
    if fingerprint.recipe.method == "paper" or fingerprint.sharpened_on or fingerprint.excerpt:
        raise ModelprintError(
            "only a whole default fingerprint can be sharpened, and only once; start from the original"
        )
    answers = {}
    with (
        connect(fingerprint, target, form) as (name, application),
        reporter.stage("Asking the application", 2 * fingerprint.size) as advance,
    ):
        for query in (Query(pair, side) for pair in range(fingerprint.size) for side in (0, 1)):
            submission = submit(fingerprint, application, query)
            if submission.failure:
                raise ModelprintError(
                    f"a request to {name} failed ({submission.failure}); every pair needs an answer"
                )
            answers[query] = submission.answer
            advance(1)
    audit = Audit(fingerprint, [pair.kind for pair in fingerprint.pairs], answers)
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
