"""Verdicts as lines of text."""

import json

import typer

import modelprint
from modelprint.cli.console import say
from modelprint.errors import ModelprintError


def check_expected(verdict: str | None, verdicts: tuple[str, str]) -> None:
    if verdict not in (None, *verdicts):
        raise ModelprintError(f"--expect takes {' or '.join(verdicts)} here; give one of those")


def conclude(result: "modelprint.Answer", as_json: bool, expected: str | None = None) -> None:
    show(result, as_json)
    is_settled = expected and result.verdict in result.VERDICTS
    raise typer.Exit(int(result.verdict != expected) if is_settled else result.exit_code)


def show(result: "modelprint.Answer", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        say(*result.lines())
