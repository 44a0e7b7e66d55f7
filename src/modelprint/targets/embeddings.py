"""A text embedding model as a target: at a URL, in OpenAI's, Ollama's or TEI's shape; or as a function."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np

from modelprint.core.budget import Budget
from modelprint.core.identity import said_of_itself
from modelprint.core.request import EMBEDDING_ENDINGS, RequestFormat
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.targets import application
from modelprint.targets.client import Client, decoded, host
from modelprint.targets.dialects import merged
from modelprint.targets.servers import listed_models

Embed = Callable[[list[str]], Any]  # to a row of numbers for each text, or to a server's whole reply
MOST_DIMENSIONS = 16384


@dataclass
class Embeddings:
    """A query's settings hold its `texts`. Its reply is their vectors, as `packed` writes them."""

    name: str
    embed: Embed
    model: str | None = None
    host: str | None = None
    budget: Budget = field(default_factory=Budget)  # which `embed` spends from, if it retries
    preflight: list[Exchange] = field(default_factory=list)

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        for query in queries:
            texts, spent = cast(list[str], query.settings["texts"]), self.budget.spent
            try:
                reply = self.embed(list(texts))
                outcome: dict[str, Any] = {
                    "reply": packed(_vectors(reply, len(texts))),
                    "served": said_of_itself(reply),
                }
            except RequestFailedError as error:
                outcome = {"failure": str(error), "status": error.status}
            yield Exchange(query=query, queries=self.budget.spent - spent if self.host else 1, **outcome)


def packed(vectors: np.ndarray) -> list[str]:
    return [base64.b64encode(row.astype("<f4").tobytes()).decode() for row in vectors]


def unpacked(rows: Any) -> np.ndarray:
    """[texts, dimension]"""
    return np.stack([np.frombuffer(base64.b64decode(row), "<f4") for row in rows]).astype(float)


def to_function(function: Embed, name: str) -> Embeddings:
    return Embeddings(name, partial(application.to_function(function), name))


@contextmanager
def to_url(
    url: str, form: RequestFormat, budget: Budget, usual_model: str | None = None
) -> Iterator[Embeddings]:
    """`usual_model` serves where the user names none, and the server does not rule it out."""
    with Client(url, form, budget) as client:
        given = client.url.path.rstrip("/")
        path = given if given.endswith(EMBEDDING_ENDINGS) else f"{given or '/v1'}/embeddings"
        is_tei = path.endswith("/embed") and not path.endswith("/api/embed")
        base = path.rpartition("/")[0]
        model = form.model
        if not model and not is_tei:
            names = [
                one["id"]
                for one in listed_models(
                    client, base.removesuffix("/api") + "/v1" if base.endswith("/api") else base
                )
            ]
            if usual_model not in names and len(names) > 1:
                raise ModelprintError(
                    f"the server has several models, such as {names[0]}; choose one with --model"
                )
            model = names[0] if len(names) == 1 else usual_model

        def embed(texts: list[str]) -> Any:
            fields = {"inputs": texts, "truncate": True} if is_tei else {"model": model, "input": texts}
            return decoded(client.post(path, json=merged(fields, form.body)))

        yield Embeddings(client.name, embed, model, host(url), budget)


def _vectors(reply: Any, count: int) -> np.ndarray:
    try:
        if isinstance(reply, dict):
            reply = reply["data"] if "data" in reply else reply["embeddings"]
        if isinstance(reply, list) and reply and isinstance(reply[0], dict):
            reply = [entry["embedding"] for entry in sorted(reply, key=lambda entry: entry.get("index", 0))]
        if hasattr(reply, "detach"):  # a tensor
            reply = reply.detach().float().cpu()
        vectors = unpacked(reply) if isinstance(reply[0], str) else np.asarray(reply, dtype=float)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RequestFailedError("the reply holds no embeddings") from error
    vectors = (
        vectors[:, 0] if vectors.ndim == 3 and vectors.shape[1] == 1 else vectors
    )  # llama.cpp's own shape
    if vectors.ndim != 2 or len(vectors) != count or not 2 <= vectors.shape[1] <= MOST_DIMENSIONS:
        raise RequestFailedError(f"the reply does not hold one vector for each of {count} texts")
    if not (np.abs(vectors) < 1e30).all():
        raise RequestFailedError("the reply's vectors are not all numbers")
    if count > 2 and (vectors == vectors[0]).all():
        raise RequestFailedError("the reply gives every text the same vector")
    return vectors
