"""modelprint watch"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, Annotated

import typer

import modelprint
from modelprint.cli import groups, options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.verify import print_costs
from modelprint.errors import ModelprintError

if TYPE_CHECKING:
    from modelprint.store.history import Entry

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def watch(
    file: Annotated[Path, typer.Argument(help="A pin, or any other fingerprint.")],
    target: Annotated[str | None, typer.Argument(help="As for `verify`.")] = None,
    history: Annotated[Path | None, typer.Option(help="The file to add the checks to.")] = None,
    target_list: options.TargetList = None,
    every: Annotated[str | None, typer.Option(help="Go on checking at this interval: 30m, 1h, 1d...")] = None,
    alpha: Annotated[
        float | None,
        typer.Option(help="For a pin, the chance of any false alarm in a target's whole history."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each check.")] = False,
    dry_run: options.DryRun = False,
    *,
    checking: groups.Checking,
    request: groups.Requests,
    loading: groups.Loading,
) -> None:
    """Check targets, and add the results to a history for `report`. Exits as `verify` does."""
    from modelprint.core.periods import ERROR, exit_code
    from modelprint.targets.lists import Target, read_targets

    interval = _seconds(every) if every is not None else None
    targets = [*([Target(target)] if target else []), *(read_targets(target_list) if target_list else [])]
    if not targets:
        raise ModelprintError("there is nothing to check; give a target, or --list")
    if dry_run:
        costs = modelprint.estimate(file, method=checking["method"], samples=checking["samples"])
        print_costs(costs, request.max_queries, as_json)
        daily = len(targets) * (_SECONDS["d"] / interval if interval else 1)
        if daily != 1 and not as_json:
            say(
                f"That is for one check; there {'are' if interval else 'will be'} "
                f"{daily:g}{' a day' * bool(interval)}."
            )
        return
    if not history:
        raise ModelprintError("there is nowhere to keep the results; give --history PATH")
    while True:
        began = monotonic()
        entries = modelprint.watch(
            file,
            targets,
            history,
            alpha=alpha,
            request=request,
            options=loading,
            reporter=ConsoleReporter(),
            **checking,
        )
        show(entries, as_json)
        if not interval:
            break
        sleep(interval - (monotonic() - began) % interval)
    if (code := exit_code(entries)) == ERROR:
        raise ModelprintError(next(entry.error for entry in entries if entry.error))
    raise typer.Exit(code)


def show(entries: "Sequence[Entry]", as_json: bool) -> None:
    for entry in entries:
        if as_json:
            own = entry.model_dump(mode="json", exclude={"result"}) | {"verdict": entry.verdict}
            print(json.dumps((entry.result or {}) | own), flush=True)
        else:
            why = entry.result["reason"] if entry.result else entry.error
            say(f"{entry.started:%Y-%m-%d %H:%M %Z}  {entry.verdict}: {entry.target}. {why or ''}".strip())


def _seconds(interval: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", interval.strip().lower())
    if not match or not float(match[1]):
        raise ModelprintError(f"--every {interval[:20]!r} is not an interval; write it as 90s, 30m, 1h or 1d")
    return float(match[1]) * _SECONDS[match[2]]
