"""A language model behind an API: which server it is, and requests that are paid for only once."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.store.journal import Journal
from modelprint.store.observations import Exchange, Setup
from modelprint.targets import dialects
from modelprint.targets.client import BusyError, Client, SilenceError, decoded, parse_url
from modelprint.targets.dialects import BY_HOST, BY_OWNER, DIALECTS, ROUTE_ENDINGS, Ask
from modelprint.targets.replies import completions
from modelprint.targets.request import RequestFormat

GIVE_UP_AFTER = 8  # requests in a row that the server was too busy or too slow to answer


class Endpoint:
    def __init__(
        self, client: Client, dialect: str | None, journal: Journal, pool: ThreadPoolExecutor
    ) -> None:
        self.client, self.journal, self.pool = client, journal, pool
        self.exchanges: list[Exchange] = []
        self._repeats: Counter[str] = Counter()
        self._lock, self._unanswered = threading.Lock(), 0
        given = client.url.path.rstrip("/")
        ending = next((ending for ending in ROUTE_ENDINGS if given.endswith(ending)), "")
        self.base = given.removesuffix(ending) or ("" if ending else "/v1")
        self.api = client.form.api or (("chat" if "chat" in ending else "completions") if ending else None)
        listed = self._listed_models()
        self.dialect = dialect or self._recognise(listed)
        if self.dialect == "ollama":  # its /v1 routes template every prompt and truncate every sample
            self.base = self._root + "/api"
        if self.dialect == "anthropic":
            self.api = "chat"
        self.models = [name for entry in listed for name in (entry["id"], *(entry.get("aliases") or []))]

    def send(
        self, setup: Setup, asks: Sequence[Ask], advance: Callable[[int], None] = lambda _: None
    ) -> list[Exchange]:
        path, jobs = self.base + dialects.path(setup), []
        for ask in asks:
            body = dialects.body(setup, ask)
            key = hashlib.sha256(json.dumps([ask.question, path, body]).encode()).hexdigest()[:24]
            self._repeats[key] += 1
            jobs.append(self.pool.submit(self._exchange, f"{key} {self._repeats[key]}", ask, path, body))
        done = []
        for ask, job in zip(asks, jobs, strict=True):
            done.append(job.result())
            self.exchanges.append(done[-1])
            advance(ask.choices)
        return done

    def _exchange(self, key: str, ask: Ask, path: str, body: dict[str, Any]) -> Exchange:
        if key in self.journal.entries:
            earlier = Exchange.model_validate(self.journal.entries[key])
            with self._lock:
                self.client.spent += earlier.queries
            return earlier
        attempts: list[int] = []
        outcome: dict[str, Any] = {}
        try:
            outcome["reply"] = self.client.post(
                path, json=body, queries=ask.choices, on_attempt=lambda: attempts.append(ask.choices)
            )
            completions(outcome["reply"])
        except RequestFailedError as error:
            outcome |= {"failure": str(error), "status": error.status}
            self._count_failure(error)
        exchange = Exchange(question=ask.question, path=path, request=body, queries=sum(attempts), **outcome)
        if not exchange.failure:
            with self._lock:
                self._unanswered = 0
                self.journal.put(key, exchange.model_dump(mode="json"))
        return exchange

    def _count_failure(self, error: RequestFailedError) -> None:
        if isinstance(error, SilenceError) and not self.journal.entries:
            raise ModelprintError(f"{self.client.name} is silent: {error}; check it, or raise --timeout")
        with self._lock:
            self._unanswered += isinstance(error, BusyError)
            if self._unanswered >= GIVE_UP_AFTER:
                raise ModelprintError(
                    f"{self.client.name} has stopped answering: {error}; the same command resumes the check"
                )

    @property
    def _root(self) -> str:
        return self.base.removesuffix("/v1").removesuffix("/api")

    def _listed_models(self) -> list[dict[str, Any]]:
        base = self._root + "/v1" if self.base.endswith("/api") else self.base
        match decoded(self.client.get(base + "/models") or ""):
            case {"data": list(entries)}:
                return [
                    entry
                    for entry in entries
                    if isinstance(entry, dict)
                    and isinstance(entry.get("id"), str)
                    and isinstance(entry.get("aliases"), list | None)
                ]
        return []

    def _recognise(self, listed: list[dict[str, Any]]) -> str:
        owners = {str(entry.get("owned_by")) for entry in listed}
        if known := next((BY_OWNER[owner] for owner in owners if owner in BY_OWNER), None):
            return known
        if self.base.endswith("/api"):
            return "ollama"
        # Each of these pages is one server's own.
        signs = [("ollama", "/api/version", "version"), ("tgi", "/info", "max_total_tokens")]
        pages = self.pool.map(self.client.get, [self._root + page for _, page, _ in signs])
        for (name, _, key), page in zip(signs, pages, strict=True):
            reply = decoded(page or "")
            if isinstance(reply, dict) and key in reply:
                return name
        return "generic"


@contextmanager
def connect(url: str, form: RequestFormat, journal: Journal) -> Iterator[Endpoint]:
    parsed = parse_url(url)
    by_path = "anthropic" if parsed.path.rstrip("/").endswith("/messages") else None
    name = form.dialect or BY_HOST.get(parsed.host) or by_path
    if name and name not in DIALECTS:
        raise ModelprintError(f"unknown dialect {name!r}; use one of {', '.join(DIALECTS)}")
    dialect = DIALECTS[name or "generic"]
    with Client(url, form, dialect.key_header) as client, ThreadPoolExecutor(form.concurrency) as pool:
        for header, value in dialect.headers.items():
            client.http.headers.setdefault(header, value)
        try:
            yield Endpoint(client, name, journal, pool)
        finally:  # requests in flight finish and are kept; no new one starts
            client.closed.set()
            pool.shutdown(cancel_futures=True)
