"""A polite HTTP client that keeps its key to itself."""

import json
import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self
from urllib.parse import quote, unquote

import httpx
import pydantic_core
import tenacity

from modelprint.errors import ModelprintError, RequestFailedError, first_line
from modelprint.targets.request import DEFAULT_KEY_VARIABLE, RequestFormat

MAX_REPLY_BYTES = 16 << 20
ATTEMPTS, ATTEMPTS_AFTER_TIMEOUT = 5, 2
FIRST_WAIT, MAX_WAIT = 0.2, 120.0
CONNECT_TIMEOUT = 5.0
LEAST_SECRET = 8  # shorter values, such as "json", would be hidden in honest replies too
_FATAL = {401: "check the key", 402: "check the account's credit", 407: "check the proxy"}


class BusyError(RequestFailedError):
    """A failure that may pass."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message, status)
        self.wait = wait


class SilenceError(BusyError):
    """No reply came in time."""


def parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ModelprintError("the target is not a valid URL; check it") from error
    if not parsed.host:
        raise ModelprintError("the target's URL has no host; check it")
    return parsed


def public_name(url: str) -> str:
    """Without the parts that can hold a key."""
    return str(parse_url(url).copy_with(userinfo=b"", query=None, fragment=None))


def host(url: str) -> str:
    return parse_url(url).netloc.decode()


def decoded(text: str) -> Any:
    """A reply's JSON, or its text if it has none."""
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        return text


class Client:
    """For one host, and safe to share between threads.

    It follows no redirect, which would carry the probes elsewhere, and takes no compression,
    which has no size cap.
    """

    def __init__(self, url: str, form: RequestFormat, key_header: str = "Authorization") -> None:
        self.url, self.name, self.form = parse_url(url), public_name(url), form
        limits = (form.timeout, form.concurrency, form.rate, form.max_queries)
        if any(limit is not None and not limit > 0 for limit in limits):
            raise ModelprintError("the timeout, concurrency, rate and query limit must be above zero")
        key = os.environ.get(form.api_key_env, "").strip()
        if not key and form.api_key_env != DEFAULT_KEY_VARIABLE:
            raise ModelprintError(f"the variable {form.api_key_env} is not set; export the key in it")
        if not all(
            text.isascii() and text.isprintable() for text in (key, *form.headers, *form.headers.values())
        ):
            raise ModelprintError("the key or a header has a character that HTTP does not allow; check them")
        headers = httpx.Headers({"Accept-Encoding": "identity"})
        if key:
            headers[key_header] = f"Bearer {key}" if key_header == "Authorization" else key
        headers.update(form.headers)
        self._secrets = _spellings(key, form, self.url)
        timeout = httpx.Timeout(form.timeout, connect=min(form.timeout, CONNECT_TIMEOUT))
        # Loading certificates takes longer than several local requests.
        self.http = httpx.Client(headers=headers, timeout=timeout, verify=self.url.scheme == "https")
        self._at = cache(lambda path: self.url.copy_with(path=path))
        self.spent = 0  # queries, retries included
        self.closed = threading.Event()
        self._lock, self._next_start, self._has_answered = threading.Lock(), 0.0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.http.close()

    @property
    def left(self) -> int | None:
        """Queries until the cap, if there is one."""
        return self.form.max_queries and self.form.max_queries - self.spent

    def get(self, path: str) -> str | None:
        """One try, with a short wait; None if the server has no such page."""
        with suppress(RequestFailedError):
            return self._send("GET", path, {"timeout": min(self.form.timeout, CONNECT_TIMEOUT)})
        return None

    def post(
        self,
        path: str | None,
        *,
        queries: int = 1,
        on_attempt: Callable[[], None] = lambda: None,
        **body: Any,
    ) -> str:
        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
            if asked is None:
                return FIRST_WAIT * 2.0 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
            with self._lock:  # the other threads wait too
                self._next_start = max(self._next_start, time.monotonic() + asked)
            return 0.0

        def stop(state: tenacity.RetryCallState) -> bool:
            silent = isinstance(state.outcome and state.outcome.exception(), SilenceError)
            return state.attempt_number >= (ATTEMPTS_AFTER_TIMEOUT if silent else ATTEMPTS)

        def attempt() -> str:
            self._take_turn(queries)
            on_attempt()
            return self._send("POST", path, body)

        busy = tenacity.retry_if_exception_type(BusyError)
        return tenacity.Retrying(retry=busy, wait=wait, stop=stop, reraise=True)(attempt)

    def _take_turn(self, queries: int) -> None:
        with self._lock:
            if self.left is not None and queries > self.left:
                raise RequestFailedError(f"not sent, as it would pass --max-queries {self.form.max_queries}")
            self.spent += queries
            start = max(self._next_start, time.monotonic())
            self._next_start = start + (1 / self.form.rate if self.form.rate else 0)
        if self.closed.wait(start - time.monotonic()):
            raise RequestFailedError("not sent, as the check was stopped")

    def _send(self, method: str, path: str | None, arguments: dict[str, Any]) -> str:
        url = self.url if path is None else self._at(path)
        deadline, content = time.monotonic() + self.form.timeout, bytearray()
        silence = SilenceError(f"no reply came in {self.form.timeout:g} s")
        try:
            with self.http.stream(method, url, **arguments) as response:
                for chunk in response.iter_raw():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise RequestFailedError(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise silence
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = f"cannot connect to {self.name} ({self._hidden(first_line(error))})"
            if self._has_answered:  # it may be restarting
                raise BusyError(cause) from error
            raise ModelprintError(f"{cause}; check that it is running") from error
        except httpx.TimeoutException as error:
            raise silence from error
        except httpx.TransportError as error:
            raise BusyError(f"the connection failed ({type(error).__name__})") from error
        self._has_answered = True
        text = self._hidden(content.decode("utf-8-sig", errors="replace"))
        self._check(response, text, method)
        return text

    def _check(self, response: httpx.Response, text: str, method: str) -> None:
        status = response.status_code
        advice = "give the final URL" if 300 <= status < 400 else _FATAL.get(status)
        if advice and method == "POST":
            raise ModelprintError(f"{self.name} answered HTTP {status}{_gist(text)}; {advice}")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            wait = _retry_after(response.headers)
            if wait is not None and wait > MAX_WAIT:
                raise ModelprintError(
                    f"{self.name} asks for a wait of {wait:.0f} s; run this again after that"
                )
            raise BusyError(f"HTTP {status}{_gist(text)}", status, wait)
        if status >= 300:
            raise RequestFailedError(f"HTTP {status}{_gist(text)}", status)
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise RequestFailedError("the reply is compressed, though we asked for it plain")

    def _hidden(self, text: str) -> str:
        """A reply may quote the key, and replies reach messages and records."""
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text


def error_message(reply: Any) -> str:
    """The message in any of the usual error bodies."""
    while isinstance(reply, dict) and (
        key := next((k for k in ("error", "message", "detail") if reply.get(k)), None)
    ):
        reply = reply[key]
    return " ".join(str(reply).split())[:300]


def _gist(text: str) -> str:
    message = error_message(decoded(text))
    return f" ({message})" if message and not message.startswith("<") else ""


def _spellings(key: str, form: RequestFormat, url: httpx.URL) -> list[str]:
    """Longest first, as one may contain another."""
    in_headers = [part for value in form.headers.values() for part in (value, *value.split()[-1:])]
    others = [*in_headers, unquote(url.password), *(value for _, value in url.params.multi_items())]
    secrets = {value for value in others if len(value) >= LEAST_SECRET} | ({key} if len(key) >= 4 else set())
    escaped = {json.dumps(secret)[1:-1] for secret in secrets}
    variants = {quote(secret, safe="") for secret in secrets} | {text.replace("/", "\\/") for text in escaped}
    return sorted(secrets | escaped | variants, key=len, reverse=True)


def _retry_after(headers: httpx.Headers) -> float | None:
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            return max(0.0, read())
    return None
