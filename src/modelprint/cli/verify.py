"""modelprint verify"""

import json
from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli import options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.results import conclude
from modelprint.targets.request import DEFAULT_KEY_VARIABLE, RequestFormat


def verify(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    target: Annotated[
        str,
        typer.Argument(
            help="Lineage: a Hugging Face id, a folder, a PEFT adapter, a .gguf file or an API's URL. "
            "Integrity: a URL, py:module:function or a filled answers.csv."
        ),
    ],
    method: options.MethodChoice = None,
    alpha: Annotated[float | None, typer.Option(help="The rate of false accusations, usually 0.01.")] = None,
    beta: options.Beta = None,
    record: Annotated[Path | None, typer.Option(help="Save the evidence here, for `report`.")] = None,
    overwrite: options.Overwrite = False,
    start: options.Start = None,
    seed: options.CheckSeed = None,
    as_json: options.Json = False,
    access: options.AccessChoice = None,
    top_k: options.TopK = 20,
    samples: options.Samples = None,
    z: Annotated[
        float | None,
        typer.Option("--z", help="z in the paper's threshold: 1.64.", rich_help_panel=options.LINEAGE),
    ] = None,
    model: options.ModelName = None,
    api: options.Api = None,
    dialect: options.Dialect = None,
    prefill: options.Prefill = True,
    concurrency: options.Concurrency = 4,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Print the cost to expect, and send nothing.", rich_help_panel=options.URL
        ),
    ] = False,
    max_queries: options.MaxQueries = None,
    rate: options.Rate = None,
    header: options.Headers = None,
    key_variable: options.KeyVariable = DEFAULT_KEY_VARIABLE,
    timeout: options.Timeout = 60,
    send: options.Send = "raw",
    field: options.FieldName = None,
    select: options.Select = None,
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Check a target. Exits 0: derived or intact; 1: not detected or tampered; 2: error; 3: inconclusive."""
    if dry_run:
        _print_costs(modelprint.estimate(file, method=method, samples=samples), max_queries, as_json)
        return
    request = RequestFormat(
        send=send, field_name=field, select=select, model=model, api=api, dialect=dialect, prefill=prefill,
        concurrency=concurrency, headers=options.split_headers(header), api_key_env=key_variable,
        timeout=timeout, rate=rate, max_queries=max_queries,
    )  # fmt: skip
    result = modelprint.verify(
        file, target, method=method, alpha=alpha, beta=beta, seed=seed, start=start, record=record,
        overwrite=overwrite, access=access, top_k=top_k, samples=samples, z=z, request=request,
        options=modelprint.LoadOptions(device, dtype, trust_remote_code, allow_pickle),
        reporter=ConsoleReporter(),
    )  # fmt: skip
    conclude(result, as_json)


def _print_costs(costs: "list[modelprint.Cost]", cap: int | None, as_json: bool) -> None:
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
