"""modelprint pin"""

from pathlib import Path
from typing import Annotated, Literal

import typer

import modelprint
from modelprint.cli import groups, options
from modelprint.cli.console import ConsoleReporter, say


def pin(
    source: Annotated[
        str,
        typer.Argument(
            help="A Hugging Face id, a folder, a .gguf file, an API's URL, or py:module:function."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    texts: Annotated[
        Path | None, typer.Option(help="Embeddings: passages like those in your index, one on each line.")
    ] = None,
    access: Annotated[
        Literal["top-k", "greedy", "samples"] | None,
        typer.Option(help="How much of a language model's URL to use; by default the most."),
    ] = None,
    alpha: Annotated[float, typer.Option(help="The rate of false alarms.")] = 0.01,
    seed: Annotated[int | None, typer.Option(help="Fixes the secret prompts.")] = None,
    overwrite: options.Overwrite = False,
    *,
    request: groups.Requests,
    loading: groups.Loading,
) -> None:
    """Pin a language or embedding model as it is now, to check later that an API still serves it."""
    made = modelprint.pin(
        source, output, texts=texts, access=access, alpha=alpha, seed=seed, overwrite=overwrite,
        request=request, options=loading, reporter=ConsoleReporter(),
    )  # fmt: skip
    say(f"Wrote {output}: {made.size} {made.ITEMS}, for {made.subject.name}. Keep it secret.")
