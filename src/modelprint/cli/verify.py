"""modelprint verify"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import modelprint
from modelprint.cli import options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import describe
from modelprint.targets.request import DEFAULT_KEY_VARIABLE, RequestFormat

EXIT_CODES = {"derived": 0, "intact": 0, "not-detected": 1, "tampered": 1, "inconclusive": 3}


def _lineage(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Lineage")


def verify(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    target: Annotated[
        str,
        typer.Argument(
            help="Lineage: a Hugging Face id, a folder, a PEFT adapter or a .gguf file. "
            "Integrity: a URL, py:module:function or a filled answers.csv."
        ),
    ],
    method: Annotated[
        Literal["default", "paper"] | None, typer.Option(help="The score and rule, if not the fingerprint's.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="The rate of false accusations, usually 0.01.")] = None,
    beta: Annotated[float | None, typer.Option(help="Integrity: the rate of misses, usually 0.01.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the samples, or the order of the pairs.")] = None,
    as_json: options.Json = False,
    access: Annotated[
        Literal["full", "top-k", "samples"], _lineage("How much of the suspect's output to use.")
    ] = "full",
    top_k: Annotated[int, _lineage("The list's length, with --access top-k.")] = 20,
    samples: Annotated[int, _lineage("Samples of each probe (T), with --access samples.")] = 100,
    z: Annotated[float | None, _lineage("z in the paper's threshold: 1.64.", "--z")] = None,
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    allow_pickle: options.AllowPickle = False,
    send: options.Send = "raw",
    field: options.FieldName = None,
    header: options.Headers = None,
    select: options.Select = None,
    key_variable: options.KeyVariable = DEFAULT_KEY_VARIABLE,
    timeout: options.Timeout = 60,
) -> None:
    """Check a target. Exits 0: derived or intact; 1: not detected or tampered; 2: error; 3: inconclusive."""
    result = modelprint.verify(
        file,
        target,
        method=method,
        alpha=alpha,
        beta=beta,
        seed=seed,
        access=access,
        top_k=top_k,
        samples=samples,
        z=z,
        options=modelprint.LoadOptions(device, dtype, trust_remote_code, allow_pickle),
        request=RequestFormat(send, field, options.split_headers(header), select, key_variable, timeout),
        reporter=ConsoleReporter(),
    )
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        say(*describe(result))
    raise typer.Exit(EXIT_CODES[result.verdict])
