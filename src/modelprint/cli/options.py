"""Options that several commands share."""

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

APPLICATION = "Integrity: talking to a URL"

Send = Annotated[
    Literal["raw", "multipart", "base64"],
    typer.Option(help="How each file is posted.", rich_help_panel=APPLICATION),
]
FieldName = Annotated[
    str | None,
    typer.Option("--field", help="The form field or JSON key for the file.", rich_help_panel=APPLICATION),
]
Headers = Annotated[
    list[str] | None, typer.Option("--header", help="'Name: value'. Repeat it.", rich_help_panel=APPLICATION)
]
Select = Annotated[
    str | None, typer.Option(help="A JMESPath to the answer in the reply.", rich_help_panel=APPLICATION)
]
KeyVariable = Annotated[
    str,
    typer.Option(
        "--api-key-env", help="The variable that holds the bearer key.", rich_help_panel=APPLICATION
    ),
]
Timeout = Annotated[
    float, typer.Option(min=0.01, help="Seconds for each request.", rich_help_panel=APPLICATION)
]


def split_headers(lines: list[str] | None) -> dict[str, str]:
    parts = [line.partition(":") for line in lines or []]
    if not all(name.strip() and colon for name, colon, _ in parts):
        raise ModelprintError("a --header has no name or no colon; write it as 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in parts}


def given(**settings: Any) -> dict[str, Any]:
    """The settings that the user gave; the rest keep the method's defaults."""
    return {name: value for name, value in settings.items() if value is not None}
