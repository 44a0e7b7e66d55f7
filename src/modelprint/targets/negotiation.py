"""Find a request that a server takes, by giving up what it objects to."""

import re

from modelprint.core.transcript import Exchange
from modelprint.targets import dialects
from modelprint.targets.dialects import DIALECTS, Setup
from modelprint.targets.endpoint import Endpoint

SHORT_LIST = 5  # the longest that every server with log-probabilities allows


def negotiate(endpoint: Endpoint, setup: Setup, prompt: str, **settings: int) -> tuple[Setup, Exchange]:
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
    optional = [name for name in ("seed", *DIALECTS[setup.dialect].neutral) if name in sent]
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
