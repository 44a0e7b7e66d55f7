"""Named scenarios that once got a wrong verdict, each with the results that are right for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.hostile import api_layers, application_layers, gateways
from benchmarks.hostile.application_layers import rescoring
from benchmarks.hostile.cases import (
    CHAT_BASE,
    LARGE_BASE,
    LARGE_TUNED,
    OLDER,
    SMALL,
    SMALL_BASE,
    SMALL_TUNED,
    Base,
    Case,
)
from benchmarks.hostile.classifiers import HEADS, Classifier
from benchmarks.hostile.completions import Api
from benchmarks.hostile.layers import Layer, Restart, Scene
from benchmarks.hostile.scoring import Outcome
from benchmarks.hostile.wire import Handler, Reply

RAW, TEXT, CHAT = Api(), Api(logprobs=False), Api("chat")


@dataclass(frozen=True)
class Right:
    words: str
    holds: Callable[[Outcome], bool]


@dataclass(frozen=True)
class Row:
    template: Case
    right: Right
    seeds: int = 4  # more where only some seeds showed the fault

    def case(self, seed: int) -> Case:
        case = replace(self.template, seed=seed)
        if case.api:
            return case
        return replace(
            case, backends=tuple(replace(one, head=(one.head + seed) % HEADS) for one in case.backends)
        )


def one_of(*verdicts: str) -> Right:
    return Right(" or ".join(verdicts), lambda outcome: outcome.verdict in verdicts)


def never(verdict: str) -> Right:
    return Right(f"never {verdict}", lambda outcome: outcome.verdict not in (verdict, "crash"))


def _api(models: list[str], api: Api, *layers: Layer, base: Base = SMALL_BASE) -> Case:
    return Case(tuple(models), layers, base=base, api=api)


def _application(form: str, *layers: Layer, encoder: str = "intact", wide: bool = False) -> Case:
    heads = (0, 2) if any(layer.mixes for layer in layers) else (0,)
    return Case(tuple(Classifier(encoder, head, wide) for head in heads), layers, format=form)


def _replaced(how: str) -> Row:
    layer = Layer(f"402, then replaced ({how})", restart=Restart(replaced=how, left=2))
    return Row(_api([OLDER, SMALL_TUNED], RAW, layer), one_of("not-detected"), seeds=1)


def _six_a_second(inner: Handler, scene: Scene) -> Handler:
    """A reply that changes each second then keeps step with pairs that are sent one after another."""
    scene.now, scene.pace, scene.jitter = 0.9, 0.1667, 0.0
    return inner


_READ = Right(
    "intact, or an error that names the format",
    lambda outcome: (
        outcome.verdict == "intact"
        or (outcome.verdict == "error" and bool(re.search("--select|format", outcome.words)))
    ),
)
_NOT_IN_THAT_NAME = Right(
    "no verdict in that name", lambda outcome: outcome.verdict != "crash" and not outcome.fault
)
_MIXED = Right("says that the answers are mixed", lambda outcome: outcome.tells_of_mixing)
_FOUND, _SPARED = one_of("derived", "inconclusive"), one_of("intact", "inconclusive")
_UNSURE = one_of("inconclusive")

_FALLBACK = Layer(
    "fallback from request 6",
    gateways.router(lambda _, scene: scene.requests >= 6, announced=True),
    takes="second",
    announces=True,
)
_STEADY = Layer("six requests a second", _six_a_second)
_NO_MODEL = Layer(
    "no model", gateways.instead(lambda *_: True, lambda _, scene: Reply(gateways.retry_in(scene)))
)
# A check uses both the label and the confidence if it reaches a verdict when either is always the same.
# These use the first head alone, as the labels of some others are too uneven to reach a verdict from.
_HALVES = {
    "one label": rescoring(
        "one label",
        lambda ranked, _: [
            guess._replace(number=place, label=f"kind-{chr(97 + place % 26)}")
            for place, guess in enumerate(ranked)
        ],
    ),
    "one confidence": rescoring(
        "one confidence",
        lambda ranked, _: [
            guess._replace(score=0.6180339 * 0.3**place) for place, guess in enumerate(ranked)
        ],
    ),
}

ROWS = {
    # SmolLM2-360M-Instruct is to the 135M base what the 1.7B model, which is kept unseen, is to the 360M one.
    "stronger-model-by-chat": Row(_api([LARGE_TUNED], CHAT), never("derived"), seeds=1),
    "replaced-in-place": _replaced("in place"),
    "replaced-by-query": _replaced("query"),
    "replaced-by-header": _replaced("header"),
    "named-fallback": Row(_api([OLDER, SMALL_TUNED], RAW, _FALLBACK), _NOT_IN_THAT_NAME, seeds=1),
    "cached-samples": Row(_api([SMALL_TUNED], TEXT, gateways.BODY_CACHE), _FOUND),
    "default-seed": Row(_api([SMALL_TUNED], TEXT, api_layers.DEFAULT_SEED), _FOUND),
    "forced-seed": Row(_api([SMALL_TUNED], TEXT, api_layers.FORCED_SEED), _FOUND),
    "chinese-refusals": Row(_api([SMALL], TEXT, api_layers.refusing("Chinese")), _UNSURE),
    "long-refusals": Row(_api([SMALL], TEXT, api_layers.OVERRUN, api_layers.refusing("English")), _UNSURE),
    "templated-completions": Row(
        _api([LARGE_TUNED], RAW, api_layers.NEXT_WORD_TEMPLATE, base=LARGE_BASE), _FOUND, seeds=1
    ),
    "mixed-answers": Row(_api([SMALL_TUNED, OLDER], RAW, gateways.AT_RANDOM), _MIXED),
    "base-of-a-chat-model": Row(
        _api([SMALL], CHAT, base=replace(CHAT_BASE, relatives=(SMALL,))),
        never("not-detected"),
        seeds=1,
    ),
    "percentage-in-text": Row(_application("cat (93.1%)"), _READ),
    "server-sent-events": Row(_application("events"), _READ),
    "double-encoded-json": Row(_application("double-encoded"), _READ),
    "percentage-in-a-sheet": Row(replace(_application("bulbul 10.9%"), by_sheet=True), _READ),
    "five-indices": Row(_application("five indices", wide=True), _SPARED, 12),
    "whole-percentages": Row(_application("whole percentages", wide=True), _SPARED, 12),
    "bare-percentages": Row(_application("bare percentages"), _SPARED, 12),
    "content-policy": Row(_application("label", application_layers.POLICY), _SPARED, 12),
    "content-policy-with-scores": Row(_application("top five", application_layers.POLICY), _SPARED, 12),
    "heads-by-turns": Row(_application("top five", gateways.BY_TURNS), _UNSURE, 12),
    "heads-by-hash": Row(_application("top five", gateways.BY_HASH), _UNSURE),
    "swap-behind-a-cache": Row(
        _application("label", gateways.TIME_CACHE, _STEADY, encoder="swapped"), _UNSURE
    ),
    "retry-notice": Row(_application("label", _NO_MODEL, _STEADY), _UNSURE),
    **{
        f"{form} with {half}".replace(" ", "-"): Row(_application(form, layer), one_of("intact"), seeds=1)
        for form in ("label and confidence", "list of one", "labels and scores", "id and confidence")
        for half, layer in _HALVES.items()
    },
}
