"""A language model behind an API, as a target."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from pydantic import JsonValue

from modelprint.core.budget import Budget
from modelprint.core.request import RequestFormat
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.locations import HIDDEN
from modelprint.targets import dialects, replies
from modelprint.targets.client import BusyError, Client, ReportedError, SilenceError, host, parse_url
from modelprint.targets.dialects import BY_HOST, DIALECTS, Setup
from modelprint.targets.servers import identify

GIVE_UP_AFTER = 8  # requests in a row that the server was too busy or too slow to answer


class Endpoint:
    def __init__(self, url: str, client: Client, dialect: str | None, pool: ThreadPoolExecutor) -> None:
        self.client, self.pool, self.server = client, pool, identify(client, dialect, pool)
        self.name: str = client.name
        self.host: str | None = host(url)
        self.preflight: list[Exchange] = []
        self.setup = Setup(dialect=self.server.dialect)  # until the preflight has found the real one
        self._lock, self._unanswered, self._has_replied = threading.Lock(), 0, False

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        jobs = [self.pool.submit(self._exchange, self.setup, query) for query in queries]
        fatal = None
        for job in as_completed(jobs):
            try:
                exchange = job.result()
            except ModelprintError as error:  # requests in flight finish and are kept; no new one starts
                fatal = fatal or error
                self.client.closed.set()
            else:
                yield exchange
        if fatal:
            raise fatal

    def try_out(self, setup: Setup, prompt: str, **settings: JsonValue) -> Exchange:
        """One request of the preflight."""
        name = f"preflight {len(self.preflight)}"
        query = Query(name=name, role="preflight", text=prompt, settings=dict(settings))
        self.preflight.append(self._exchange(setup, query))
        return self.preflight[-1]

    def _exchange(self, setup: Setup, query: Query) -> Exchange:
        route, body = (
            dialects.path(setup),
            dialects.merged(dialects.body(setup, query), self.client.form.body),
        )
        cost = int(str(query.settings.get("choices", 1)))
        attempts: list[int] = []
        outcome: dict[str, Any] = {}
        try:
            outcome["reply"] = self.client.post(
                self.server.base + route, json=body, queries=cost, on_attempt=lambda: attempts.append(cost)
            )
            outcome["served"] = replies.read(outcome["reply"]).served
            self._unanswered, self._has_replied = 0, True
        except RequestFailedError as error:
            outcome |= {"failure": str(error), "status": error.status}
            self._count_failure(error)
        keys = dict.fromkeys(body.keys() & self.client.body_credentials, HIDDEN)
        return Exchange(query=query, route=route, request=body | keys, queries=sum(attempts), **outcome)

    def _count_failure(self, error: RequestFailedError) -> None:
        if isinstance(error, SilenceError) and not self._has_replied:
            raise ModelprintError(f"{self.client.name} is silent: {error}; check it, or raise --timeout")
        with self._lock:
            self._unanswered += isinstance(error, BusyError) and not isinstance(error, ReportedError)
            if self._unanswered >= GIVE_UP_AFTER:
                raise ModelprintError(
                    f"{self.client.name} has stopped answering: {error}; the same command resumes the check"
                )


@contextmanager
def connect(url: str, form: RequestFormat, budget: Budget) -> Iterator[Endpoint]:
    parsed = parse_url(url)
    by_path = "anthropic" if parsed.path.rstrip("/").endswith("/messages") else None
    name = form.dialect or BY_HOST.get(parsed.host) or by_path
    if name and name not in DIALECTS:
        raise ModelprintError(f"unknown dialect {name!r}; use one of {', '.join(DIALECTS)}")
    dialect = DIALECTS[name or "generic"]
    with (
        Client(url, form, budget, dialect.key_header) as client,
        ThreadPoolExecutor(form.concurrency) as pool,
    ):
        for header, value in dialect.headers.items():
            client.http.headers.setdefault(header, value)
        try:
            yield Endpoint(url, client, name, pool)
        finally:
            client.closed.set()
            pool.shutdown(cancel_futures=True)
