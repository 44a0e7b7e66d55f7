"""The request that is neutral for each kind of server. No one body suits them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field

from modelprint.core.transcript import Query
from modelprint.store.schema import Schema
from modelprint.targets.observations import Route

PREFILL_REQUEST = "Continue the text."
LEAST_RESPONSE_TOKENS = 16  # in OpenAI's Responses API
Fields = Mapping[str, Any]

# The ways to turn thinking off, by the field that holds each.
THINKING_SWITCHES: Fields = {
    "reasoning_effort": "none",
    "chat_template_kwargs": {"enable_thinking": False, "thinking": False},
    "thinking": {"type": "disabled"},
    "reasoning": {"effort": "none"},
    "think": False,
}


class Setup(Schema):
    """What the preflight found out about an endpoint."""

    dialect: str
    model: str | None = None
    route: Route = "raw"
    responses: bool = False  # chat goes by OpenAI's Responses API
    provider: str | None = None  # the one that a router is held to
    top: int = Field(default=0, ge=0)  # log-probabilities to ask for
    choices: int = Field(default=1, ge=1)  # samples to ask for in one request
    refused: tuple[str, ...] = ()  # request fields that it does not take
    thinking_switch: str | None = None
    trims: bool = False  # it drops a word's leading space
    overruns: bool = False  # it writes more than the one token asked for
    prefixed: bool = False  # it blocks unlikely text, so prompts open with a benign prefix
    never_varies: bool = False  # whatever the seed, so it is asked at temperature 0
    is_greedy: bool = False  # and is then known to give its likeliest word: by measurement, or by the user
    notes: tuple[str, ...] = ()

    @property
    def is_sampled(self) -> bool:
        return not self.top and not self.never_varies

    def changed(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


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
    thinking_switch: str = "reasoning_effort"  # the one to try first
    routes_requests: bool = False  # among providers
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

DIALECTS = {
    "generic": Dialect(_PLAIN, untruncated=False),
    "openai": Dialect(_PLAIN, raw_top=5, chat_length="max_completion_tokens", prefill=None),
    "vllm": Dialect(_VLLM, prefill=_CONTINUE, thinking_switch="chat_template_kwargs"),
    "sglang": Dialect(_VLLM, prefill={"continue_final_message": True}),
    # It refuses top_p = 1, and reads a presence penalty of 0 as a repetition penalty of 2.
    "tgi": Dialect({"temperature": 1}, top=5, raw_top=0, many=False),
    "openrouter": Dialect(_PLAIN, many=False, thinking_switch="reasoning", routes_requests=True),
    "llama.cpp": Dialect(_LLAMA_CPP, thinking_switch="chat_template_kwargs"),
    "ollama": Dialect(_GGML, "ollama", many=False, thinking_switch="think"),
    "anthropic": Dialect(
        {},
        "anthropic",
        raw=False,
        top=0,
        many=False,
        thinking_switch="thinking",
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
ROUTE_ENDINGS = ("/responses", "/chat/completions", "/completions", "/messages", "/generate", "/chat")


def path(setup: Setup) -> str:
    """Below the API's base."""
    return "/responses" if setup.responses else _PATHS[DIALECTS[setup.dialect].family][setup.route != "raw"]


def refused_settings(setup: Setup) -> list[str]:
    """Of the sampler, for which the server's own then apply."""
    return [name for name in setup.refused if name in DIALECTS[setup.dialect].neutral]


def length_field(setup: Setup) -> str:
    return "max_tokens" if setup.route == "raw" else DIALECTS[setup.dialect].chat_length


def body(setup: Setup, query: Query) -> dict[str, Any]:
    """The query's settings may hold `choices`, `seed`, `temperature`, `system`, `cached` and `tokens`."""
    dialect, sampler = DIALECTS[setup.dialect], _sampler(setup, query)
    tokens = query.settings.get("tokens", 1)
    fields: dict[str, Any] = {"model": setup.model} if setup.model else {}
    fields |= _input(setup, query.text, query.settings.get("system")) | {
        "stream": False
    }  # some gateways stream by default
    if setup.responses:
        fields |= {"max_output_tokens": LEAST_RESPONSE_TOKENS, "store": False, **sampler}
    elif dialect.family == "ollama":
        fields |= {"options": sampler | {"num_predict": tokens}} | (
            {"raw": True} if setup.route == "raw" else {}
        )
    else:
        length = length_field(setup)
        other = "max_tokens" if length != "max_tokens" else "max_completion_tokens"
        fields |= {other if length in setup.refused else length: tokens, **sampler}

    if setup.top and setup.responses:
        fields |= {"include": ["message.output_text.logprobs"], "top_logprobs": setup.top}
    elif setup.top and setup.route == "raw" and dialect.family == "openai":
        fields["logprobs"] = setup.top
    elif setup.top:
        fields |= {"logprobs": True, "top_logprobs": setup.top}
    if (choices := query.settings.get("choices", 1)) != 1:
        fields["n"] = choices
    if setup.thinking_switch:
        fields[setup.thinking_switch] = THINKING_SWITCHES[setup.thinking_switch]
    if dialect.routes_requests:
        pinned = {"order": [setup.provider]} if setup.provider else {}
        fields["provider"] = {"allow_fallbacks": False, "require_parameters": True, **pinned}
    return {name: value for name, value in fields.items() if name not in setup.refused}


def merged(fields: Fields, extra: Fields) -> dict[str, Any]:
    """The user's fields win, at any depth. A null removes one of ours."""
    result = dict(fields)
    for name, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if nested else value
    return {name: value for name, value in result.items() if value is not None}


def _input(setup: Setup, text: str, system: object) -> dict[str, Any]:
    if setup.route == "raw":
        return {"prompt": text}
    texts = [PREFILL_REQUEST, text] if setup.route == "prefill" else [text]
    turns = [{"role": role, "content": one} for role, one in zip(("user", "assistant"), texts, strict=False)]
    if system and DIALECTS[setup.dialect].family == "anthropic":
        return {"messages": turns, "system": system}
    turns[:0] = [{"role": "system", "content": str(system)}] * bool(system)
    if setup.responses:
        return {"input": turns}
    return {
        "messages": turns,
        **((DIALECTS[setup.dialect].prefill or {}) if setup.route == "prefill" else {}),
    }


def _sampler(setup: Setup, query: Query) -> dict[str, Any]:
    settings = dict(DIALECTS[setup.dialect].neutral)
    if setup.never_varies and "temperature" in settings:
        settings["temperature"] = 0
    # A new seed gets past a cache of whole requests, and past a server's own fixed seed.
    if "seed" in query.settings and settings and not setup.responses:
        settings["seed"] = query.settings["seed"]
    if "temperature" in query.settings:
        settings["temperature"] = query.settings["temperature"]
    if query.settings.get("cached") and "cache_prompt" in settings:
        settings["cache_prompt"] = True
    return {name: value for name, value in settings.items() if name not in setup.refused}
