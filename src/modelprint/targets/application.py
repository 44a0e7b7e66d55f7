"""Applications that take a file and answer: at a URL, as a Python function, or by hand in a sheet."""

import base64
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from modelprint.core.budget import Budget
from modelprint.core.identity import said_of_itself
from modelprint.core.request import RequestFormat
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError, RequestFailedError, first_line
from modelprint.targets import answers, kserve
from modelprint.targets.client import Client, decoded

Send = Callable[[str, bytes], Any]  # (file name, file content) -> reply

LEAST_UNREADABLE = 4  # replies, before the first readable one, that end the check with an error
_NOT_WORTH_REPEATING = {403: "check the key", 404: "check the URL", 405: "check the URL"}


@dataclass
class Application:
    """A target that is asked one file at a time. A query's text is the name of its file."""

    name: str
    send: Send
    file: Callable[[Query], tuple[bytes, dict[str, Any] | None]]  # with what the record should keep of it
    is_speech: bool
    select: str | None = None
    host: str | None = None
    budget: Budget = field(default_factory=Budget)  # which `send` spends from, if it retries
    preflight: list[Exchange] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._readable = self._unreadable = 0
        try:
            self._path = jmespath.compile(self.select) if self.select else None
        except JMESPathError as error:
            raise ModelprintError(
                f"--select is not a JMESPath ({first_line(error)}); see jmespath.org"
            ) from error

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        for query in queries:
            spent, (content, about) = self.budget.spent, self.file(query)
            try:
                reply = self.send(query.text, content)
                answer = answers.read(reply, speech=self.is_speech, select=self._path)
            except RequestFailedError as error:
                self._unreadable += isinstance(error, answers.UnreadableError)
                if self._unreadable >= LEAST_UNREADABLE and not self._readable:
                    raise ModelprintError(str(error)) from error
                outcome: dict[str, Any] = {"failure": str(error), "status": error.status}
            else:
                self._readable += 1
                served = said_of_itself(decoded(reply) if isinstance(reply, str) else reply)
                # In a classifier of cars, say, such a field may be the answer itself.
                outcome = {
                    "reply": answer.model_dump(),
                    "served": {k: v for k, v in served.items() if answers.composed(v) != answer.text},
                }
            yield Exchange(
                query=query, request=about, queries=self.budget.spent - spent if self.host else 1, **outcome
            )


def to_function(function: Callable[[Any], Any]) -> Callable[[str, Any], Any]:
    def send(_: str, content: Any) -> Any:
        try:
            return function(content)
        except Exception as error:
            raise RequestFailedError(f"{type(error).__name__}: {first_line(error)}") from error

    return send


def to_sheet(cells: Mapping[str, str]) -> Send:
    def send(name: str, _: bytes) -> str:
        if not cells.get(name):
            raise RequestFailedError(f"the sheet has no answer for {name}")
        return cells[name]

    return send


def import_function(target: str) -> Callable[[Any], Any]:
    """`py:module:function`, with the working folder on the path as for `python -m`."""
    module, _, name = target.removeprefix("py:").partition(":")
    sys.path.insert(0, "")
    try:
        function: Callable[[Any], Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise ModelprintError(
            f"{target} could not be imported ({first_line(error)}); write py:module:function"
        ) from error
    finally:
        sys.path.remove("")
    return function


@contextmanager
def to_url(url: str, form: RequestFormat, budget: Budget) -> Iterator[Send]:
    def send(file_name: str, content: bytes) -> Any:
        kind = "audio/wav" if file_name.endswith(".wav") else "image/png"
        body: dict[str, Any]
        if model:
            body = model.request(content, is_speech=kind == "audio/wav")
        elif form.send == "multipart":
            body = {"files": {form.field_name or "file": (file_name, content, kind)}, "data": form.body}
        elif form.send == "base64":
            body = {"json": {**form.body, form.field_name or "inputs": base64.b64encode(content).decode()}}
        else:
            body = {
                "content": content,
                "headers": {"Content-Type": client.http.headers.get("Content-Type", kind)},
            }
        try:
            return model.answer(client.post(model.path, **body)) if model else client.post(None, **body)
        except RequestFailedError as error:
            if advice := _NOT_WORTH_REPEATING.get(error.status or 0):
                raise ModelprintError(f"{client.name} answered {error}; {advice}") from error
            if error.status in (400, 415, 422):
                raise RequestFailedError(f"{error}; check --send and --field", error.status) from error
            raise

    if form.body and form.send == "raw":
        raise ModelprintError("--body has no place beside a raw file; add --send multipart or --send base64")
    if form.send == "multipart" and any(isinstance(value, Mapping) for value in form.body.values()):
        raise ModelprintError("a form's fields cannot be nested; write that part of --body as a string")
    with Client(url, form, budget) as client:
        model = kserve.Model(client) if form.send == "kserve" else None
        yield send
