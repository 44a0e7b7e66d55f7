"""Applications that take a file and answer: at a URL, or as a Python function."""

import base64
import importlib
import json
import mimetypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import jmespath
import tenacity
from jmespath.exceptions import JMESPathError

from modelprint.errors import ModelprintError, first_line
from modelprint.targets.answers import Answer, Application, RequestFailedError, parse
from modelprint.targets.request import DEFAULT_KEY_VARIABLE, RequestFormat

MAX_REPLY_BYTES = 16 << 20
ATTEMPTS = 3
MAX_WAIT = 60.0
_NOT_WORTH_REPEATING = {
    401: "check the key",
    403: "check the key",
    404: "check the URL",
    405: "check the URL",
}


class _BusyError(RequestFailedError):
    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


def public_name(url: str) -> str:
    """Without the parts that can hold a key."""
    try:
        return str(httpx.URL(url).copy_with(userinfo=b"", query=None, fragment=None))
    except httpx.InvalidURL as error:
        raise ModelprintError("the target is not a valid URL; check it") from error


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
    read, name = _reader(form.select), public_name(url)
    key = os.environ.get(form.api_key_env, "").strip()
    if not key and form.api_key_env != DEFAULT_KEY_VARIABLE:
        raise ModelprintError(f"the variable {form.api_key_env} is not set; export the key in it")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if not all(
        text.isascii() and text.isprintable() for text in (key, *form.headers, *form.headers.values())
    ):
        raise ModelprintError("the key or a header has a character that HTTP does not allow; check them")
    secrets = [secret for secret in (key, *form.headers.values()) if len(secret) >= 8]

    def wait(state: tenacity.RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
        return min(MAX_WAIT, asked if asked is not None else 0.25 * 2.0**state.attempt_number)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_BusyError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        reraise=True,
    )
    def ask(file_name: str, content: bytes) -> Answer:
        text = _post(client, url, name, form, file_name, content)
        for secret in secrets:  # a reply may quote the key, and replies reach messages
            text = text.replace(secret, "[hidden]")
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            reply = text
        return read(reply)

    # No redirects, which would carry the files elsewhere, and no compression, which has no size cap.
    with httpx.Client(headers=headers | {"Accept-Encoding": "identity"}, timeout=form.timeout) as client:
        client.headers.update(form.headers)
        yield ask


def _post(
    client: httpx.Client, url: str, name: str, form: RequestFormat, file_name: str, content: bytes
) -> str:
    kind = "audio/wav" if file_name.endswith(".wav") else mimetypes.guess_type(file_name)[0]
    body: dict[str, Any]
    if form.send == "multipart":
        body = {"files": {form.field_name or "file": (file_name, content, kind)}}
    elif form.send == "base64":
        body = {"json": {form.field_name or "inputs": base64.b64encode(content).decode()}}
    else:
        body = {"content": content, "headers": {"Content-Type": client.headers.get("Content-Type", kind)}}
    deadline = time.monotonic() + form.timeout
    try:
        with client.stream("POST", url, **body) as response:
            _check_status(response, name)
            reply = bytearray()
            for chunk in response.iter_raw():
                reply += chunk
                if len(reply) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                    raise RequestFailedError(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB, or too slow")
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ModelprintError(
            f"cannot connect to {name} ({first_line(error)}); check that it is running"
        ) from error
    except httpx.TransportError as error:
        raise _BusyError(type(error).__name__) from error
    return reply.decode("utf-8-sig", errors="replace")


def _check_status(response: httpx.Response, name: str) -> None:
    status = response.status_code
    if advice := "give the final URL" if 300 <= status < 400 else _NOT_WORTH_REPEATING.get(status):
        raise ModelprintError(f"{name} answered HTTP {status}; {advice}")
    if status in (408, 429) or status >= 500:
        after = response.headers.get("Retry-After", "")
        raise _BusyError(f"HTTP {status}", float(after) if after.isdecimal() else None)
    if status >= 400:
        raise RequestFailedError(f"HTTP {status}; check --send and --field")
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise RequestFailedError("the reply is compressed, though we asked for it plain")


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
