"""modelprint plan"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import modelprint
from modelprint.cli.console import say
from modelprint.cli.options import Json


def plan(
    p0: Annotated[
        list[float],
        typer.Option("--p0", help="An intact encoder's agreement. Repeat it for each row of a table."),
    ],
    p1: Annotated[
        list[float], typer.Option("--p1", help="A tampered encoder's agreement. Repeat it likewise.")
    ],
    alpha: Annotated[float, typer.Option(help="The rate of false alarms.")] = 0.05,
    beta: Annotated[float, typer.Option(help="The rate of misses.")] = 0.05,
    as_json: Json = False,
) -> None:
    """Size the twins paper's fixed binomial test, for the worst case of the given rates."""
    design = modelprint.plan(p0, p1, alpha, beta)
    if as_json:
        print(json.dumps(asdict(design)))
    else:
        say(
            f"Send {design.n} pairs, and accept the encoder if at least {design.threshold} agree.",
            f"False alarms: {design.false_alarm_rate:.2%}. Misses: {design.miss_rate:.2%}.",
        )
