"""The request that is neutral for each kind of server. No one body suits them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from modelprint.store.observations import Setup

PREFILL_REQUEST = "Continue the text."
Fields = Mapping[str, Any]


class Ask(NamedTuple):
    question: str
    prompt: str
    tokens: int = 1
    choices: int = 1
    history: tuple[str, ...] = ()  # earlier turns of a chat, the user's first
    temperature: float | None = None  # in place of the neutral one


@dataclass(frozen=True)
class Dialect:
    neutral: Fields  # sampler settings that neither truncate nor distort
    family: Literal["openai", "ollama", "anthropic"] = "openai"
    raw: bool = True  # it has a route that applies no template
    top: int = 20  # the longest list of log-probabilities
    raw_top: int = 20
    many: bool = True  # it may take `n`
    chat_length: str = "max_tokens"
    prefill: Fields | None = field(
        default_factory=dict
    )  # what continues an assistant's turn; None if nothing
    no_thinking: Fields = field(default_factory=lambda: {"reasoning_effort": "none"})
    untruncated: bool = True  # `neutral` turns every kind of truncation off
    headers: Mapping[str, str] = field(default_factory=dict)
    key_header: str = "Authorization"


_PLAIN = {"temperature": 1, "top_p": 1}
_NO_PENALTY = {"presence_penalty": 0, "frequency_penalty": 0}
_VLLM = _PLAIN | _NO_PENALTY | {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
_GGML = _PLAIN | _NO_PENALTY | {"top_k": 0, "min_p": 0, "repeat_penalty": 1}
_LLAMA_CPP = _GGML | {
    "typical_p": 1, "dry_multiplier": 0, "xtc_probability": 0, "top_n_sigma": -1,
    "dynatemp_range": 0, "mirostat": 0, "seed": -1, "cache_prompt": False,
}  # fmt: skip
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_TEMPLATE_SWITCH = {"chat_template_kwargs": {"enable_thinking": False}}

DIALECTS = {
    "generic": Dialect(_PLAIN, untruncated=False),
    "openai": Dialect(_PLAIN, raw_top=5, chat_length="max_completion_tokens", prefill=None),
    "vllm": Dialect(_VLLM, prefill=_CONTINUE, no_thinking=_TEMPLATE_SWITCH),
    "sglang": Dialect(_VLLM, prefill={"continue_final_message": True}),
    # It refuses top_p = 1, and reads a presence penalty of 0 as a repetition penalty of 2.
    "tgi": Dialect({"temperature": 1}, top=5, raw_top=0, many=False, no_thinking={}),
    "openrouter": Dialect(
        _PLAIN | {"provider": {"allow_fallbacks": False, "require_parameters": True}},
        many=False,
        no_thinking={"reasoning": {"effort": "none"}},
    ),
    "llama.cpp": Dialect(_LLAMA_CPP, no_thinking=_TEMPLATE_SWITCH),
    "ollama": Dialect(_GGML, "ollama", many=False, no_thinking={"think": False}),
    "anthropic": Dialect(
        {},
        "anthropic",
        raw=False,
        top=0,
        many=False,
        no_thinking={"thinking": {"type": "disabled"}},
        headers={"anthropic-version": "2023-06-01"},
        key_header="x-api-key",
    ),
}
BY_HOST = {"api.openai.com": "openai", "openrouter.ai": "openrouter", "api.anthropic.com": "anthropic"}
BY_OWNER = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}  # `owned_by` in the list of models

_PATHS = {  # raw, chat
    "openai": ("/completions", "/chat/completions"),
    "ollama": ("/generate", "/chat"),
    "anthropic": ("", "/messages"),
}
ROUTE_ENDINGS = ("/chat/completions", "/completions", "/messages", "/generate", "/chat")


def path(setup: Setup) -> str:
    """Below the API's base."""
    return _PATHS[DIALECTS[setup.dialect].family][setup.route != "raw"]


def refused_settings(setup: Setup) -> list[str]:
    """Of the sampler, for which the server's own then apply."""
    return [name for name in setup.refused if name in DIALECTS[setup.dialect].neutral]


def may_truncate(setup: Setup) -> bool:
    return not DIALECTS[setup.dialect].untruncated or bool(refused_settings(setup))


def sampler(setup: Setup) -> dict[str, Any]:
    return {name: v for name, v in DIALECTS[setup.dialect].neutral.items() if name not in setup.refused}


def body(setup: Setup, ask: Ask) -> dict[str, Any]:
    dialect, raw = DIALECTS[setup.dialect], setup.route == "raw"
    fields: dict[str, Any] = {"model": setup.model} if setup.model else {}
    if raw:
        fields["prompt"] = ask.prompt
    else:
        turns = [PREFILL_REQUEST, ask.prompt] if setup.route == "prefill" else [*ask.history, ask.prompt]
        fields["messages"] = [
            {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)
        ]
        fields |= (dialect.prefill or {}) if setup.route == "prefill" else {}

    settings = sampler(setup) | ({"temperature": ask.temperature} if ask.temperature else {})
    if dialect.family == "ollama":
        fields |= {
            "stream": False,
            "options": settings | {"num_predict": ask.tokens},
            **({"raw": True} if raw else {}),
        }
    else:
        length = "max_tokens" if raw else dialect.chat_length
        other = "max_tokens" if length != "max_tokens" else "max_completion_tokens"
        fields |= {other if length in setup.refused else length: ask.tokens, **settings}

    if setup.top and raw and dialect.family == "openai":
        fields["logprobs"] = setup.top
    elif setup.top:
        fields |= {"logprobs": True, "top_logprobs": setup.top}
    if ask.choices > 1:
        fields["n"] = ask.choices
    if setup.reasons:
        fields |= {name: value for name, value in dialect.no_thinking.items() if name not in setup.refused}
    return fields
