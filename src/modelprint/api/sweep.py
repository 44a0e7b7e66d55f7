"""Check many targets against one fingerprint or several."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from modelprint.api.arguments import FilePath, opened
from modelprint.api.checking import default_alpha, verify
from modelprint.errors import ModelprintError, first_line
from modelprint.progress import SILENT, Advance, Reporter
from modelprint.store import commitment
from modelprint.store.archive import Fingerprint
from modelprint.store.journal import Journal
from modelprint.store.schema import Schema
from modelprint.targets.client import parse_url, public_name
from modelprint.targets.lists import Target
from modelprint.targets.request import DEFAULT_REQUEST, RequestFormat, is_url
from modelprint.workers.team import Team, hire


class ScanRow(Schema):
    fingerprint: str
    target: str
    model: str | None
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
    if isinstance(targets, str):
        raise ModelprintError("give the targets as a list")
    given = (
        [fingerprints] if isinstance(fingerprints, Fingerprint | str | os.PathLike) else list(fingerprints)
    )
    prints = [opened(one) for one in given]
    named = [one if isinstance(one, Target) else Target(os.fspath(one)) for one in targets]
    unique = list(
        dict.fromkeys(
            one._replace(model=one.model or request.model) if is_url(one.location) else Target(one.location)
            for one in named
        )
    )
    if not unique or not prints:
        raise ModelprintError("there is nothing to check; give a target, or --list")
    if alpha is not None and not 0 < alpha < 0.5:
        raise ModelprintError("alpha must lie between 0 and 0.5")
    if any(
        made.kind == "lineage" and (settings.get("method") or made.recipe.method) == "paper"
        for made, _ in prints
    ):
        raise ModelprintError(
            "the paper's threshold cannot be corrected for many checks; use --method default"
        )
    _keep_key_to_one_host(unique, request)

    checks = len(unique) * len(prints)
    job = [
        [commitment.digest(made) for made, _ in prints],
        unique,
        alpha,
        repr(request),
        repr(sorted(settings.items())),
    ]
    journal = Journal.of_check(next((path for _, path in prints if path), None), job)
    if journal.entries:
        reporter.note(f"Resuming, with {len(journal.entries)} of {checks} checks finished.")
    rows = {int(key): ScanRow.model_validate(row) for key, row in journal.entries.items()}
    missing = [
        _Check(number, made, path, target, checks, alpha, request, settings)
        for number, (target, (made, path)) in enumerate(product(unique, prints))
        if number not in rows
    ]
    notes = _NotesOnly(reporter)
    with (
        hire(ray, workers) as hired,
        hired.team(partial(nullcontext, SILENT), own=notes) as team,
        reporter.stage("Checking targets", len(missing)) as advance,
    ):
        # Keys, rate limits and the ledger of disclosures stay with this process.
        here = Team(notes).map(_run, [c for c in missing if not c.is_of_weights], advance)
        spread = team.map(
            _run, [c._replace(request=DEFAULT_REQUEST) for c in missing if c.is_of_weights], advance
        )
        for number, row in chain(spread, here):
            rows[number] = row
            if row.verdict != "error":
                journal.put(str(number), row.model_dump())
    journal.discard()
    return [rows[number] for number in range(checks)]


class _Check(NamedTuple):
    number: int
    made: Fingerprint
    path: Path | None
    target: Target
    checks: int  # in the whole sweep
    alpha: float | None  # likewise
    request: RequestFormat
    settings: dict[str, Any]

    @property
    def is_of_weights(self) -> bool:
        return self.made.kind == "lineage" and not is_url(self.target.location)


def _run(reporter: Reporter, check: _Check, advance: Advance) -> Iterator[tuple[int, ScanRow]]:
    made, target = check.made, check.target
    name = str(check.path or (made.base.model.name if made.kind == "lineage" else made.encoder.name))
    who: dict[str, Any] = {"fingerprint": name, "target": _shown(target.location), "model": target.model}
    try:
        result = verify(
            made if check.is_of_weights else check.path or made,
            target.location,
            # Bonferroni's share, which holds however the checks depend on each other.
            alpha=(check.alpha or default_alpha(made)) / check.checks,
            request=replace(check.request, model=target.model),
            reporter=reporter,
            **check.settings,
        )
        row = ScanRow(
            **who,
            verdict=result.verdict,
            p_value=result.p_value,
            adjusted_p_value=min(1.0, check.checks * result.p_value),
            queries=result.queries,
            reason=result.reason,
        )
    except ModelprintError as error:
        row = ScanRow(**who, verdict="error", reason=str(error))
    except Exception as error:  # a suspect's files can raise anything, and must not end the sweep
        row = ScanRow(**who, verdict="error", reason=f"{type(error).__name__}: {first_line(error)}")
    yield check.number, row
    advance(1)


def _shown(location: str) -> str:
    try:
        return public_name(location) if is_url(location) else location
    except ModelprintError:
        return "an invalid URL"


def _keep_key_to_one_host(targets: Sequence[Target], request: RequestFormat) -> None:
    urls = [parse_url(one.location) for one in targets if is_url(_shown(one.location))]
    if len({url.netloc for url in urls}) > 1 and (
        os.environ.get(request.api_key_env, "").strip() or request.headers
    ):
        raise ModelprintError(
            f"the key in {request.api_key_env}, or a --header, would go to several hosts; scan each apart"
        )


class _NotesOnly(Reporter):
    def __init__(self, outer: Reporter) -> None:
        self.outer = outer

    def note(self, message: str) -> None:
        self.outer.note(message)
