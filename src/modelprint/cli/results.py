"""Verdicts as lines of text."""

import json

import typer

import modelprint
from modelprint.cli.console import say


def conclude(result: "modelprint.Result", as_json: bool) -> None:
    show(result, as_json)
    raise typer.Exit(result.exit_code)


def show(result: "modelprint.Result", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        say(*describe(result))


def describe(result: "modelprint.Result") -> list[str]:
    figures = result.figures()
    limit = f"alpha {result.alpha:.2g}" if result.method == "default" else "the paper's rule decides"
    figures.insert(-1, ("p-value", f"{result.p_value:.2g} ({limit}; {result.guarantee})"))
    figures += [
        ("control" if one.holds else "FAILED", f"{one.passed} of {one.total} {one.about}")
        for one in result.controls
    ]
    reasons = [result.reason]
    if stated := result.recorded:
        reasons += [
            f"The record says {stated.verdict} (p-value {stated.p_value:.2g}), under {stated.rule}: "
            f"{stated.reason}",
            f"The verdict above is how today's rule, {result.rule}, reads the same evidence.",
        ]
    return [
        f"{result.verdict}: {result.target}, against the fingerprint of {result.subject}",
        *reasons,
        "",
        *(f"  {label:<9}{value}" for label, value in [*figures, ("digest", result.digest)]),
        "",
        *result.caveats,
    ]
