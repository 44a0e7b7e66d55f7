"""Verdicts as lines of text."""

import json

import typer

import modelprint
from modelprint.cli.console import say

EXIT_CODES = {"derived": 0, "intact": 0, "not-detected": 1, "tampered": 1, "inconclusive": 3}


def conclude(result: "modelprint.LineageResult | modelprint.IntegrityResult", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        say(*describe(result))
    raise typer.Exit(EXIT_CODES[result.verdict])


def describe(result: "modelprint.LineageResult | modelprint.IntegrityResult") -> list[str]:
    subject, figures = _lineage(result) if result.kind == "lineage" else _integrity(result)
    limit = f"alpha {result.alpha:.2g}" if result.method == "default" else "the paper's rule decides"
    figures.insert(-1, ("p-value", f"{result.p_value:.2g} ({limit})"))
    figures.append(("digest", result.digest))
    return [
        f"{result.verdict}: {result.target}, against the fingerprint of {subject}",
        result.reason,
        "",
        *(f"  {label:<9}{value}" for label, value in figures),
        "",
        *result.caveats,
    ]


def _lineage(result: "modelprint.LineageResult") -> tuple[str, list[tuple[str, str]]]:
    figures = []
    if scores := result.scores:
        controls = [score for _, score in scores.controls]
        parent = "" if scores.parent is None else f", parent {scores.parent:.2f}"
        known = f"controls {min(controls):.2f} to {max(controls):.2f}{parent}, base {scores.base:.2f}"
        figures.append(("score", f"{scores.suspect:.2f} (threshold {scores.threshold:.2f}; {known})"))
    return result.base, [*figures, ("queries", f"{result.queries}, seeing {result.seen}")]


def _integrity(result: "modelprint.IntegrityResult") -> tuple[str, list[tuple[str, str]]]:
    figures = [
        ("agree", f"{tally.agreed} of {tally.answered} {kind} pairs") for kind, tally in result.pairs.items()
    ]
    failed = f", of which {result.failures} failed" if result.failures else ""
    return result.encoder, [*figures, ("queries", f"{result.queries}{failed}, seeing {result.output}")]
