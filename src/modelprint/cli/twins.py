"""modelprint twins, export and sharpen"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import modelprint
from modelprint.cli import groups, options
from modelprint.cli.console import ConsoleReporter, say
from modelprint.store.files import check_destination

Channels = tuple[float, float, float] | None
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write. Keep it secret.")]
TwinsFile = Annotated[Path, typer.Argument(help="A fingerprint made by `twins`.")]


def _pipeline(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="The application's pipeline")


def _search(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Search (defaults: ours / the paper's)")


def twins(
    encoder: Annotated[str, typer.Argument(help="A Hugging Face id or a folder.")],
    samples: Annotated[
        Path, typer.Option(help="A folder of pictures or clips, like the application's inputs.")
    ],
    output: Output,
    method: Annotated[Literal["default", "paper"], typer.Option(help="Ours, or the paper's.")] = "default",
    seed: Annotated[int | None, typer.Option(help="Random unless given.")] = None,
    overwrite: options.Overwrite = False,
    size: Annotated[int | None, _pipeline("Images are resized to this square.")] = None,
    crop: Annotated[int | None, _pipeline("Then this square is cut from their centre.")] = None,
    mean: Annotated[Channels, _pipeline("Three means for normalisation.")] = None,
    std: Annotated[Channels, _pipeline("Three deviations for normalisation.")] = None,
    pooling: Annotated[
        Literal["auto", "cls", "mean", "all"], _pipeline("The part of the output in use.")
    ] = "auto",
    input_path: Annotated[
        list[str] | None,
        _pipeline("A step before the preprocessing: jpeg:90, resize:160:bilinear or resample:8000."),
    ] = None,
    seconds: Annotated[float, _search("The length of speech twins.")] = 1.1,
    exact_pairs: Annotated[int | None, _search("Exact pairs of pictures: 6.")] = None,
    pairs: Annotated[int | None, _search("Loose sensitive pairs: 12, or 28 for speech / 53.")] = None,
    steps: Annotated[int | None, _search("Steps for each of those: 50, or 150 for speech / 1000.")] = None,
    epsilon: Annotated[
        float | None, _search("The largest change to a value: 16/255; 0.02 for speech.")
    ] = None,
    learning_rate: Annotated[float | None, _search("η: in proportion to epsilon / 0.001.")] = None,
    batch: Annotated[int | None, _search("Pairs searched together: as memory allows.")] = None,
    importance: Annotated[
        bool | None, _search("The paper's method: scale its noise by importance, as published.")
    ] = None,
    similarity_band: Annotated[
        tuple[float, float] | None, _search("The paper's method: what sets γ, 0.8 0.999.")
    ] = None,
    *,
    loading: groups.Loading,
    spreading: groups.Spreading,
) -> None:
    """Make input pairs that only the intact image or speech encoder sees as the same."""
    made = modelprint.twins(
        encoder,
        samples,
        output,
        method=method,
        preprocessing=modelprint.Preprocessing(size, mean, std, pooling, seconds, crop),
        seed=seed,
        overwrite=overwrite,
        options=loading,
        reporter=ConsoleReporter(),
        **spreading,
        exact_pairs=exact_pairs,
        pairs=pairs,
        steps=steps,
        epsilon=epsilon,
        learning_rate=learning_rate,
        batch=batch,
        importance=importance,
        similarity_band=similarity_band,
        input_path=input_path,
    )
    say(f"Wrote {output}: {len(made.pairs)} pairs. Keep it secret.")


def export(
    file: TwinsFile, output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")]
) -> None:
    """Write the twins and an answer sheet, for an application that is used by hand."""
    sheet = modelprint.export(file, output)
    say(f"Give the application each file in {output}, write its answers in {sheet}, then verify that sheet.")


def sharpen(
    file: TwinsFile,
    target: Annotated[str, typer.Argument(help="A deployment that is known to hold the intact encoder.")],
    output: Output,
    overwrite: options.Overwrite = False,
    *,
    request: groups.Posting,
) -> None:
    """Fit twins to a known-good deployment, for later checks of that application."""
    check_destination(output, overwrite=overwrite)
    fitted = modelprint.sharpen(file, target, request=request, reporter=ConsoleReporter())
    modelprint.save(fitted, output, overwrite=overwrite)
    say(f"Wrote {output}: {len(fitted.pairs)} pairs. Keep it secret.")
