"""Options that several commands share."""

from typing import Annotated

import typer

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
