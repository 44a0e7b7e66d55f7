"""Fit a fingerprint to a deployment that is known to be good."""

import secrets
from pathlib import Path

from modelprint.core.budget import Budget
from modelprint.core.conversation import Conversation
from modelprint.core.settings import Settings
from modelprint.errors import ModelprintError
from modelprint.methods.twins.connection import connect
from modelprint.methods.twins.controls import Controls
from modelprint.methods.twins.evidence import Evidence
from modelprint.methods.twins.schema import RULE, IntegrityFingerprint
from modelprint.methods.twins.uploads import Upload
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.ledger import Ledger
from modelprint.targets.observations import Answer

PRIOR_PAIRS = 10  # how many observed pairs the simulated rate is worth
LEAST_AGREEMENT = 0.6
COPIES = 10


def sharpen(
    fingerprint: IntegrityFingerprint,
    path: Path | None,
    location: object,
    settings: Settings,
    reporter: Reporter,
) -> IntegrityFingerprint:
    """Drop the loose pairs that disagree there, and update the sensitive pairs' rate with what was seen."""
    if fingerprint.method == "paper" or fingerprint.sharpened_on or fingerprint.excerpt:
        raise ModelprintError(
            "only a whole default fingerprint can be sharpened, and only once; start from the original"
        )
    loose = [index for index, pair in enumerate(fingerprint.pairs) if pair.is_loose]
    if not loose:
        raise ModelprintError("exact pairs need no sharpening, and this fingerprint has no others")
    kinds, answers, seed = (
        [pair.kind for pair in fingerprint.pairs],
        dict[Upload, Answer](),
        secrets.randbits(63),
    )
    with (
        connect(fingerprint, location, settings, Budget(settings.request.max_queries), reporter) as (
            target,
            _,
        ),
        reporter.stage("Asking the application", 2 * len(loose) + COPIES) as advance,
    ):
        ledger = Ledger(fingerprint, path, reporter)
        conversation = Conversation(target, commitment.window(fingerprint), seed, ledger, advance=advance)

        def ask(uploads: list[Upload]) -> Controls:
            queries = [one.query(fingerprint.pairs[one.pair], fingerprint.input.suffix) for one in uploads]
            for upload, exchange in zip(uploads, conversation.ask(queries), strict=True):
                if exchange.failure:
                    raise ModelprintError(
                        f"a request to {target.name} failed ({exchange.failure}); every pair needs an answer"
                    )
                answers[upload] = Answer.model_validate(exchange.reply)
            return Controls(Evidence(fingerprint, kinds, answers), seed)

        controls = ask([Upload(pair, side) for pair in loose for side in (0, 1)])
        controls = ask(controls.next_copies(COPIES))
    evidence = controls.evidence
    sensitive = evidence.agreement("sensitive")
    agreed = sum(sensitive.values())
    if not all(outcome.holds for outcome in controls.outcomes()) or agreed < LEAST_AGREEMENT * len(sensitive):
        raise ModelprintError(
            f"{target.name} does not look like the intact encoder: it is constant or unsteady, or only "
            f"{agreed} of {len(sensitive)} sensitive pairs agree; check its weights and its input path"
        )
    output = evidence.comparer.output
    old = fingerprint.rates[output]["sensitive"]
    rate = (PRIOR_PAIRS * old.intact_disagreement + len(sensitive) - agreed) / (PRIOR_PAIRS + len(sensitive))
    fitted = fingerprint.rates[output] | {"sensitive": old.model_copy(update={"intact_disagreement": rate})}
    agrees = {pair: agrees for kind in evidence.rates for pair, agrees in evidence.agreement(kind).items()}
    changes = {
        "pairs": [
            pair for index, pair in enumerate(fingerprint.pairs) if agrees.get(index, not pair.is_loose)
        ],
        "rates": fingerprint.rates | {output: fitted},
        "rule": fingerprint.rule.model_copy(update={"name": RULE}),
        "sharpened_on": target.name,
    }
    return fingerprint.model_copy(update=changes)
