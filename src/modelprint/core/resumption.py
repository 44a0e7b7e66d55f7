"""Take up a killed check, once the target has shown that it is still the same."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modelprint.core.budget import Budget
from modelprint.core.conversation import ANSWER
from modelprint.core.protocols import Check, Target, Terms, Test
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.journal import Journal
from modelprint.store.schema import Manifest, Schema

PROOFS = 4  # kept answers that must come again
_START = "start"


@dataclass(frozen=True)
class Resumed:
    check: Check[Any, Any]
    kept: dict[str, Exchange]
    preliminary: list[Exchange]


def journal_of(path: Path | None, digest: str, rule: str, location: object, settings: Settings) -> Journal:
    """Named after all that could lead to another model: the whole URL, the headers, the key and the body."""
    job = [digest, rule, location, settings.request.destination(), settings.method, settings.start]
    return Journal.of_check(path, [*job, settings.seed, settings.exhaustive, repr(settings.own)])


def note_start(journal: Journal, check: Check[Any, Any], found: Schema, preliminary: list[Exchange]) -> None:
    """`found` are the conditions as they were measured, before the check was fitted to its budget."""
    parts = {"terms": check.terms, "conditions": check.conditions, "found": found}
    start = {name: part.model_dump(mode="json") for name, part in parts.items()}
    journal.offer(_START, start | {"preliminary": [one.model_dump(mode="json") for one in preliminary]})


def resume(
    test: Test[Any, Any],
    fresh: Check[Any, Any],
    sealed: Manifest,
    target: Target,
    journal: Journal,
    budget: Budget,
    reporter: Reporter,
) -> Resumed | None:
    """None if nothing was kept, or if the kept answers may be another model's; they are then dropped."""
    start = journal.entries.get(_START)
    kept = [Exchange.model_validate(one) for key, one in journal.entries.items() if key.startswith(ANSWER)]
    secret = [one for one in kept if one.query.role == "secret"]
    if start and secret:
        terms = Terms.model_validate(start["terms"])
        check = replace(
            fresh,
            fingerprint=commitment.excerpt(sealed, terms.window.positions),
            terms=terms.model_copy(update=fresh.terms.model_dump(include={"alpha", "stop_below"})),
            conditions=test.conditions_type.model_validate(start["conditions"]),
        )
        unchanged = start["found"] == fresh.conditions.model_dump(mode="json")
        if proof := unchanged and _proof(test, check, target, secret):
            earlier = list(map(Exchange.model_validate, start["preliminary"]))
            budget.spent += sum(one.queries for one in (*earlier, *kept))
            reporter.note(f"Resuming, with {len(kept)} answers from {kept[0].at:%Y-%m-%d %H:%M %Z} on.")
            by_name = {one.query.name: one for one in kept}
            return Resumed(check, by_name, [*earlier, *target.preflight, *proof])
        reporter.note("Starting again: the target cannot be shown to be the one that gave the kept answers.")
    journal.discard()
    return None


def _proof(
    test: Test[Any, Any], check: Check[Any, Any], target: Target, secret: list[Exchange]
) -> list[Exchange]:
    """Repeats of kept answers from the first to the last, if all of them come out the same."""
    places = {round(step * (len(secret) - 1) / (PROOFS - 1)) for step in range(PROOFS)}
    chosen = {secret[place].query.name: secret[place] for place in sorted(places)}
    if not all(test.is_same_answer(check, one, one) for one in chosen.values()):
        return []  # such answers could prove nothing
    proof = list(target.ask([one.query.model_copy(update={"role": "repeat"}) for one in chosen.values()]))

    def is_same(fresh: Exchange) -> bool:
        kept = chosen[fresh.query.name]
        return not fresh.failure and test.is_same_answer(check, kept, fresh)

    return proof if all(map(is_same, proof)) else []
