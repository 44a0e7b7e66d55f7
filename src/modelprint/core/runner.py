"""Run one live check. The runner owns the order, the budget, the journal, the ledger and the record."""

import secrets
from pathlib import Path
from typing import Any

from modelprint.core import registry, resumption
from modelprint.core.budget import Budget
from modelprint.core.conversation import Conversation
from modelprint.core.documents import save_record
from modelprint.core.loop import decide, used_positions
from modelprint.core.protocols import Check, Terms, Test
from modelprint.core.record import Record, applied_rule
from modelprint.core.results import Result
from modelprint.core.settings import Settings, flag
from modelprint.errors import ModelprintError, UnsavedResultError, naming_extras
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.ledger import FILE, Ledger
from modelprint.store.schema import Manifest, now
from modelprint.text import storable


@naming_extras()
def run(
    whole: Manifest,
    path: Path | None,
    location: object,
    settings: Settings,
    reporter: Reporter,
    *,
    record: Path | None = None,
    overwrite: bool = False,
    ledger: Ledger | None = None,
) -> Result:
    """`path` is the fingerprint's file, beside which the journal and the ledger lie."""
    started, test = now(), applicable_test(whole, settings)
    ledger, budget = ledger or Ledger(whole, path, reporter), Budget(settings.request.max_queries)
    terms = Terms(
        target="",
        window=commitment.window(whole, settings.start),
        method=settings.method_for(whole),
        alpha=whole.rule.alpha if settings.alpha is None else settings.alpha,
        seed=secrets.randbits(63) if settings.seed is None else settings.seed,
        is_exhaustive=settings.exhaustive,
        stop_below=settings.stop_below,
    )
    with test.connect(ledger.sealed, location, settings, budget, reporter) as (target, found):
        journal = resumption.journal_of(
            path if target.host else None, ledger.digest, test.rule, str(location), settings
        )
        terms = terms.model_copy(update={"target": storable(target.name)})
        check = Check(ledger.sealed, terms, found)
        if resumed := resumption.resume(test, check, ledger.sealed, target, journal, budget, reporter):
            check, kept, preliminary = resumed.check, resumed.kept, resumed.preliminary
            most = test.plan(check, Budget())[1]
        else:
            if target.host and settings.start is None and not test.is_repeatable:
                terms = terms.model_copy(update={"window": ledger.freshest(target.host)})
            offered = ledger.offer(terms.window)
            (check, most), kept = test.plan(Check(offered, terms, found), budget), {}
            preliminary = target.preflight
        resumption.note_start(journal, check, found, preliminary)
        with reporter.stage("Asking the target", most) as advance:
            talk = Conversation(target, check.terms.window, check.terms.seed, ledger, journal, kept, advance)
            result = decide(test, check, talk.ask, preliminary)

    if record:
        used = used_positions(test, check, talk.exchanges)
        saved = Record(
            started=started,
            rule=applied_rule(test, whole),
            terms=check.terms,
            conditions=check.conditions.model_dump(mode="json"),
            preliminary=preliminary,
            exchanges=talk.exchanges,
            result=result.model_dump(mode="json"),
        )
        ledger.add(f"{FILE}{record}", used)
        try:
            save_record(saved, commitment.excerpt(ledger.sealed, used), record, overwrite=overwrite)
        except ModelprintError as error:
            raise UnsavedResultError(
                f"the check finished, but its record is not saved: {error}", result
            ) from error
    journal.discard()
    return result


def applicable_test(fingerprint: Manifest, settings: Settings) -> Test[Any, Any]:
    test = registry.test_for(fingerprint.kind)
    if settings.method not in (None, "default", "paper"):
        raise ModelprintError(f"unknown method {settings.method!r}; use 'default' or 'paper'")
    if stray := settings.given() - test.options:
        raise ModelprintError(
            f"{flag(min(stray))} does not apply to a fingerprint for {fingerprint.kind}; leave it out"
        )
    return test
