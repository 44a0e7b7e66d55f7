"""modelprint compare and identify"""

from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import options
from modelprint.cli.console import ConsoleReporter
from modelprint.cli.results import check_expected, conclude
from modelprint.models.options import LoadOptions

_MODEL = "A Hugging Face id, a folder, an adapter, a file of weights, or the URL of a folder or a file."


def compare(
    base: Annotated[str, typer.Argument(help=_MODEL)],
    suspect: Annotated[str, typer.Argument(help="The same.")],
    alpha: Annotated[float, typer.Option(help="The rate of false accusations.")] = 0.01,
    seed: Annotated[int | None, typer.Option(help="Chooses the neurons; by default a new one.")] = None,
    expect: options.Expect = None,
    as_json: options.Json = False,
    allow_pickle: options.AllowPickle = False,
    adapter_base: options.AdapterBase = None,
) -> None:
    """Test two models' weights for a common origin. Exits 0: derived; 1: not-detected; 3: inconclusive."""
    check_expected(expect, modelprint.Comparison.VERDICTS)
    loading = LoadOptions(allow_pickle=allow_pickle, adapter_base=adapter_base)
    result = modelprint.compare(
        base, suspect, alpha=alpha, seed=seed, options=loading, reporter=ConsoleReporter()
    )
    conclude(result, as_json, expect)


def identify(
    model: Annotated[str, typer.Argument(help=_MODEL)],
    library: Annotated[
        list[Path] | None, typer.Option(help="A folder of more bases, or of .txt lists of them. Repeat it.")
    ] = None,
    known: Annotated[bool, typer.Option(help="Include the public bases that modelprint knows.")] = True,
    alpha: Annotated[float, typer.Option(help="The chance of naming any base wrongly.")] = 0.01,
    as_json: options.Json = False,
    allow_pickle: options.AllowPickle = False,
    adapter_base: options.AdapterBase = None,
) -> None:
    """Find which known base a model comes from. Exits 0 if there is one, and 1 if there is none."""
    loading = LoadOptions(allow_pickle=allow_pickle, adapter_base=adapter_base)
    result = modelprint.identify(
        model, library=library or [], known=known, alpha=alpha, options=loading, reporter=ConsoleReporter()
    )
    conclude(result, as_json)
