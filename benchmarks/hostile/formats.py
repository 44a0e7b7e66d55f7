"""The ways in which applications write a reply."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.hostile.wire import Handler, Reply, Request


class Guess(NamedTuple):
    number: int
    label: str
    score: float


def _top_five(ranked: list[Guess]) -> list[dict[str, Any]]:
    return [{"label": guess.label, "score": guess.score} for guess in ranked[:5]]


def _best(ranked: list[Guess]) -> dict[str, Any]:
    return {"label": ranked[0].label, "confidence": ranked[0].score}


# Each takes every class, the likeliest first.
FORMATS: dict[str, Callable[[list[Guess]], Any]] = {
    "label": lambda ranked: ranked[0].label,
    "top five": _top_five,
    "map": lambda ranked: {guess.label: guess.score for guess in ranked},
    "vector": lambda ranked: {"probabilities": [guess.score for guess in sorted(ranked)]},
    "ranked labels": lambda ranked: [guess.label for guess in ranked[:3]],
    "cat (93.1%)": lambda ranked: f"{ranked[0].label} ({ranked[0].score:.1%})",
    "bulbul 10.9%": lambda ranked: f"{ranked[0].label} {ranked[0].score:.1%}",
    "sentence": lambda ranked: f"This looks like a {ranked[0].label}, with confidence {ranked[0].score:.4f}.",
    "events": lambda ranked: f"data: {json.dumps(_top_five(ranked))}\n\ndata: [DONE]\n\n",
    "double-encoded": lambda ranked: json.dumps(json.dumps(_top_five(ranked))),
    "class index": lambda ranked: ranked[0].number,
    "five indices": lambda ranked: [guess.number for guess in ranked[:5]],
    "whole percentages": lambda ranked: [
        {"label": guess.label, "score": round(100 * guess.score)} for guess in ranked[:5]
    ],
    "bare percentages": lambda ranked: [round(100 * guess.score) for guess in ranked[:5]],
    "label and confidence": _best,
    "list of one": lambda ranked: _top_five(ranked[:1]),
    "labels and scores": lambda ranked: {
        "labels": [guess.label for guess in ranked[:5]],
        "scores": [guess.score for guess in ranked[:5]],
    },
    "id and confidence": lambda ranked: {"class_id": ranked[0].number, "confidence": ranked[0].score},
}
DOCUMENTED = ["label", "top five"]
_CONTENT_TYPES = {"events": "text/event-stream", "double-encoded": "application/json"}


def formatted(inner: Handler, name: str) -> Handler:
    def handle(request: Request) -> Reply:
        reply = inner(request)
        if reply.by is None:
            return reply
        headers = {"Content-Type": _CONTENT_TYPES[name]} if name in _CONTENT_TYPES else {}
        return Reply(FORMATS[name](reply.body), headers=headers, by=reply.by)

    return handle
