"""Reach the target of a pin: an endpoint, or a model whose weights are at hand."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from modelprint.core.budget import Budget
from modelprint.core.protocols import Target
from modelprint.core.settings import Settings
from modelprint.errors import ModelprintError
from modelprint.methods.pins import prompts
from modelprint.methods.pins.routes import Routed, by_way, open_way, ways_of
from modelprint.methods.pins.schema import Conditions, Pin, Shows, Way
from modelprint.models.options import ModelLike
from modelprint.progress import Reporter
from modelprint.targets.dialects import Setup
from modelprint.targets.endpoint import connect
from modelprint.targets.negotiation import first_setup, no_answer
from modelprint.targets.sampling import SEEDS


@contextmanager
def to_endpoint(
    pin: Pin, url: str, settings: Settings, budget: Budget
) -> Iterator[tuple[Target, Conditions]]:
    with connect(url, settings.request, budget) as endpoint:
        start, allowed, found = first_setup(endpoint, pin.asked_for), ways_of(endpoint), dict[Way, Setup]()
        if not (ways := [way for way in pin.references if way in allowed]):
            route = "completions" if "raw" in pin.references else "chat"
            raise ModelprintError(
                f"this pin needs the server's {route} route; give its base URL, and no --api"
            )
        for way in ways:
            reference = pin.references[way]
            trial = by_way(start, way, lists=_shows(pin, way, settings) == "top-k")
            asked = prompts.settings_for(
                "samples" if reference.shows == "samples" else "greedy", reference, 1
            )
            opened = open_way(
                endpoint, trial, reference.greeting.text, asked | {"seed": secrets.randbelow(SEEDS)}
            )
            if not opened:
                continue
            # Weights are best checked by a route that gives them the very tokens that the pin did.
            if not pin.is_of_weights or opened[1].prompt_tokens in (None, reference.greeting.tokens):
                found = {way: opened[0]}
                break
            found = found or {way: opened[0]}
        if not found:
            raise no_answer(endpoint)
        ((way, setup),) = found.items()
        shows = _shows(pin, way, settings, has_lists=bool(setup.top))
        # The URL of a chat route has its raw one beside it, if the server has one at all.
        has_raw = way == "message" and "raw" in pin.references and not pin.is_of_weights
        if has_raw:
            lists = shows == pin.references["raw"].shows == "top-k"
            found["raw"] = by_way(setup.changed(responses=False, thinking_switch=None), "raw", lists=lists)
        target, said = Routed(endpoint, found), endpoint.preflight[-1].served
        name = said.get("model", setup.model)
        target.name = f"{target.name} ({name})" if name else target.name
        notes = [
            *setup.notes,
            *(
                f"It now names its {f} {said[f]}, not {then}."
                for f, then in pin.served.items()
                if said.get(f, then) != then
            ),
            *["Only its completions route was checked; --api chat checks its chat route."]
            * (way == "raw" and "message" in ways),
        ]
        yield (
            target,
            Conditions(
                beta=_beta(pin, settings), way=way, shows=shows, has_raw_route=has_raw, notes=tuple(notes)
            ),
        )


@contextmanager
def to_model(
    pin: Pin, model: object, settings: Settings, reporter: Reporter
) -> Iterator[tuple[Target, Conditions]]:
    from modelprint.methods.pins.local import LocalModel  # these bring in PyTorch
    from modelprint.models.chat import require_template
    from modelprint.models.copies import running_as
    from modelprint.models.loading import resolve

    source = resolve(cast(ModelLike, model), settings.options)
    way: Way = "raw" if "raw" in pin.references else "message"
    with ExitStack() as stack:
        with reporter.stage("Loading the model", 1) as advance:
            opened = stack.enter_context(source.open(exact=True))
            advance(1)
        if way == "message":
            require_template(opened, "this pin holds only chat messages")
        if not pin.is_of_weights:  # its allowance is the endpoint's, and leaves no room for our own rounding
            stack.enter_context(running_as("exact", opened.network))
        conditions = Conditions(beta=_beta(pin, settings), way=way, shows=_shows(pin, way, settings))
        yield LocalModel(opened, source.name), conditions


def _beta(pin: Pin, settings: Settings) -> float:
    return float(settings.own.get("beta", pin.rule.beta))


def _shows(pin: Pin, way: Way, settings: Settings, *, has_lists: bool = True) -> Shows:
    """The most that the pin, the target and the user allow."""
    pinned, asked = pin.references[way].shows, settings.own.get("access")
    asked = "top-k" if asked == "full" else asked
    if asked and asked != pinned != "top-k":
        raise ModelprintError(f"this pin was made with --access {pinned}; leave out --access")
    if asked == "top-k" and not has_lists:
        raise ModelprintError("the target gives no log-probabilities; leave out --access")
    return cast(Shows, asked or (pinned if has_lists or pinned != "top-k" else "greedy"))
