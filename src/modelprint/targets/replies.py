"""Read a language model's reply, in any dialect's shape."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from modelprint.core.identity import said_of_itself
from modelprint.errors import RequestFailedError
from modelprint.targets.client import decoded, error_message
from modelprint.targets.streams import events

MOST_MASS = 1.02  # above this the values are logits
_BLOCKED = ("content_filter", "refusal", "error")
_CUT = ("length", "max_tokens", "max_output_tokens")
_THINKING = ("reasoning_content", "reasoning", "thinking")


@dataclass(frozen=True)
class Token:
    text: str
    alternatives: list[tuple[str, float]]  # with their log-probabilities, likeliest first


@dataclass(frozen=True)
class Completion:
    text: str
    tokens: list[Token]  # empty without sound log-probabilities
    thought: bool = False
    is_cut: bool = False  # by the limit on its length


@dataclass(frozen=True)
class Reply:
    completions: list[Completion]
    served: dict[str, str]
    prompt_tokens: int | None


@lru_cache(maxsize=256)  # a reply is checked as it comes, and read again by the test
def read(text: str) -> Reply:
    stream = events(text)
    try:
        reply = decoded(text) if stream is None else _joined(stream)
        if not isinstance(reply, dict):
            raise RequestFailedError(
                "the reply is a web page" if text.lstrip()[:1] == "<" else "the reply is not JSON"
            )
        if reply.get("error"):
            raise RequestFailedError(f"the reply is an error ({error_message(reply)})")
        usage = reply.get("usage") or {}
        details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
        found = [_completion(choice, bool(details.get("reasoning_tokens"))) for choice in _choices(reply)]
        counts = (usage.get("prompt_tokens"), usage.get("input_tokens"), reply.get("prompt_eval_count"))
        prompt_tokens = int(next(filter(None, counts), 0)) or None  # a cache may report none
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise RequestFailedError("the reply holds no completion") from error
    if not found:
        raise RequestFailedError("the reply holds no completion")
    return Reply(found, said_of_itself(reply), prompt_tokens)


def _choices(reply: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(reply.get("output"), list):
        return reply.get("choices", [reply])  # Ollama's and Anthropic's replies are shaped like one choice
    items = reply["output"]  # of the Responses API
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    return [
        {
            "text": "".join(part.get("text", "") for part in parts),
            "logprobs": [entry for part in parts for entry in part.get("logprobs") or []],
            "refusal": any(part["type"] == "refusal" for part in parts),
            "reasoning": any(item["type"] == "reasoning" for item in items),
            "finish_reason": (reply.get("incomplete_details") or {}).get("reason"),
        }
    ]


def _joined(stream: list[Any]) -> dict[str, Any]:
    """The reply that a server would have given in one piece. Only the first token's list is kept."""
    whole: dict[str, Any] = {}
    choices: dict[int, dict[str, Any]] = {}
    for event in stream:
        if isinstance(event.get("response"), dict):  # the Responses API repeats all that it has so far
            whole, choices = event["response"], {}
            continue
        whole |= {name: value for name, value in event.items() if value}
        for piece in event.get("choices", [event]):
            delta = next(
                (piece[key] for key in ("delta", "message") if isinstance(piece.get(key), dict)), piece
            )
            choice = choices.setdefault(piece.get("index", 0) if "choices" in event else 0, {"text": ""})
            texts = (delta.get(key) for key in ("content", "text", "response"))
            choice["text"] += next((text for text in texts if isinstance(text, str)), "")
            for name in ("error", "finish_reason", "stop_reason", "refusal", *_THINKING):
                choice[name] = choice.get(name) or piece.get(name) or delta.get(name)
            if "logprobs" not in choice and _tokens(piece.get("logprobs")):
                choice["logprobs"] = piece["logprobs"]
    return whole | {"choices": list(choices.values())}


def _completion(choice: dict[str, Any], thought: bool) -> Completion:
    if choice.get("error") or (choice.get("finish_reason") or choice.get("stop_reason")) in _BLOCKED:
        raise RequestFailedError("the request was blocked")
    message = choice.get("message", choice)
    if message.get("refusal"):
        raise RequestFailedError("the request was refused")
    text = next((message[key] for key in ("content", "text", "response") if key in message), 0)
    if isinstance(text, list):
        thought |= any("thinking" in block["type"] for block in text)
        text = "".join(block.get("text", "") for block in text)
    if not isinstance(text, str | None):
        raise TypeError
    thought |= any(map(message.get, _THINKING)) or (text or "").lstrip().startswith("<think>")
    is_cut = any(choice.get(name) in _CUT for name in ("finish_reason", "stop_reason", "done_reason"))
    return Completion(text or "", _tokens(choice.get("logprobs")), thought, is_cut)


def _tokens(logprobs: Any) -> list[Token]:
    if isinstance(logprobs, dict) and "tokens" in logprobs:  # the legacy shape: a map for each position
        rows = zip(logprobs["tokens"] or [], logprobs.get("top_logprobs") or [], strict=False)
        tokens = [_token(text, (row or {}).items()) for text, row in rows]
    else:
        entries = logprobs.get("content") if isinstance(logprobs, dict) else logprobs
        tokens = [
            _token(
                entry.get("token"),
                [(e.get("token"), e.get("logprob")) for e in entry.get("top_logprobs") or []],
            )
            for entry in entries or []
        ]
    return tokens if tokens and all(map(_is_sound, tokens)) else []


def _token(text: str | None, alternatives: Any) -> Token:
    listed = [(_spelt(other), float(value)) for other, value in alternatives if value is not None]
    # Servers write "impossible" as -9999, -3.4e38 or -Infinity.
    return Token(
        _spelt(text), sorted((pair for pair in listed if not pair[1] < -1000), key=lambda pair: -pair[1])
    )


def _spelt(token: str | None) -> str:
    """Some servers give the vocabulary's spelling of white space."""
    return (token or "").replace("Ġ", " ").replace("▁", " ").replace("Ċ", "\n")


def _is_sound(token: Token) -> bool:
    values = [value for _, value in token.alternatives]
    return bool(values) and all(value <= 1e-3 for value in values) and sum(map(math.exp, values)) <= MOST_MASS
