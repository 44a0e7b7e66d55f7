"""Check many targets against one fingerprint or several."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelprint.api.arguments import FilePath, opened
from modelprint.api.checking import DEFAULT_REQUEST, default_alpha, verify
from modelprint.errors import ModelprintError, first_line
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.archive import Fingerprint
from modelprint.store.journal import Journal
from modelprint.store.schema import Schema
from modelprint.targets.client import parse_url, public_name
from modelprint.targets.lists import Target
from modelprint.targets.request import RequestFormat, is_url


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
    rows: list[ScanRow] = []
    with reporter.stage("Checking targets", checks) as advance:
        for target in unique:
            for made, path in prints:
                key = str(len(rows))
                if key in journal.entries:
                    rows.append(ScanRow.model_validate(journal.entries[key]))
                else:
                    each = (
                        alpha or default_alpha(made)
                    ) / checks  # Bonferroni's: it holds however checks depend
                    own = replace(request, model=target.model)
                    rows.append(
                        _row(
                            made,
                            path,
                            target,
                            checks,
                            alpha=each,
                            request=own,
                            reporter=_NotesOnly(reporter),
                            **settings,
                        )
                    )
                    if rows[-1].verdict != "error":
                        journal.put(key, rows[-1].model_dump())
                advance(1)
    journal.discard()
    return rows


def _row(made: Fingerprint, path: Path | None, target: Target, checks: int, **arguments: Any) -> ScanRow:
    name = str(path or (made.base.model.name if made.kind == "lineage" else made.encoder.name))
    who: dict[str, Any] = {"fingerprint": name, "target": _shown(target.location), "model": target.model}
    try:
        result = verify(path or made, target.location, **arguments)
    except Exception as error:  # a suspect's files can raise anything, and must not end the sweep
        cause = (
            str(error)
            if isinstance(error, ModelprintError)
            else f"{type(error).__name__}: {first_line(error)}"
        )
        return ScanRow(**who, verdict="error", reason=cause)
    return ScanRow(
        **who,
        verdict=result.verdict,
        p_value=result.p_value,
        adjusted_p_value=min(1.0, checks * result.p_value),
        queries=result.queries,
        reason=result.reason,
    )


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
