"""modelprint verify"""

import json
from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import groups, options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import check_expected, conclude, show
from modelprint.errors import UnsavedResultError


def verify(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    target: Annotated[
        str,
        typer.Argument(
            help="Lineage and pins: a Hugging Face id, a folder, an adapter, a .gguf file or an API's URL. "
            "Integrity: a URL, py:module:function or a filled answers.csv."
        ),
    ],
    alpha: Annotated[float | None, typer.Option(help="The rate of false accusations, usually 0.01.")] = None,
    record: Annotated[Path | None, typer.Option(help="Save the evidence here, for `report`.")] = None,
    overwrite: options.Overwrite = False,
    start: options.Start = None,
    expect: options.Expect = None,
    as_json: options.Json = False,
    z: Annotated[
        float | None,
        typer.Option("--z", help="z in the paper's threshold: 1.64.", rich_help_panel=options.LINEAGE),
    ] = None,
    dry_run: options.DryRun = False,
    *,
    checking: groups.Checking,
    request: groups.Requests,
    loading: groups.Loading,
) -> None:
    """Check a target. Exits 0: derived, intact or same; 1: the opposite; 2: error; 3: inconclusive."""
    if expect:
        from modelprint.core.registry import test_for

        check_expected(expect, test_for(modelprint.load(file).kind).verdicts)
    if dry_run:
        costs = modelprint.estimate(file, method=checking["method"], samples=checking["samples"])
        print_costs(costs, request.max_queries, as_json)
        return
    try:
        result = modelprint.verify(
            file, target, alpha=alpha, start=start, record=record, overwrite=overwrite, z=z, request=request,
            options=loading, reporter=ConsoleReporter(), **checking,
        )  # fmt: skip
    except UnsavedResultError as error:
        show(error.result, as_json)
        raise
    conclude(result, as_json, expect)


def print_costs(costs: "list[modelprint.Cost]", cap: int | None, as_json: bool) -> None:
    if as_json:
        print(json.dumps([cost.model_dump() for cost in costs]))
        return
    say(
        f"{'test':<34}{'requests':>14}{'tokens in':>12}{'tokens out':>12}",
        *(
            f"{c.test:<34}{f'{c.fewest} to {c.most}':>14}{c.input_tokens:>12,}{c.output_tokens:>12,}"
            for c in costs
        ),
        "",
        "Nothing was sent. One of these is run. Tokens are rough upper figures, and retries come on top.",
        *([f"--max-queries stops it at {cap}."] if cap else []),
    )
