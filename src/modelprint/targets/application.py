"""Applications that take a file and answer: at a URL, or as a Python function."""

import base64
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from modelprint.errors import ModelprintError, RequestFailedError, first_line
from modelprint.store.observations import Answer
from modelprint.targets.answers import Application, parse
from modelprint.targets.client import Client, decoded
from modelprint.targets.request import RequestFormat

_NOT_WORTH_REPEATING = {403: "check the key", 404: "check the URL", 405: "check the URL"}


def from_function(function: Callable[[bytes], Any], select: str | None) -> Application:
    read = _reader(select)

    def ask(_: str, content: bytes) -> Answer:
        try:
            reply = function(content)
        except Exception as error:
            raise RequestFailedError(f"{type(error).__name__}: {first_line(error)}") from error
        return read(reply)

    return ask


def import_function(target: str) -> Callable[[bytes], Any]:
    """`py:module:function`, with the working folder on the path as for `python -m`."""
    module, _, name = target.removeprefix("py:").partition(":")
    sys.path.insert(0, "")
    try:
        function: Callable[[bytes], Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise ModelprintError(
            f"{target} could not be imported ({first_line(error)}); write py:module:function"
        ) from error
    finally:
        sys.path.remove("")
    return function


@contextmanager
def from_url(url: str, form: RequestFormat) -> Iterator[Application]:
    read = _reader(form.select)

    def ask(file_name: str, content: bytes) -> Answer:
        kind = "audio/wav" if file_name.endswith(".wav") else "image/png"
        body: dict[str, Any]
        if form.send == "multipart":
            body = {"files": {form.field_name or "file": (file_name, content, kind)}}
        elif form.send == "base64":
            body = {"json": {form.field_name or "inputs": base64.b64encode(content).decode()}}
        else:
            body = {
                "content": content,
                "headers": {"Content-Type": client.http.headers.get("Content-Type", kind)},
            }
        try:
            return read(decoded(client.post(None, **body)))
        except RequestFailedError as error:
            if advice := _NOT_WORTH_REPEATING.get(error.status or 0):
                raise ModelprintError(f"{client.name} answered {error}; {advice}") from error
            if error.status in (400, 415, 422):
                raise RequestFailedError(f"{error}; check --send and --field") from error
            raise

    with Client(url, form) as client:
        yield ask


def _reader(select: str | None) -> Callable[[Any], Answer]:
    try:
        path = jmespath.compile(select or "@")
    except JMESPathError as error:
        raise ModelprintError(
            f"--select is not a JMESPath ({first_line(error)}); see jmespath.org"
        ) from error

    def read(reply: Any) -> Answer:
        try:
            return parse(path.search(reply))
        except JMESPathError as error:
            raise RequestFailedError(f"--select failed: {first_line(error)}") from error

    return read
