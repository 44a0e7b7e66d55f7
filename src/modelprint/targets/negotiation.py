"""Find a request that a server takes, by giving up what it objects to."""

import re

from pydantic import JsonValue

from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.targets import dialects
from modelprint.targets.dialects import DIALECTS, Setup
from modelprint.targets.endpoint import Endpoint

SHORT_LIST = 5  # the longest that every server with log-probabilities allows
NO_SUCH_ROUTE = (404, 405, 501)


def first_setup(endpoint: Endpoint, usual_model: str | None = None) -> Setup:
    """`usual_model` serves where the user names none, and the server does not rule it out."""
    server, named, notes = endpoint.server, endpoint.client.form.model, []
    models = server.models
    if not named and (not models or any(usual_model in names for names in models)):
        named = usual_model
    if not named and len(models) > 1:
        raise ModelprintError(
            f"the server has several models, such as {models[0][0]}; choose one with --model"
        )
    # It would answer to any name, so the verdict must carry the real one.
    if server.dialect == "llama.cpp" and len(models) == 1 and named not in (None, *models[0]):
        named, notes = None, [f"The server has no model {named}. Its only one, {models[0][0]}, is checked."]
    return Setup(
        dialect=server.dialect, model=named or (models[0][0] if models else None), notes=tuple(notes)
    )


def named_api(endpoint: Endpoint) -> str | None:
    """By the user, or by the URL's ending."""
    named = {"/completions": "completions", "/generate": "completions", "/responses": None, "": None}
    return endpoint.client.form.api or named.get(endpoint.server.ending, "chat")


def families(endpoint: Endpoint) -> list[bool]:
    """Whether to use the Responses API, in the order to try."""
    server = endpoint.server
    if server.ending == "/responses":
        return [True, False]
    return [False, True] if not server.ending and DIALECTS[server.dialect].family == "openai" else [False]


def no_answer(endpoint: Endpoint) -> ModelprintError:
    # Of several routes' failures, a missing route says least.
    telling = max(
        (one for one in endpoint.preflight if one.failure),
        key=lambda e: ("model" in (e.failure or "").lower(), e.status not in NO_SUCH_ROUTE),
        default=None,
    )
    cause = telling.failure if telling else "it has no such route"
    advice = "check the key" if telling and telling.status == 403 else "check the URL, --model and --body"
    return ModelprintError(f"{endpoint.name} gave no usable completion: {cause}; {advice}")


def negotiate(endpoint: Endpoint, setup: Setup, prompt: str, **settings: JsonValue) -> tuple[Setup, Exchange]:
    """A changed setup is kept only if it got an answer. A router is held to the provider that gave it."""
    trial: Setup | None = setup
    while trial:
        exchange = endpoint.try_out(trial, prompt, **settings)
        if not exchange.failure:
            provider = exchange.served.get("provider") if DIALECTS[trial.dialect].routes_requests else None
            return trial.changed(provider=trial.provider or provider), exchange
        trial = _lesser(trial, exchange)
    return setup, exchange


def _lesser(setup: Setup, refusal: Exchange) -> Setup | None:
    words = set(re.findall(r"\w+", (refusal.failure or "").lower()))
    about_lists = any("logprob" in word or word == "top_n_tokens" for word in words)
    # A router answers 404 when no provider takes all the parameters.
    unroutable = refusal.status == 404 and (about_lists or any(word.startswith("param") for word in words))
    if refusal.status not in (400, 403, 422) and not unroutable:
        return None
    request = refusal.request or {}
    options = request.get("options")  # Ollama's sampler
    sent = {*request, *(options if isinstance(options, dict) else ())} - set(setup.refused)
    optional = [
        name for name in {"seed": 0, "temperature": 0, **DIALECTS[setup.dialect].neutral} if name in sent
    ]
    nameable = (*optional, "stream", "store", dialects.length_field(setup))
    if named := [name for name in dict.fromkeys(nameable) if name in words and name in sent]:
        return setup.changed(refused=(*setup.refused, *named))
    if refusal.status == 403 and not about_lists:
        return None
    if setup.top:
        return setup.changed(top=SHORT_LIST if setup.top > SHORT_LIST else 0)
    # The seed goes first, and alone: the sampler's settings matter more.
    unnamed = ["seed"] if "seed" in optional and "seed" in refusal.query.settings else optional
    return setup.changed(refused=(*setup.refused, *unnamed)) if unnamed else None
