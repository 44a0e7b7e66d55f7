"""Read an application's reply: a label, a transcript, scores or a vector."""

import math
import re
from collections.abc import Callable
from typing import Any

from modelprint.errors import RequestFailedError
from modelprint.store.observations import Answer

MAX_TEXT = 10_000
_TEXT_KEYS = ("text", "transcript", "transcription", "label", "class", "prediction")
_VECTOR_KEYS = ("embedding", "scores", "probabilities", "logits")
_REFUSAL = re.compile(
    r"^error:|\b(sorry|cannot|can.t|could not|couldn.t|unable to|not allowed|try again"
    r"|(was|been) (rejected|blocked|refused))\b",
    re.IGNORECASE,
)

# (file name, file content) -> answer
Application = Callable[[str, bytes], Answer]


def parse(reply: Any) -> Answer:
    if hasattr(reply, "tolist"):  # an array or a tensor
        reply = reply.tolist()
    while isinstance(reply, list | tuple) and len(reply) == 1:  # a batch of one
        reply = reply[0]
    match reply:
        case str() if reply.strip() and len(reply) <= MAX_TEXT and not _is_page(reply):
            return Answer(text=reply.strip())
        case int():
            return Answer(text=str(reply))
        case float():
            return _scores({"0": reply}, labelled=False)
        case [{"label": _, "score": _}, *_]:
            if all(isinstance(entry, dict) and {"label", "score"} <= entry.keys() for entry in reply):
                return _scores({str(entry["label"]): entry["score"] for entry in reply}, labelled=True)
        case [str(), *_]:  # ranked labels
            return parse(reply[0])
        case [_, *_]:
            return _scores({str(index): value for index, value in enumerate(reply)}, labelled=False)
        case dict() if reply.get("error"):
            raise RequestFailedError(f"the reply is an error: {str(reply['error'])[:200]}")
        case dict() if reply:
            if key := next((key for key in (*_VECTOR_KEYS, *_TEXT_KEYS) if key in reply), None):
                return parse(reply[key])
            if len(reply) > 1 and all(_is_number(value) and 0 <= value <= 1 for value in reply.values()):
                return _scores({str(label): value for label, value in reply.items()}, labelled=True)
    raise RequestFailedError(f"no answer was found in {str(reply)[:100]!r}; point to it with --select")


def is_refusal(answer: Answer) -> bool:
    """Read as a label, a refusal of one twin would count against the encoder."""
    return not answer.values and bool(_REFUSAL.search(answer.text or ""))


def _scores(values: dict[str, Any], *, labelled: bool) -> Answer:
    if not all(map(_is_number, values.values())):
        raise RequestFailedError("the reply's scores are not all numbers; point to the answer with --select")
    return Answer(text=max(values, key=values.__getitem__) if labelled else None, values=values)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e30 and math.isfinite(value)


def _is_page(text: str) -> bool:
    return text.lstrip()[:15].lower().startswith(("<!doctype", "<html"))
