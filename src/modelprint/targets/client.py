"""A polite HTTP client that keeps its key to itself."""

import math
import os
import random
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self, cast

import httpx
import pydantic_core
import tenacity

from modelprint.core.budget import Budget
from modelprint.core.request import DEFAULT_KEY_VARIABLE, RequestFormat
from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.locations import address, names_credential
from modelprint.targets.connection import CONNECT_TIMEOUT, UNREACHABLE, Connection
from modelprint.targets.secrets import Secrets

MAX_REPLY_BYTES = 16 << 20
ATTEMPTS, FEW_ATTEMPTS = 5, 2
FIRST_WAIT, MAX_WAIT = 0.2, 120.0
# After each 429, as multiples of FIRST_WAIT. They come to 75 s, which outlasts a quota for each minute.
QUOTA_WAITS = (5, 10, 20, 40, 75, 100, 125)
WAITS_BELIEVED = 3  # after so many, a server that still refuses has asked for too little
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_FATAL = {401: "check the key", 402: "check the account's credit", 407: "check the proxy"}


class BusyError(RequestFailedError):
    """A failure that may pass."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message, status)
        self.wait = wait


class SilenceError(BusyError):
    """No reply came in time."""


class ReportedError(BusyError):
    """An error with status 200. It may pass, or be a filter's, so it is tried just once more."""


def parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        # The cause may quote a password.
        raise ModelprintError("the target is not a valid URL; check it") from None
    if not parsed.host:
        raise ModelprintError("the target's URL has no host; check it")
    parts = address(url)
    if parts and re.search(r"[/?#]", parts.user):  # part of the password would be taken for the host
        raise ModelprintError("the target's URL has a /, ? or # before its @; percent-encode it")
    if not 0 <= (parsed.port or 0) < 1 << 16:
        raise ModelprintError("the target's URL has an impossible port; check it")
    return parsed


def public_name(url: str) -> str:
    """Without the parts that can hold a key."""
    return str(address(str(parse_url(url).copy_with(userinfo=b"", query=None, fragment=None))))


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

    def __init__(
        self, url: str, form: RequestFormat, budget: Budget, key_header: str = "Authorization"
    ) -> None:
        self.url, self.name, self.form = parse_url(url), public_name(url), form
        limits = (form.timeout, form.concurrency, form.rate)
        if any(limit is not None and not limit > 0 for limit in limits):
            raise ModelprintError("the timeout, concurrency and rate must be above zero")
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
        self.body_credentials = {
            name: value
            for name, value in form.body.items()
            if isinstance(value, str) and names_credential(name)
        }
        self.secrets = Secrets(url, {**form.headers, **self.body_credentials}, key)
        self._connection = Connection(self.url, headers)
        self.http = self._connection.http
        self._at = cache(lambda path: self.url.copy_with(path=path))
        self.budget = budget
        self.closed = threading.Event()
        self._lock, self._next_start, self._has_answered = threading.Lock(), 0.0, False
        self._last_served = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self._connection.close()

    def get(self, path: str) -> str | None:
        """One try, with a short wait; None if the server has no such page."""
        with suppress(RequestFailedError):
            return self._send("GET", path, {}, min(self.form.timeout, CONNECT_TIMEOUT))
        return None

    def post(
        self,
        path: str | None,
        *,
        queries: int = 1,
        on_attempt: Callable[[], None] = lambda: None,
        **body: Any,
    ) -> str:
        began, limited = time.monotonic(), 0  # replies of 429, which have an allowance of their own

        def count(state: tenacity.RetryCallState) -> None:
            nonlocal limited
            limited += _failure(state).status == 429

        def wait(state: tenacity.RetryCallState) -> float:
            asked = _failure(state).wait
            if _failure(state).status == 429 and (asked is None or limited > WAITS_BELIEVED):
                asked = max(asked or 0, FIRST_WAIT * (0, *QUOTA_WAITS, 0)[limited])
            if asked is None:
                return FIRST_WAIT * 2.0 ** (state.attempt_number - limited - 1) * random.uniform(0.5, 1)
            with self._lock:  # the other threads wait too
                self._next_start = max(self._next_start, time.monotonic() + asked)
            return 0.0

        def stop(state: tenacity.RetryCallState) -> bool:
            error = _failure(state)
            if error.status != 429:
                most = FEW_ATTEMPTS if isinstance(error, SilenceError | ReportedError) else ATTEMPTS
                return state.attempt_number - limited >= most
            if limited > len(QUOTA_WAITS) and self._last_served < began:  # every request would wait as long
                raise ModelprintError(
                    f"{self.name} still answers {error} after {time.monotonic() - began:.0f} s; "
                    "check the account's quota, then run this again"
                )
            return limited > len(QUOTA_WAITS)

        def attempt() -> str:
            self._take_turn(queries)
            on_attempt()
            reply = self._send("POST", path, body, self.form.timeout)
            self._last_served = time.monotonic()
            return reply

        busy = tenacity.retry_if_exception_type(BusyError)
        return tenacity.Retrying(retry=busy, after=count, wait=wait, stop=stop, reraise=True)(attempt)

    def _take_turn(self, queries: int) -> None:
        with self._lock:
            start = max(self._next_start, time.monotonic())
            self._next_start = start + (1 / self.form.rate if self.form.rate else 0)
        if self.closed.wait(start - time.monotonic()):
            raise RequestFailedError("not sent, as the check was stopped")
        self.budget.spend(queries)

    def _send(self, method: str, path: str | None, arguments: dict[str, Any], timeout: float) -> str:
        url = self.url if path is None else self._at(path)
        try:
            response, content = self._connection.fetch(method, url, arguments, timeout, MAX_REPLY_BYTES)
        except UNREACHABLE as error:
            reason, advice = self._connection.explain(error)
            cause = f"cannot connect to {self.name} ({self.secrets.message(reason)})"
            if self._has_answered:  # it may be restarting
                raise BusyError(cause) from error
            raise ModelprintError(f"{cause}; {advice}") from error
        except (TimeoutError, httpx.TimeoutException) as error:
            raise SilenceError(f"no reply came in {timeout:g} s") from error
        except httpx.TransportError as error:  # its text may quote what the server sent
            raise BusyError(f"the connection failed ({type(error).__name__})") from None
        self._has_answered = True
        # A reply may quote the key, and replies reach messages and records.
        text = content.decode("utf-8-sig", errors="replace")
        text = self.secrets.reply(text, failed=not response.is_success)
        self._check(response, text, method)
        return text

    def _check(self, response: httpx.Response, text: str, method: str) -> None:
        status = response.status_code
        advice = "give the final URL" if 300 <= status < 400 else _FATAL.get(status)
        if advice and method == "POST":
            raise ModelprintError(f"{self.name} answered HTTP {status}{_gist(text)}; {advice}")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            wait = _retry_after(response.headers)
            if wait is None and status == 429:
                wait = _until_reset(response.headers)
            if wait is not None and wait > MAX_WAIT and method == "POST":
                raise ModelprintError(
                    f"{self.name} asks for a wait of {wait:.0f} s; run this again after that"
                )
            raise BusyError(f"HTTP {status}{_gist(text)}", status, wait)
        if status >= 300:
            raise RequestFailedError(f"HTTP {status}{_gist(text)}", status)
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise RequestFailedError("the reply is compressed, though we asked for it plain")
        match decoded(text) if '"error"' in text else None:
            case {"error": dict() | str() as error} if error:
                raise ReportedError(f"the reply is an error{_gist(text)}", wait=0)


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


def _failure(state: tenacity.RetryCallState) -> BusyError:
    return cast(BusyError, state.outcome and state.outcome.exception())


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


def _until_reset(headers: httpx.Headers) -> float | None:
    """Each limit has its own reset: a duration such as `6m0s` from OpenAI, an instant from Anthropic."""
    spent, others = [], []
    for name, value in headers.items():
        if "ratelimit" not in name or "reset" not in name:
            continue
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"([\d.]+(ms|s|m|h))+", value):
                parts = re.findall(r"([\d.]+)([a-z]+)", value)
                wait = sum(float(number) * _SECONDS[unit] for number, unit in parts)
            else:
                wait = max(0.0, datetime.fromisoformat(value).timestamp() - time.time())
            if headers.get(name.replace("reset", "remaining")) == "0":
                spent.append(wait)
            elif wait <= MAX_WAIT:  # a limit that is not used up is no reason to give up
                others.append(wait)
    return max(spent) if spent else min(others, default=None)
