"""Read a language model's reply, in any dialect's shape."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from modelprint.errors import RequestFailedError
from modelprint.targets.client import decoded, error_message

MOST_MASS = 1.02  # above this the values are logits
_BLOCKED = ("content_filter", "refusal", "error")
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


@lru_cache(maxsize=64)  # a reply is checked as it comes, read by the test, and read again by the judge
def completions(text: str) -> list[Completion]:
    reply = decoded(text)
    if not isinstance(reply, dict):
        raise RequestFailedError(
            "the reply is a web page" if text.lstrip()[:1] == "<" else "the reply is not JSON"
        )
    if reply.get("error"):
        raise RequestFailedError(f"the reply is an error ({error_message(reply)})")
    try:
        hidden = ((reply.get("usage") or {}).get("completion_tokens_details") or {}).get("reasoning_tokens")
        # Ollama's and Anthropic's replies are shaped like one choice.
        found = [_completion(choice, bool(hidden)) for choice in reply.get("choices", [reply])]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise RequestFailedError("the reply holds no completion") from error
    if not found:
        raise RequestFailedError("the reply holds no completion")
    return found


def _completion(choice: dict[str, Any], thought: bool) -> Completion:
    if choice.get("error") or choice.get("finish_reason", choice.get("stop_reason")) in _BLOCKED:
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
    return Completion(text or "", _tokens(choice.get("logprobs")), thought)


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
