"""modelprint show"""

import json
from pathlib import Path
from typing import Annotated

import typer

import modelprint
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import Json


def show(
    file: Annotated[Path, typer.Argument(help="A fingerprint file.")],
    as_json: Json = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Include the secrets: probes and seed.")] = False,
) -> None:
    """Describe a fingerprint, without its secrets."""
    from modelprint.api.signing import attestations
    from modelprint.core.documents import seals_of
    from modelprint.core.registry import test_for
    from modelprint.store.ledger import Ledger

    made = modelprint.load(file)
    ledger, (rows, fields) = (
        Ledger(made, file, ConsoleReporter()),
        test_for(made.kind).describe(made, reveal=reveal),
    )
    disclosed = {name: sorted(positions) for name, positions in ledger.recipients().items()}
    said = attestations(file, seals_of(made))
    if as_json:
        fields["attestations"] = [one.model_dump(mode="json") for one in said]
        public = {"format", "kind", "version", "created", "made_with", "rule", *["seed"] * reveal}
        shared = made.model_dump(mode="json", include=public) | {"method": made.method}
        print(json.dumps(shared | fields | {"digest": ledger.digest, "disclosed": disclosed}))
        return
    rows = [
        ("kind", f"{made.kind}, format {made.version}, made {made.created:%Y-%m-%d %H:%M %Z}"),
        ("digest", ledger.digest),
        *(("seal", str(one)) for one in said),
        ("rule", made.rule.name),
        *([("excerpt", f"{made.size} of {len(made.excerpt.hashes)}")] if made.excerpt else []),
        *rows,
        *(("sent", f"{len(positions)} of {made.size} to {name}") for name, positions in disclosed.items()),
        *[("seed", str(made.seed))] * reveal,
    ]
    say(*(f"{label:<9}{value}" for label, value in rows))
