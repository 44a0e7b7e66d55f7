"""Reach an application."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from modelprint.core.budget import Budget
from modelprint.core.protocols import Target
from modelprint.core.request import is_url
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError
from modelprint.locations import shown
from modelprint.methods.twins.exact.renditions import ENCODER_QUERY, Rendition
from modelprint.methods.twins.exact.studio import Studio
from modelprint.methods.twins.results import Conditions
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.uploads import copy_names, loose_files
from modelprint.progress import SILENT, Reporter
from modelprint.store.files import as_path
from modelprint.targets.application import Application, import_function, to_function, to_sheet, to_url
from modelprint.targets.client import host, public_name
from modelprint.targets.sheet import read_sheet

# A URL, "py:module:function", a filled answer sheet, or a function of a file's bytes.
ApplicationLike = str | os.PathLike[str] | Callable[[bytes], Any]


class _Equipped:
    """An application, and what it takes to make its files. It answers for the encoder itself."""

    def __init__(self, application: Application, studio: Studio) -> None:
        self.name, self.host, self.preflight = application.name, application.host, application.preflight
        self.application, self.studio = application, studio

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        if list(queries) != [ENCODER_QUERY]:
            yield from self.application.ask(queries)
            return
        obstacle = None
        try:
            self.studio.ensure_encoder()
        except ModelprintError as error:
            obstacle = f"give the encoder with --encoder, as it could not be used ({error})"
        yield Exchange(query=ENCODER_QUERY, reply=obstacle, queries=0)


@contextmanager
def connect(
    fingerprint: IntegrityFingerprint, target: object, settings: Settings, budget: Budget, reporter: Reporter
) -> Iterator[tuple[Target, Conditions]]:
    if settings.method not in (None, fingerprint.method):
        raise ModelprintError(
            f"these pairs are not calibrated for that rule; make them with `twins --method {settings.method}`"
        )
    conditions = Conditions(beta=settings.own.get("beta", fingerprint.rule.beta))
    studio, loose = Studio(fingerprint, reporter), loose_files(fingerprint)

    def file(query: Query) -> tuple[bytes, dict[str, Any] | None]:
        rendition = Rendition.of(query)
        return studio.file(rendition) if rendition else (loose[query.text](), None)

    application = partial(
        Application,
        file=file,
        is_speech=fingerprint.input.modality == "speech",
        select=settings.request.select,
    )
    with ExitStack() as stack:
        studio.load = partial(studio.load_encoder, settings.own.get("encoder"), settings.options, stack)
        if callable(target):
            reached = application(getattr(target, "__name__", type(target).__name__), to_function(target))
        elif not isinstance(target, str | os.PathLike):
            raise ModelprintError("an integrity fingerprint is checked against an application, not a model")
        elif is_url(name := os.fspath(target)):
            send = stack.enter_context(to_url(name, settings.request, budget))
            reached = application(public_name(name), send, host=host(name), budget=budget)
        elif name.startswith("py:"):
            reached = application(name, to_function(import_function(name)))
        elif name.lower().endswith((".csv", ".tsv", ".txt")) and shown(name) == name:
            cells = read_sheet(as_path(name), sheet_files(fingerprint))
            # Sheets for the paper's method were once exported without any copy.
            has_controls = fingerprint.method == "default" or not copy_names(fingerprint).isdisjoint(cells)
            conditions = Conditions(beta=conditions.beta, has_controls=has_controls, takes_new_files=False)
            reached = application(name, to_sheet(cells))
        else:
            raise ModelprintError(
                f"{shown(name)} is not an application; give a URL, py:module:function or a filled answers.csv"
            )
        # An encoder that the caller names is checked before anything is sent.
        if fingerprint.reading and "encoder" in settings.own:
            studio.ensure_encoder()
        yield _Equipped(reached, studio), conditions


def sheet_files(fingerprint: IntegrityFingerprint) -> dict[str, Callable[[], bytes]]:
    """All that a check by hand may need, in the order of their names."""
    studio = Studio(fingerprint, SILENT)

    def content(rendition: Rendition) -> bytes:
        return studio.file(rendition)[0]

    exact = {one.file_name(): partial(content, one) for one in studio.for_a_sheet()}
    return dict(sorted((exact | loose_files(fingerprint)).items()))
