"""modelprint verify"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import modelprint
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import AllowPickle, Device, Dtype, Json, TrustRemoteCode

if TYPE_CHECKING:
    from modelprint.lineage.verdict import LineageResult

EXIT_CODES = {"derived": 0, "not-detected": 1, "inconclusive": 3}


def verify(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    target: Annotated[
        str, typer.Argument(help="A Hugging Face id, a folder, a PEFT adapter or a .gguf file.")
    ],
    access: Annotated[
        Literal["full", "top-k", "samples"], typer.Option(help="How much of the suspect's output to use.")
    ] = "full",
    top_k: Annotated[int, typer.Option(help="The list's length, with --access top-k.")] = 20,
    samples: Annotated[int, typer.Option(help="Samples of each probe (T), with --access samples.")] = 100,
    method: Annotated[
        Literal["default", "paper"] | None, typer.Option(help="The score and rule, if not the fingerprint's.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="The error rate, if not the fingerprint's.")] = None,
    z: Annotated[float | None, typer.Option("--z", help="z in the paper's threshold: 1.64.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the samples.")] = None,
    as_json: Json = False,
    device: Device = "auto",
    dtype: Dtype = "auto",
    trust_remote_code: TrustRemoteCode = False,
    allow_pickle: AllowPickle = False,
) -> None:
    """Check a target. Exits 0 if derived, 1 if not detected, 3 if inconclusive, 2 on an error."""
    result = modelprint.verify(
        file,
        target,
        access=access,
        top_k=top_k,
        samples=samples,
        method=method,
        alpha=alpha,
        z=z,
        seed=seed,
        options=modelprint.LoadOptions(device, dtype, trust_remote_code, allow_pickle),
        reporter=ConsoleReporter(),
    )
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        say(*describe(result))
    raise typer.Exit(EXIT_CODES[result.verdict])


def describe(result: "LineageResult") -> list[str]:
    lines = [
        f"{result.verdict}: {result.target}, against the fingerprint of {result.base}",
        result.reason,
        "",
    ]
    if scores := result.scores:
        controls = [score for _, score in scores.controls]
        parent = "" if scores.parent is None else f", parent {scores.parent:.2f}"
        limit = f"alpha {result.alpha:.2g}" if result.method == "default" else "the paper's rule decides"
        lines += [
            f"  score    {scores.suspect:.2f} (threshold {scores.threshold:.2f}; "
            f"controls {min(controls):.2f} to {max(controls):.2f}{parent}, base {scores.base:.2f})",
            f"  p-value  {result.p_value:.2g} ({limit})",
        ]
    return [*lines, f"  queries  {result.queries}, seeing {result.access}", "", *result.caveats]
