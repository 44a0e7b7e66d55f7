"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from modelprint.errors import ModelprintError

LOADING = "Loading models"

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1, mps...", rich_help_panel=LOADING)]
Dtype = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.", rich_help_panel=LOADING)]
TrustRemoteCode = Annotated[
    bool,
    typer.Option("--trust-remote-code", help="Run code that comes with a model.", rich_help_panel=LOADING),
]
AllowPickle = Annotated[
    bool, typer.Option("--allow-pickle", help="Read weights from .bin files.", rich_help_panel=LOADING)
]
AdapterBase = Annotated[
    str | None,
    typer.Option(help="An adapter's base model, in place of the one it names.", rich_help_panel=LOADING),
]

Expect = Annotated[
    str | None, typer.Option(help="Exit 0 on this verdict, and 1 on the opposite one.", metavar="VERDICT")
]
MethodChoice = Annotated[
    Literal["default", "paper"] | None,
    typer.Option("--method", help="The score and rule, if not the fingerprint's."),
]
Beta = Annotated[float | None, typer.Option(help="Integrity and pins: the rate of misses, usually 0.01.")]
Encoder = Annotated[
    str | None,
    typer.Option(help="Integrity: where the encoder is, if not where the twins say. Labels need it."),
]
Start = Annotated[int | None, typer.Option(help="The first probe or pair to use: 0, 10, 20...")]
TargetList = Annotated[
    Path | None,
    typer.Option("--list", help="A file with one target a line, or a CSV with a 'target' column."),
]
Exhaustive = Annotated[
    bool, typer.Option("--exhaustive", help="Use all the evidence, for one p-value whatever --alpha is.")
]
RootCertificate = Annotated[Path | None, typer.Option(help="The timestamp authority's root certificate.")]
CheckSeed = Annotated[int | None, typer.Option(help="Fixes the order of the queries, and any samples.")]

LINEAGE, ENDPOINT, URL, APPLICATION = "Language models", "A model's API", "Any URL", "Integrity: a URL"


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Ray = Annotated[str | None, _option("Many machines", "A Ray cluster's address, or 'local' to start one.")]
Workers = Annotated[
    int | None, _option("Many machines", "By default one for each GPU, or for up to 4 cores.")
]

AccessChoice = Annotated[
    Literal["full", "top-k", "samples", "greedy"] | None,
    _option(LINEAGE, "How much of the suspect's output to use; by default the most."),
]
TopK = Annotated[int | None, _option(LINEAGE, "The length of a list of log-probabilities: 20.")]
Samples = Annotated[int | None, _option(LINEAGE, "Samples of each probe (T): 20 from an API, or 100.")]

ModelName = Annotated[str | None, _option(ENDPOINT, "The model's name, if the server has several.")]
Api = Annotated[
    Literal["completions", "chat", "embeddings"] | None, _option(ENDPOINT, "Use this route alone.")
]
Dialect = Annotated[
    str | None,
    _option(ENDPOINT, "openai, vllm, sglang, tgi, openrouter, llama.cpp, ollama, anthropic or generic."),
]
Prefill = Annotated[
    bool, _option(ENDPOINT, "Send probes as the start of the assistant's turn, where that works.")
]
Concurrency = Annotated[int, _option(ENDPOINT, "Requests at a time.", min=1, max=64)]

DryRun = Annotated[bool, _option(URL, "Print the cost to expect, and send nothing.", "--dry-run")]
MaxQueries = Annotated[int | None, _option(URL, "A hard cap on answers asked for, retries included.", min=1)]
Rate = Annotated[float | None, _option(URL, "Requests a second, at most.")]
Headers = Annotated[list[str] | None, _option(URL, "'Name: value'. Repeat it.", "--header")]
Body = Annotated[str | None, _option(URL, "More fields for each request, as a JSON object.", metavar="JSON")]
KeyVariable = Annotated[str, _option(URL, "The variable that holds the key.", "--api-key-env")]
Timeout = Annotated[float, _option(URL, "Seconds for each request.", min=0.01)]

Send = Annotated[
    Literal["raw", "multipart", "base64", "kserve"], _option(APPLICATION, "How each file is posted.")
]
FieldName = Annotated[str | None, _option(APPLICATION, "The form field or JSON key for the file.", "--field")]
Select = Annotated[str | None, _option(APPLICATION, "A JMESPath to the answer in the reply.")]


def split_headers(lines: list[str] | None) -> dict[str, str]:
    parts = [line.partition(":") for line in lines or []]
    if not all(name.strip() and colon for name, colon, _ in parts):
        raise ModelprintError("a --header has no name or no colon; write it as 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in parts}


def parse_body(text: str | None) -> dict[str, Any]:
    try:
        fields = json.loads(text or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):  # its text may hold a key
        raise ModelprintError("""--body is not a JSON object; write it as '{"name": "value"}'""")
    return fields
