"""modelprint scan"""

import csv
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import modelprint
from modelprint.cli import groups, options
from modelprint.cli.console import ConsoleReporter
from modelprint.text import plain

if TYPE_CHECKING:
    from modelprint.api.sweep import ScanRow


def scan(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    targets: Annotated[list[str] | None, typer.Argument(help="Targets, as for `verify`.")] = None,
    target_list: options.TargetList = None,
    others: Annotated[
        list[Path] | None, typer.Option("--fingerprint", help="Another fingerprint. Repeat it.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .json, .csv or text file.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Give a JSON list.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Give CSV.")] = False,
    alpha: Annotated[
        float | None, typer.Option(help="The share of the accusations that may be false, usually 0.01.")
    ] = None,
    hosts: Annotated[int, typer.Option(help="Hosts that are checked at once.", min=1, max=256)] = 24,
    *,
    checking: groups.Checking,
    request: groups.Requests,
    loading: groups.Loading,
    spreading: groups.Spreading,
) -> None:
    """Check many targets, correcting for their number. Exits 0, or 2 if any check failed."""
    from modelprint.api.arguments import destination
    from modelprint.api.checking import settings_of
    from modelprint.api.sweep import sweep
    from modelprint.store.files import atomic_write
    from modelprint.targets.lists import Target, read_targets

    files = [file, *(others or [])]
    path = destination(output, overwrite, sources=(*files, target_list))
    listed: list[str | Target] = [*(targets or []), *(read_targets(target_list) if target_list else [])]
    settings = settings_of(alpha=alpha, options=loading, request=request, **checking)
    with sweep(files, listed, settings, hosts=hosts, reporter=ConsoleReporter(), **spreading) as rows:
        suffix = ".json" if as_json else ".csv" if as_csv else path.suffix.lower() if path else ""
        text = {".json": _json, ".csv": _csv}.get(suffix, _table)(rows)
        try:
            if path:
                with atomic_write(path, overwrite=overwrite) as out:
                    out.write(
                        text.encode("utf-8-sig" if suffix == ".csv" else "utf-8")
                    )  # a mark for spreadsheets
        finally:  # even if the disk is full
            print(_table(rows) if path else text, end="")
    if failed := sum(row.verdict == "error" for row in rows):
        raise modelprint.ModelprintError(f"{failed} of {len(rows)} checks failed; their rows give the causes")


def _json(rows: "list[ScanRow]") -> str:
    return json.dumps([row.model_dump() for row in rows]) + "\n"


def _csv(rows: "list[ScanRow]") -> str:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return "'" * formula + plain(value)

    text = io.StringIO()
    # Every text is quoted, or a spreadsheet that splits at semicolons could find a formula inside one.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(
        [list(type(rows[0]).model_fields), *(map(cell, row.model_dump().values()) for row in rows)]
    )
    return text.getvalue()


def _table(rows: "list[ScanRow]") -> str:
    lines = [["verdict", "adjusted p", "queries", "model", "target", ""]]
    for row in rows:
        figures = (
            ["", ""] if row.adjusted_p_value is None else [f"{row.adjusted_p_value:.2g}", str(row.queries)]
        )
        target = f"{row.target} ({row.model})" if row.model else row.target
        why = row.reason if row.verdict in ("error", "inconclusive") else ""
        lines.append([plain(cell) for cell in (row.verdict, *figures, row.subject, target, why)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
