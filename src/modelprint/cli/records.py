"""modelprint report and excerpt"""

from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import options, watch
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import conclude
from modelprint.errors import ModelprintError


def report(
    record: Annotated[
        Path, typer.Argument(help="A file written by `verify --record`, or a history from `watch`.")
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write an HTML report here.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Refuse the record unless its fingerprint has this digest.")
    ] = None,
    probes: Annotated[bool, typer.Option(help="Show the probes or pairs in the HTML report.")] = True,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Recompute a record's verdict with no model or network, or draw a history. Exits as `verify` does."""
    from modelprint.store.history import is_history

    if is_history(record):
        _timeline(record, output, digest, overwrite, as_json)
    result = modelprint.report(record, output, digest=digest, probes=probes, overwrite=overwrite)
    if output:
        ConsoleReporter().note(f"Wrote {output}.")
    conclude(result, as_json)


def _timeline(history: Path, output: Path | None, digest: str | None, overwrite: bool, as_json: bool) -> None:
    from modelprint.core.periods import exit_code, series_of

    if digest:
        raise ModelprintError("--digest applies to a record, and this is a history; leave it out")
    entries = modelprint.timeline(history, output, overwrite=overwrite)
    if output:
        ConsoleReporter().note(f"Wrote {output}.")
    latest = [series.latest for series in series_of(entries)]
    watch.show(entries if as_json else latest, as_json)
    for series in series_of(entries) if not as_json else []:
        for period in series.periods[1:]:
            between = (
                f"between {period.after:%Y-%m-%d %H:%M} and {period.entries[0].started:%Y-%m-%d %H:%M %Z}"
            )
            say(f"{series.latest.target} became {': '.join(filter(None, period.finding))} {between}.")
    raise typer.Exit(exit_code(latest))


def excerpt(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    count: Annotated[int | None, typer.Option(help="How many probes or pairs; by default half.")] = None,
    start: options.Start = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Export part of a fingerprint, for a third party to verify with. The rest stays secret."""
    part = modelprint.excerpt(
        file, output, count=count, start=start, overwrite=overwrite, reporter=ConsoleReporter()
    )
    say(f"Wrote {output}: {part.size} {part.ITEMS}; same digest.")
