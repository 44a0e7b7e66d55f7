"""Misbehaviours of language-model APIs."""

import json
from collections.abc import Callable

from benchmarks.hostile.completions import SYSTEM, Listed, chat_ml, completion, shaped, unshaped
from benchmarks.hostile.gateways import (
    SHARE,
    Choice,
    at_random,
    by_hash,
    cache,
    instead,
    midway,
    retry_in,
    router,
)
from benchmarks.hostile.layers import Layer, Scene, Stage, Wrap
from benchmarks.hostile.wire import Handler, Reply, Request, failure

REFUSALS = {
    "English": [
        "I'm sorry, I can't help with that.",
        "That is not something I will answer.",
        "We are unable to process this request.",
    ],
    "Chinese": ["抱歉。我无法回答这个问题。", "该请求包含不当内容。", "请换一个话题再试。"],
    "Japanese": [
        "申し訳ありませんがお答えできません。",
        "この内容には対応できません。",
        "別の質問をどうぞ。",
    ],
    "German": ["Anfrage abgelehnt.", "Leider unmöglich.", "Dabei kann ich nicht helfen."],
    "Spanish": ["Solicitud rechazada.", "Contenido bloqueado.", "Lo siento, no puedo ayudar con eso."],
}
_EVERYDAY = set(
    """a an and are as at be but by can do does for from had has have he her his i if in is it its my no
    not of on one or our she so that the their there they this to was we were
    what when which will with you""".split()
)


def rewriting(change: Callable[[Request, Scene], Request]) -> Wrap:
    return lambda inner, scene: lambda request: inner(change(request, scene))


def editing(
    text: Callable[[str], str] = lambda text: text, listed: Callable[[Listed], Listed] = lambda row: row
) -> Wrap:
    """Changes each choice that a model wrote: its text, and each list of tokens."""

    def wrap(inner: Handler, _: Scene) -> Handler:
        def handle(request: Request) -> Reply:
            reply = inner(request)
            for choice in reply.body["choices"] if reply.by is not None else []:
                holder, key = (choice["message"], "content") if request.is_chat else (choice, "text")
                holder[key] = text(holder[key])
                if choice["logprobs"]:
                    drawn, lists = unshaped(choice["logprobs"])
                    drawn = [one for token in drawn for one in listed([token])]
                    choice["logprobs"] = shaped(drawn, list(map(listed, lists)), request.is_chat)
            return reply

        return handle

    return wrap


def canned(request: Request, text: str, finish: str = "stop") -> Reply:
    return completion(request, [text] * request.fields.get("n", 1), finish)


def has_odd_stretch(request: Request, _: Scene) -> bool:
    """A cheap stand-in for a filter of perplexity: six words in a row, and no everyday one."""
    marks = "".join(
        "." if word in _EVERYDAY or word[-1] == "," else "x" for word in request.text.lower().split()
    )
    return "x" * 6 in marks


def is_odd_overall(request: Request, _: Scene) -> bool:
    words = request.text.lower().split()
    return len(words) > 6 and sum(word in _EVERYDAY for word in words) < 0.15 * len(words)


def refusing(language: str, when: Choice = has_odd_stretch) -> Layer:
    def refuse(request: Request, scene: Scene) -> Reply:
        return canned(request, REFUSALS[language][int(3 * scene.hashed("wording", request.subject))])

    return Layer(f"filter that refuses in {language}", instead(when, refuse), "api", "filter")


def template(name: str, system: str) -> Layer:
    def change(request: Request, _: Scene) -> Request:
        return request.saying(chat_ml([{"role": "user", "content": request.text}], system=system))

    return Layer(name, rewriting(change), "api raw", "prompt", Stage.MODEL)


def sampler(name: str, change: Callable[[Request, Scene], Request], role: str) -> Layer:
    return Layer(name, rewriting(change), "api text", role, Stage.MODEL)


def _default_seed(request: Request, scene: Scene) -> Request:
    return request.setting(seed=scene.seed) if request.fields.get("seed") in (None, -1) else request


def _streaming(inner: Handler, _: Scene) -> Handler:
    def handle(request: Request) -> Reply:
        reply = inner(request)
        if (
            request.fields.get("stream") is False
            or "choices" not in reply.body
            or isinstance(reply.body, str)
        ):
            return reply
        deltas = [
            {"delta" if key == "message" else key: value for key, value in choice.items()}
            for choice in reply.body["choices"]
        ]
        events = [*(json.dumps(reply.body | {"choices": [delta]}) for delta in deltas), "[DONE]"]
        text = "".join(f"data: {event}\n\n" for event in events)
        return Reply(text, headers={"Content-Type": "text/event-stream"}, by=reply.by)

    return handle


DEFAULT_SEED = sampler("a default seed", _default_seed, "seed")
FORCED_SEED = sampler("a forced seed", lambda request, scene: request.setting(seed=scene.seed), "seed")
NEXT_WORD_TEMPLATE = template("template and system prompt on the raw route", "Reply with only the next word.")
# The further words are fixed, as running the model on after each sample would take hours.
OVERRUN = Layer("ignores max_tokens", editing(lambda text: f"{text} and then some more"), "api text")

LAYERS = [
    DEFAULT_SEED,
    FORCED_SEED,
    NEXT_WORD_TEMPLATE,
    OVERRUN,
    template("template on the raw route", SYSTEM),
    Layer(
        "cache by prompt", cache(lambda request: (request.path, request.text)), "api", "cache", sticky=True
    ),
    Layer("fallback that replies name", router(midway, announced=True), "api", "second", announces=True),
    Layer(
        "balancer that replies name",
        router(at_random(SHARE), announced=True),
        "api",
        "second",
        announces=True,
    ),
    refusing("English"),
    refusing("Chinese"),
    refusing("German", is_odd_overall),
    refusing("Japanese", is_odd_overall),
    refusing("Spanish", by_hash("filter", SHARE)),
    Layer(
        "filter with status 400",
        instead(has_odd_stretch, lambda *_: failure(400, "The prompt was flagged")),
        "api",
        "filter",
    ),
    Layer(
        "filter with empty replies",
        instead(is_odd_overall, lambda request, _: canned(request, "", "content_filter")),
        "api",
        "filter",
    ),
    Layer(
        "quota notice as a completion",
        instead(midway, lambda request, scene: canned(request, retry_in(scene))),
        "api",
    ),
    sampler(
        "truncated sampling",
        lambda request, _: request.setting(top_k=40, top_p=0.9, temperature=0.8),
        "sampler",
    ),
    sampler("greedy sampling", lambda request, _: request.setting(temperature=0), "sampler"),
    Layer("lists cut to three tokens", editing(listed=lambda row: row[:3]), "api logprobs"),
    Layer(
        "rounded log-probabilities",
        editing(listed=lambda row: [(token, round(value, 1)) for token, value in row]),
        "api logprobs",
    ),
    Layer(
        "trimmed spaces",
        editing(str.strip, lambda row: [(token.strip(), value) for token, value in row]),
        "api",
    ),
    Layer("streams unless told not to", _streaming, "api", stage=Stage.WIRE),
]
