"""Check many targets against one fingerprint or several."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from modelprint.api.arguments import Fingerprint, check_alpha, checked_settings, opened
from modelprint.api.checking import settings_of
from modelprint.core import registry, runner
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat, is_url
from modelprint.core.settings import Settings, flag
from modelprint.errors import ModelprintError, first_line
from modelprint.progress import SILENT, Advance, Reporter
from modelprint.store import commitment
from modelprint.store.files import FilePath
from modelprint.store.journal import Journal
from modelprint.store.schema import Schema
from modelprint.targets.client import host
from modelprint.targets.lists import Target
from modelprint.targets.secrets import hidden, shown
from modelprint.workers.executor import Executor, start_workers


class ScanRow(Schema):
    fingerprint: str
    target: str
    model: str | None  # the one that answered, if the server names it
    verdict: str  # or "error"
    p_value: float | None = None
    adjusted_p_value: float | None = None  # for the number of checks in the sweep
    queries: int | None = None
    reason: str


def scan(
    fingerprints: Fingerprint | FilePath | Sequence[Fingerprint | FilePath],
    targets: Sequence[FilePath | Target],
    *,
    alpha: float | None = None,
    request: RequestFormat = DEFAULT_REQUEST,
    ray: str | None = None,
    workers: int | None = None,
    reporter: Reporter = SILENT,
    **settings: Any,
) -> list[ScanRow]:
    """`alpha` bounds the chance of any false accusation in the whole sweep. `settings` go to `verify`.

    A failed check gives a row with the verdict "error". A killed sweep resumes, if a fingerprint is a file.
    """
    asked = settings_of(alpha=alpha, request=request, **settings)
    with sweep(fingerprints, targets, asked, ray=ray, workers=workers, reporter=reporter) as rows:
        return rows


@contextmanager
def sweep(
    fingerprints: Fingerprint | FilePath | Sequence[Fingerprint | FilePath],
    targets: Sequence[FilePath | Target],
    settings: Settings,
    *,
    ray: str | None,
    workers: int | None,
    reporter: Reporter,
) -> Iterator[list[ScanRow]]:
    """The rows stay in the journal until the block has ended well, so a failure to save them loses none."""
    alpha, request = settings.alpha, settings.request
    if isinstance(targets, str):
        raise ModelprintError("give the targets as a list")
    given = (
        [fingerprints] if isinstance(fingerprints, Fingerprint | str | os.PathLike) else list(fingerprints)
    )
    prints = [opened(one) for one in given]
    unique = distinct_targets(targets, request)
    if not prints:
        raise ModelprintError("there is nothing to check with; give a fingerprint")
    check_alpha(alpha)
    tests = [registry.test_for(made.kind) for made, _ in prints]
    if stray := settings.given().difference(*(test.options for test in tests)):
        raise ModelprintError(f"{flag(min(stray))} applies to none of these fingerprints; leave it out")
    for test, (made, _) in zip(tests, prints, strict=True):
        test.refuse_sweep(made, settings)
    keep_key_to_one_host(unique, request)

    checks = len(unique) * len(prints)
    job = [[commitment.digest(made) for made, _ in prints], unique, request.destination(), repr(settings)]
    journal = Journal.of_check(next((path for _, path in prints if path), None), job)
    if journal.entries:
        reporter.note(f"Resuming, with {len(journal.entries)} of {checks} checks finished.")
    rows = {int(key): ScanRow.model_validate(row) for key, row in journal.entries.items()}
    missing = [
        _Check(number, made, path, target, checks, settings)
        for number, (target, (made, path)) in enumerate(product(unique, prints))
        if number not in rows
    ]
    notes = NotesOnly(reporter)
    with (
        start_workers(ray, workers) as started,
        started.executor(partial(nullcontext, SILENT), own=notes) as executor,
        reporter.stage("Checking targets", len(missing)) as advance,
    ):
        # Keys, rate limits and the ledger of disclosures stay with this process.
        here = Executor(notes).map(_run, [c for c in missing if not c.is_of_weights], advance)
        spread = executor.map(
            _run,
            [
                c._replace(settings=replace(settings, request=DEFAULT_REQUEST))
                for c in missing
                if c.is_of_weights
            ],
            advance,
        )
        for number, row in chain(spread, here):
            rows[number] = row
            if row.verdict != "error":
                journal.offer(str(number), row.model_dump())
    yield [rows[number] for number in range(checks)]
    journal.discard()


class _Check(NamedTuple):
    number: int
    made: Fingerprint
    path: Path | None
    target: Target
    checks: int  # in the whole sweep
    settings: Settings  # likewise

    @property
    def is_of_weights(self) -> bool:
        return registry.test_for(self.made.kind).is_local_model(self.target.location)


def _run(reporter: Reporter, check: _Check, advance: Advance) -> Iterator[tuple[int, ScanRow]]:
    made, target, settings = check.made, check.target, check.settings
    who: dict[str, Any] = {
        "fingerprint": str(check.path or made.subject.name),
        "target": shown(target.location),
    }
    settings = replace(
        settings,
        # Bonferroni's share, which holds however the checks depend on each other.
        alpha=(settings.alpha or made.rule.alpha) / check.checks,
        request=replace(settings.request, model=target.model),
    )
    settings = settings.without(settings.given() - registry.test_for(made.kind).options)  # the others'
    try:
        with checked_settings():
            result = runner.run(
                made, None if check.is_of_weights else check.path, target.location, settings, reporter
            )
        row = ScanRow(
            **who,
            model=", ".join(result.served.get("model", [])) or target.model,
            verdict=result.verdict,
            p_value=result.p_value,
            adjusted_p_value=min(1.0, check.checks * result.p_value),
            queries=result.queries,
            reason=result.reason,
        )
    except Exception as error:  # a suspect's files can raise anything, and must not end the sweep
        row = ScanRow(**who, model=target.model, verdict="error", reason=cause_of(error, target.location))
    yield check.number, row
    advance(1)


def distinct_targets(targets: Sequence[FilePath | Target], request: RequestFormat) -> list[Target]:
    named = [one if isinstance(one, Target) else Target(os.fspath(one)) for one in targets]
    if not named:
        raise ModelprintError("there is nothing to check; give a target, or --list")
    return list(
        dict.fromkeys(
            one._replace(model=one.model or request.model) if is_url(one.location) else Target(one.location)
            for one in named
        )
    )


def cause_of(error: Exception, location: str) -> str:
    is_ours = isinstance(error, ModelprintError)
    return hidden(str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}", location)


def keep_key_to_one_host(targets: Sequence[Target], request: RequestFormat) -> None:
    hosts = set()
    for target in targets:
        with suppress(ModelprintError):  # an invalid URL gets a row of its own
            hosts |= {host(target.location)} if is_url(target.location) else set()
    if len(hosts) > 1 and (os.environ.get(request.api_key_env, "").strip() or request.headers):
        raise ModelprintError(
            f"the key in {request.api_key_env}, or a --header, would go to several hosts; scan each apart"
        )


class NotesOnly(Reporter):
    def __init__(self, outer: Reporter) -> None:
        self.outer = outer

    def note(self, message: str) -> None:
        self.outer.note(message)
