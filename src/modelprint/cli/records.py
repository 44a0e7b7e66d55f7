"""modelprint report, sign and excerpt"""

from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import options, watch
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import check_expected, conclude
from modelprint.errors import ModelprintError


def report(
    record: Annotated[
        Path, typer.Argument(help="A file written by `verify --record`, or a history from `watch`.")
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write an HTML report here.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Refuse the record unless its fingerprint has this digest.")
    ] = None,
    signer: Annotated[
        Path | None, typer.Option(help="Refuse the record unless this public key signed it.")
    ] = None,
    tsa_cert: options.RootCertificate = None,
    expect: options.Expect = None,
    probes: Annotated[bool, typer.Option(help="Show the probes or pairs in the HTML report.")] = True,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Recompute a record's verdict with no model or network, or draw a history. Exits as `verify` does."""
    from modelprint.store.history import is_history

    if is_history(record):
        _timeline(record, output, bool(digest or signer or tsa_cert or expect), overwrite, as_json)
    result = modelprint.report(
        record, output, digest=digest, signer=signer, tsa_cert=tsa_cert, probes=probes, overwrite=overwrite
    )
    if output:
        ConsoleReporter().note(f"Wrote {output}.")
    check_expected(expect, result.VERDICTS)
    conclude(result, as_json, expect)


def _timeline(
    history: Path, output: Path | None, is_for_a_record: bool, overwrite: bool, as_json: bool
) -> None:
    from modelprint.core.periods import exit_code, series_of

    if is_for_a_record:
        raise ModelprintError(
            "--digest, --signer, --tsa-cert and --expect apply to a record, and this is a history; leave "
            "them out"
        )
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


def sign(
    file: Annotated[Path, typer.Argument(help="A fingerprint or a record. The seal is added to this file.")],
    key: Annotated[Path | None, typer.Option(help="Your private key, from ssh-keygen or in PEM.")] = None,
    tsa: Annotated[str | None, typer.Option(help="The URL of an RFC 3161 timestamp authority.")] = None,
    tsa_cert: options.RootCertificate = None,
) -> None:
    """Sign a fingerprint's digest or a record, and have it timestamped. Only a hash is sent."""
    say(str(modelprint.sign(file, key=key, tsa=tsa, tsa_cert=tsa_cert)))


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
