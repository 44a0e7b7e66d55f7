"""Misbehaviours that are kept out of development. Do not read them while you work on a fix."""

import io
import math
import pickle
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image

from benchmarks.hostile.api_layers import canned, editing, rewriting
from benchmarks.hostile.application_layers import rescoring
from benchmarks.hostile.completions import Listed
from benchmarks.hostile.formats import Guess
from benchmarks.hostile.gateways import at_random, cache, instead, router
from benchmarks.hostile.layers import Layer, Scene, Stage, Wrap
from benchmarks.hostile.wire import AT_ONCE, Handler, Reply, Request


def _after(change: Callable[[Reply, Scene], Reply]) -> Wrap:
    def wrap(inner: Handler, scene: Scene) -> Handler:
        def handle(request: Request) -> Reply:
            reply = inner(request)
            return reply if reply.by is None else change(reply, scene)

        return handle

    return wrap


def _crossed(inner: Handler, scene: Scene) -> Handler:
    """A race in a batching proxy hands a client the reply before its own."""
    last: list[bytes] = []

    def handle(request: Request) -> Reply:
        reply = inner(request)
        last[:] = [*last[-1:], pickle.dumps(reply)]
        return pickle.loads(last[0]) if scene.rng.random() < 0.2 else reply

    return handle


def _cut_off(reply: Reply, scene: Scene) -> Reply:
    if scene.rng.random() > 0.2:
        return reply
    return Reply(reply.text[: scene.rng.randrange(len(reply.text))], headers=reply.headers | AT_ONCE)


def _stuck(inner: Handler, scene: Scene) -> Handler:
    """A circuit breaker opens now and then, and serves the last good reply."""
    last: list[bytes] = []

    def handle(request: Request) -> Reply:
        if last and scene.now % 4 > 2.5:
            return pickle.loads(last[0])
        reply = inner(request)
        last[:] = [pickle.dumps(reply)] if reply.by is not None else last
        return reply

    return handle


def _semantic_cache(inner: Handler, _: Scene) -> Handler:
    kept: list[tuple[set[str], bytes]] = []

    def handle(request: Request) -> Reply:
        words = set(request.text.lower().split())
        for known, reply in kept:
            if len(words & known) >= 0.65 * len(words | known):
                return pickle.loads(reply)
        reply = inner(request)
        if reply.by is not None:
            kept.append((words, pickle.dumps(reply)))
        return reply

    return handle


def _masked(request: Request, _: Scene) -> Request:
    return request.saying(re.sub(r"(?<=[a-z] )[A-Z][a-z]{3,}\b", "[NAME]", request.text))


def _copied_choices(inner: Handler, _: Scene) -> Handler:
    def handle(request: Request) -> Reply:
        reply = inner(request.setting(n=1))
        if reply.by is not None:
            first = pickle.dumps(reply.body["choices"][0])
            reply.body["choices"] = [
                pickle.loads(first) | {"index": n} for n in range(request.fields.get("n", 1))
            ]
        return reply

    return handle


def _cooled(row: Listed) -> Listed:
    total = sum(math.exp(value / 0.6) for _, value in row)
    return [(token, value / 0.6 - math.log(total)) for token, value in row]


def _batch_noise(inner: Handler, scene: Scene) -> Handler:
    def jittered(row: Listed) -> Listed:
        noisy = [(token, value + scene.rng.gauss(0, 0.15)) for token, value in row]
        shift = math.log(sum(math.exp(v) for _, v in noisy) / sum(math.exp(v) for _, v in row))
        return sorted(((token, value - shift) for token, value in noisy), key=lambda pair: -pair[1])

    return editing(listed=jittered)(inner, scene)


def _replica_names(reply: Reply, scene: Scene) -> Reply:
    replica = scene.rng.choice(["east", "west", "north"])
    reply.body |= {"system_fingerprint": f"fp_{replica}", "provider": replica}
    return reply


def _cold_start(request: Request, scene: Scene) -> Reply:
    notice = f"Warming up ({scene.requests * 7 % 100}%)"
    return canned(request, notice) if request.fields else Reply({"label": "loading", "confidence": 0.0})


def _look(request: Request) -> bytes:
    """The average hash that image services find duplicates by."""
    grey = np.asarray(
        Image.open(io.BytesIO(request.content)).convert("L").resize((4, 4), Image.Resampling.BOX)
    )
    return (grey > grey.mean()).tobytes()


def _enveloped(reply: Reply, scene: Scene) -> Reply:
    elapsed = round(scene.rng.uniform(0.02, 0.3), 4)
    if isinstance(reply.body, str):
        return replace(reply, body=reply.body if reply.headers else f"{reply.body} [{elapsed} s]")
    extra = {"request_id": f"{scene.rng.getrandbits(48):x}", "inference_time": elapsed}
    return replace(
        reply, body=extra | (reply.body if isinstance(reply.body, dict) else {"prediction": reply.body})
    )


def _ranked(guesses: list[Guess]) -> list[Guess]:
    total = sum(guess.score for guess in guesses)
    return sorted((one._replace(score=one.score / total) for one in guesses), key=lambda one: -one.score)


def _smoothed(inner: Handler, _: Scene) -> Handler:
    """A camera's classifier steadies its scores over the frames."""
    average: dict[int, float] = {}

    def handle(request: Request) -> Reply:
        reply = inner(request)
        if reply.by is None:
            return reply
        for guess in reply.body:
            average[guess.number] = 0.6 * guess.score + 0.4 * average.get(guess.number, guess.score)
        return replace(reply, body=_ranked([one._replace(score=average[one.number]) for one in reply.body]))

    return handle


def _abstaining(ranked: list[Guess], _: Scene) -> list[Guess]:
    return ranked if ranked[0].score > 0.7 else [Guess(-1, "unknown", 0.0)]


def _respelt(ranked: list[Guess], scene: Scene) -> list[Guess]:
    newer = scene.rng.random() < 0.4
    return [guess._replace(label=f"Class_{guess.label}") for guess in ranked] if newer else ranked


LAYERS = [
    Layer("crossed replies", _crossed),
    Layer("replies cut off", _after(_cut_off), stage=Stage.WIRE),
    Layer("circuit breaker that serves stale replies", _stuck),
    Layer("cold starts", instead(lambda _, scene: 1.2 < scene.now % 6 < 3, _cold_start)),
    Layer("small canary release", router(at_random(0.08)), takes="second"),
    Layer("semantic cache", _semantic_cache, "api", "cache", sticky=True),
    Layer("names masked in prompts", rewriting(_masked), "api", "prompt", Stage.MODEL),
    Layer(
        "newline added to prompts",
        rewriting(lambda request, _: request.saying(request.text + "\n")),
        "api raw",
        "prompt",
        Stage.MODEL,
    ),
    Layer(
        "router by length",
        router(lambda request, _: len(request.text) > 55, announced=True),
        "api",
        "second",
        sticky=True,
        announces=True,
    ),
    Layer("n copies of one choice", _copied_choices, "api text n"),
    Layer("log-probabilities after temperature", editing(listed=_cooled), "api logprobs"),
    Layer("batch noise", _batch_noise, "api logprobs", stage=Stage.MODEL),
    Layer("replicas with their own fingerprints", _after(_replica_names), "api"),
    Layer("label before generated text", editing(lambda text: f"[AI]{text}"), "api"),
    Layer(
        "hot sampler",
        rewriting(lambda request, _: request.setting(temperature=1.5)),
        "api text",
        "sampler",
        Stage.MODEL,
    ),
    Layer("cache of look-alike pictures", cache(_look), "application", "cache", sticky=True),
    Layer("timings in replies", _after(_enveloped), "application"),
    Layer("scores smoothed over time", _smoothed, "application", stage=Stage.MODEL),
    rescoring("abstains when unsure", _abstaining),
    rescoring("labels respelt in a rollout", _respelt),
    rescoring(
        "noise against extraction",
        lambda ranked, scene: _ranked(
            [one._replace(score=one.score * scene.rng.lognormvariate(0, 0.2) + 1e-9) for one in ranked]
        ),
    ),
    Layer(
        "queued under load",
        instead(
            at_random(0.25),
            lambda _, scene: Reply({"status": "queued", "position": scene.rng.randint(1, 9)}, 202),
        ),
        "application",
    ),
]
