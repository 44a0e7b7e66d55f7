"""Reach an application."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from modelprint.core.budget import Budget
from modelprint.core.protocols import Target
from modelprint.core.request import is_url
from modelprint.core.settings import Settings
from modelprint.errors import ModelprintError
from modelprint.locations import shown
from modelprint.methods.twins.results import Conditions
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.uploads import all_files, copy_names
from modelprint.store.files import as_path
from modelprint.targets.application import Application, import_function, to_function, to_sheet, to_url
from modelprint.targets.client import host, public_name
from modelprint.targets.sheet import read_sheet

# A URL, "py:module:function", a filled answer sheet, or a function of a file's bytes.
ApplicationLike = str | os.PathLike[str] | Callable[[bytes], Any]


@contextmanager
def connect(
    fingerprint: IntegrityFingerprint, target: object, settings: Settings, budget: Budget
) -> Iterator[tuple[Target, Conditions]]:
    if settings.method not in (None, fingerprint.method):
        raise ModelprintError(
            f"these pairs are not calibrated for that rule; make them with `twins --method {settings.method}`"
        )
    conditions, files = (
        Conditions(beta=settings.own.get("beta", fingerprint.rule.beta)),
        all_files(fingerprint),
    )
    application = partial(
        Application,
        files=files,
        is_speech=fingerprint.input.modality == "speech",
        select=settings.request.select,
    )
    if callable(target):
        yield application(getattr(target, "__name__", type(target).__name__), to_function(target)), conditions
        return
    if not isinstance(target, str | os.PathLike):
        raise ModelprintError("an integrity fingerprint is checked against an application, not a model")
    name = os.fspath(target)
    if is_url(name):
        with to_url(name, settings.request, budget) as send:
            yield application(public_name(name), send, host=host(name), budget=budget), conditions
    elif name.startswith("py:"):
        yield application(name, to_function(import_function(name))), conditions
    elif name.lower().endswith((".csv", ".tsv", ".txt")) and shown(name) == name:
        cells = read_sheet(as_path(name), files)
        # Sheets for the paper's method were once exported without any copy.
        has_controls = fingerprint.method == "default" or not copy_names(fingerprint).isdisjoint(cells)
        yield application(name, to_sheet(cells)), conditions.model_copy(update={"has_controls": has_controls})
    else:
        raise ModelprintError(
            f"{shown(name)} is not an application; give a URL, py:module:function or a filled answers.csv"
        )
