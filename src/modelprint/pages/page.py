"""One self-contained page for a check of any kind."""

import shlex
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from modelprint.core import registry
from modelprint.core.protocols import Check
from modelprint.core.record import Record
from modelprint.core.results import Result
from modelprint.text import plain


def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("modelprint.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    )


def render(record: Record, check: Check[Any, Any], result: Result, *, name: str, probes: bool) -> str:
    """`name` is the record's file."""
    template = files(registry.PACKAGES[result.kind]).joinpath("report.html").read_text(encoding="utf-8")
    parts = registry.test_for(result.kind).page(check, record.exchanges, result)
    return (
        environment()
        .from_string(template)
        .render(
            record=record,
            result=result,
            made=check.fingerprint,
            conditions=check.conditions,
            secrets=probes,
            command=shlex.join(["modelprint", "report", f"./{name}", "--digest", result.digest]),
            **parts,
        )
    )
