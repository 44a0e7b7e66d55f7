"""Reach an application."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from pydantic import JsonValue

from modelprint.core.budget import Budget
from modelprint.core.protocols import Target
from modelprint.core.request import is_url
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError
from modelprint.locations import shown
from modelprint.methods.twins.exact.renditions import Rendition
from modelprint.methods.twins.exact.studio import Studio
from modelprint.methods.twins.results import Conditions
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.source import EncoderSource
from modelprint.methods.twins.spoken.schema import Clip, Topic
from modelprint.methods.twins.uploads import copy_names, loose_files
from modelprint.progress import SILENT, Reporter
from modelprint.store.files import as_path
from modelprint.targets.application import Application, import_function, to_function, to_sheet, to_url
from modelprint.targets.client import host, public_name
from modelprint.targets.sheet import read_sheet

if TYPE_CHECKING:
    from modelprint.methods.twins.spoken.placing import Placer

# A URL, "py:module:function", a filled answer sheet, or a function of a file's bytes.
ApplicationLike = str | os.PathLike[str] | Callable[[bytes], Any]


class _FileMaker:
    """Makes each query's file, and answers the questions that are for this side."""

    def __init__(self, source: EncoderSource, reporter: Reporter) -> None:
        self.source, self.reporter = source, reporter
        self.studio, self.loose = (
            Studio(source.fingerprint, reporter, source),
            loose_files(source.fingerprint),
        )

    def file(self, query: Query) -> tuple[bytes, dict[str, Any] | None]:
        if clip := Clip.of(query):
            content = self._clips.file(clip)
            return content, {"sha256": hashlib.sha256(content).hexdigest()}
        rendition = Rendition.of(query)
        return self.studio.file(rendition) if rendition else (self.loose[query.text](), None)

    def answer(self, query: Query) -> JsonValue:
        if clip := Clip.of(query):
            return self._clips.answer(cast(Topic, query.settings["topic"]), clip)
        try:
            _ = self._clips if self.source.fingerprint.has_blends else self.source.encoder
        except ModelprintError as error:
            return f"give the encoder with --encoder, as it could not be used ({error})"
        return None

    @cached_property
    def _clips(self) -> "Placer":
        encoder = self.source.encoder  # first, as it says if PyTorch is missing
        from modelprint.methods.twins.spoken.placing import Placer

        return Placer(self.source.fingerprint, encoder, self.source.head, self.reporter)


class _Equipped:
    """An application, and what it takes to make its files."""

    def __init__(self, application: Application, maker: _FileMaker) -> None:
        self.name, self.host, self.preflight = application.name, application.host, application.preflight
        self.application, self.maker = application, maker

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        for query in queries:
            if query.role == "preflight":
                yield Exchange(query=query, reply=self.maker.answer(query), queries=0)
        yield from self.application.ask([query for query in queries if query.role != "preflight"])


@contextmanager
def connect(
    fingerprint: IntegrityFingerprint, target: object, settings: Settings, budget: Budget, reporter: Reporter
) -> Iterator[tuple[Target, Conditions]]:
    if settings.method not in (None, fingerprint.method):
        raise ModelprintError(
            f"these pairs are not calibrated for that rule; make them with `twins --method {settings.method}`"
        )
    conditions = Conditions(beta=settings.own.get("beta", fingerprint.rule.beta))
    with ExitStack() as stack:
        source = EncoderSource(fingerprint, settings.own.get("encoder"), settings.options, stack)
        maker = _FileMaker(source, reporter)
        application = partial(
            Application,
            file=maker.file,
            is_speech=fingerprint.input.modality == "speech",
            select=settings.request.select,
        )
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
        if source.given and (fingerprint.reading or fingerprint.has_blends):
            _ = source.encoder
        yield _Equipped(reached, maker), conditions


def sheet_files(fingerprint: IntegrityFingerprint) -> dict[str, Callable[[], bytes]]:
    """All that a check by hand may need, in the order of their names."""
    studio = Studio(fingerprint, SILENT)

    def content(rendition: Rendition) -> bytes:
        return studio.file(rendition)[0]

    exact = {one.file_name(): partial(content, one) for one in studio.for_a_sheet()}
    return dict(sorted((exact | loose_files(fingerprint)).items()))
