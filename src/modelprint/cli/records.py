"""modelprint report and excerpt"""

from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import conclude


def report(
    record: Annotated[Path, typer.Argument(help="A file written by `verify --record`.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write an HTML report here.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Refuse the record unless its fingerprint has this digest.")
    ] = None,
    probes: Annotated[bool, typer.Option(help="Show the probes or pairs in the HTML report.")] = True,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Recompute a record's verdict, with no model and no network. Exits as `verify` does."""
    result = modelprint.report(record, output, digest=digest, probes=probes, overwrite=overwrite)
    if output:
        ConsoleReporter().note(f"Wrote {output}.")
    conclude(result, as_json)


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
