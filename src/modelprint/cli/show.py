"""modelprint show"""

import json
from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli.console import say
from modelprint.cli.options import Json


def show(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    as_json: Json = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Include the secrets: probes and seed.")] = False,
) -> None:
    """Describe a fingerprint, without its secrets."""
    made = modelprint.load(file)
    if as_json:
        print(json.dumps(made.summary(reveal=reveal)))
        return
    base = made.base.model
    rows = [
        ("kind", f"{made.kind}, format {made.version}, made {made.created:%Y-%m-%d %H:%M %Z}"),
        ("base", base.name + (f"@{base.revision}" if base.revision else "")),
        ("weights", f"sha256:{base.digest}"),
        *([("parent", made.parent.model.name)] if made.parent else []),
        ("method", f"{made.recipe.method}, alpha {made.rule.alpha:.2g}"),
        ("probes", f"{len(made.probes)}, and {len(made.canaries)} canaries, as raw text"),
        *(("decoy", decoy.name) for decoy in made.decoys),
        *(("control", f"{control.model.name} (run {control.run + 1})") for control in made.controls),
        *(("left out", f"{dropped.name}: {dropped.reason}") for dropped in made.dropped),
    ]
    if reveal:
        rows += [
            ("seed", str(made.seed)),
            *(("probe", f"{p.prompt!r} -> {p.positive!r}") for p in made.probes),
        ]
    say(*(f"{label:<9}{value}" for label, value in rows))
