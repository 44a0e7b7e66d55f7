"""modelprint fingerprint"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import modelprint
from modelprint.cli import groups
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import Overwrite


def _search(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Search (defaults: ours / the paper's)")


def _paper(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="With --method paper")


def _models(text: str) -> Any:
    return typer.Option(metavar="MODEL", help=text)


def fingerprint(
    model: Annotated[str, typer.Argument(help="A Hugging Face id or a folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write. Keep it secret.")],
    control: Annotated[
        list[str] | None, _models("An unrelated model. Repeat it; replaces the default panel.")
    ] = None,
    decoy: Annotated[
        list[str] | None, _models("An unrelated model to search against; replaces the defaults.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _models("Keep its training run out of default controls and decoys.")
    ] = None,
    parent: Annotated[str | None, _models("The public model that MODEL was fine-tuned from.")] = None,
    chat: Annotated[
        bool, typer.Option("--chat", help="Make probes for APIs that only chat. MODEL must be a chat model.")
    ] = False,
    method: Annotated[
        Literal["default", "paper"], typer.Option(help="Ours, or LLMPrint as published.")
    ] = "default",
    alpha: Annotated[float, typer.Option(help="The share of independent models that may be accused.")] = 0.01,
    seed: Annotated[int | None, typer.Option(help="Random unless given. It can rebuild the probes.")] = None,
    overwrite: Overwrite = False,
    probes: Annotated[int | None, _search("How many probes: 40 / 300.")] = None,
    steps: Annotated[int | None, _search("Steps for each probe: up to 18 / 1000.")] = None,
    candidates: Annotated[int | None, _search("Changes tried in each step: 24 / 512.")] = None,
    search_top_k: Annotated[int | None, _search("Replacements offered at each position: 64 / 256.")] = None,
    suffix_length: Annotated[int | None, _search("Tokens in the suffix: up to 12 / 20.")] = None,
    base_prompt: Annotated[str | None, _search("The text before the suffix.")] = None,
    margin_weight: Annotated[float | None, _paper("α in Eq. 1: 0.5.")] = None,
    robustness_weight: Annotated[float | None, _paper("β in Eq. 3: 1.")] = None,
    placeholder: Annotated[str | None, _paper("The token that fills the first suffix: x.")] = None,
    pairs: Annotated[Literal["category", "random"] | None, _paper("Where word pairs come from.")] = None,
    *,
    loading: groups.Loading,
    spreading: groups.Spreading,
) -> None:
    """Make prompts that only a language model's relatives answer alike."""
    made = modelprint.fingerprint(
        model,
        output,
        controls=control or (),
        decoys=decoy or (),
        exclude=exclude or (),
        parent=parent,
        chat=chat,
        method=method,
        alpha=alpha,
        seed=seed,
        overwrite=overwrite,
        options=loading,
        reporter=ConsoleReporter(),
        **spreading,
        probes=probes,
        steps=steps,
        candidates=candidates,
        top_k=search_top_k,
        suffix_length=suffix_length,
        base_prompt=base_prompt,
        margin_weight=margin_weight,
        robustness_weight=robustness_weight,
        placeholder=placeholder,
        pairs=pairs,
    )
    say(f"Wrote {output}: {len(made.probes)} probes, calibrated on {made.runs} controls. Keep it secret.")
