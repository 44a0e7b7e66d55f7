"""A list of targets: one on each line, or a table with a `target` column."""

from pathlib import Path
from typing import NamedTuple

from modelprint.errors import ModelprintError
from modelprint.targets.tables import read_table, read_text

MAX_TARGETS = 10_000


class Target(NamedTuple):
    location: str
    model: str | None = None  # for a URL


def read_targets(path: Path) -> list[Target]:
    text = read_text(path)
    rows = read_table(path, text, ["target"])
    if rows is None and path.suffix.lower() in (".csv", ".tsv"):
        raise ModelprintError(
            f"{path} has no 'target' column; add a header, or list one target a line in a .txt file"
        )
    if rows is None:
        rows = [{"target": line.strip()} for line in text.split("\n")]
    targets = [
        Target(row["target"], row.get("model") or None)
        for row in rows
        if row.get("target")
        and not row["target"].startswith(("#", "```"))
        and row["target"].lower() != "target"
    ]
    if not 0 < len(targets) <= MAX_TARGETS:
        raise ModelprintError(f"{path} lists {len(targets):,} targets; give from 1 to {MAX_TARGETS:,}")
    return targets
