"""modelprint show"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import modelprint
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import Json

if TYPE_CHECKING:
    from modelprint.store.schema import ModelIdentity

Rows = list[tuple[str, str]]


def show(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    as_json: Json = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Include the secrets: probes and seed.")] = False,
) -> None:
    """Describe a fingerprint, without its secrets."""
    from modelprint.store.ledger import Ledger

    made = modelprint.load(file)
    ledger = Ledger(made, file, ConsoleReporter())
    disclosed = {name: sorted(positions) for name, positions in ledger.recipients().items()}
    if as_json:
        print(json.dumps(made.summary(reveal=reveal) | {"digest": ledger.digest, "disclosed": disclosed}))
        return
    rows = [
        ("digest", ledger.digest),
        *([("excerpt", f"{made.size} of {len(made.excerpt.hashes)}")] if made.excerpt else []),
        *(_lineage(made, reveal) if made.kind == "lineage" else _integrity(made)),
        *(("sent", f"{len(positions)} of {made.size} to {name}") for name, positions in disclosed.items()),
    ]
    first = ("kind", f"{made.kind}, format {made.version}, made {made.created:%Y-%m-%d %H:%M %Z}")
    say(*(f"{label:<9}{value}" for label, value in [first, *rows, *[("seed", str(made.seed))] * reveal]))


def _identity(label: str, model: "ModelIdentity") -> Rows:
    revision = f"@{model.revision}" if model.revision else ""
    return [(label, model.name + revision), ("weights", f"sha256:{model.digest}")]


def _integrity(made: "modelprint.IntegrityFingerprint") -> Rows:
    spec = made.input
    shape = (
        f"{spec.size / spec.sample_rate:g} s at {spec.sample_rate} Hz"
        if spec.sample_rate
        else f"{spec.size} pixels square"
    )
    return [
        *_identity("encoder", made.encoder),
        ("method", made.recipe.method),
        ("files", f"{spec.modality}, {shape}"),
        *(("path", step) for step in made.recipe.input_path),
        *(("pairs", f"{made.count(kind)} {kind}") for kind in made.rates["labels"]),
        *(("finds", f"from {output}: {'; '.join(names)}") for output, names in made.covered.items() if names),
        *([("fitted", f"to {made.sharpened_on}")] if made.sharpened_on else []),
    ]


_SENT_AS = {"raw": "raw text", "chat": "a user's messages"}


def _lineage(made: "modelprint.LineageFingerprint", reveal: bool) -> Rows:
    return [
        *_identity("base", made.base.model),
        *([("parent", made.parent.model.name)] if made.parent else []),
        ("method", f"{made.recipe.method}, alpha {made.rule.alpha:.2g}"),
        ("probes", f"{len(made.probes)}, and {len(made.canaries)} canaries, as {_SENT_AS[made.prompt_mode]}"),
        *(("decoy", decoy.name) for decoy in made.decoys),
        *(("control", f"{control.model.name} (run {control.run + 1})") for control in made.controls),
        *(("left out", f"{dropped.name}: {dropped.reason}") for dropped in made.dropped),
        *(("probe", f"{probe.prompt!r} -> {probe.positive!r}") for probe in made.probes if reveal),
    ]
