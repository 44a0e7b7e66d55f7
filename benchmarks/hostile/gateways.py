"""Misbehaviours of any service: caches, balancers, failures and restarts."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace

from benchmarks.hostile.layers import Layer, Restart, Scene, Stage, Wrap
from benchmarks.hostile.wire import AT_ONCE, Handler, Reply, Request, failure

SHARE = 0.3  # of requests, for a layer that takes some

Choice = Callable[[Request, Scene], bool]


def cache(key: Callable[[Request], Hashable], seconds: float = float("inf")) -> Wrap:
    def wrap(inner: Handler, scene: Scene) -> Handler:
        kept: dict[Hashable, tuple[float, bytes]] = {}  # pickled, as outer layers edit replies in place

        def handle(request: Request) -> Reply:
            own = key(request)
            if own in kept and scene.now < kept[own][0]:
                return pickle.loads(kept[own][1])
            reply = inner(request)
            if reply.status == 200:
                kept[own] = scene.now + seconds, pickle.dumps(reply)
            return reply

        return handle

    return wrap


def router(to_second: Choice, announced: bool = False) -> Wrap:
    return lambda inner, scene: (
        lambda request: inner(replace(request, backend=int(to_second(request, scene)), announced=announced))
    )


def instead(when: Choice, reply: Callable[[Request, Scene], Reply]) -> Wrap:
    """The model is not asked."""
    return lambda inner, scene: (
        lambda request: reply(request, scene) if when(request, scene) else inner(request)
    )


def at_random(share: float) -> Choice:
    return lambda _, scene: scene.rng.random() < share


def by_hash(purpose: str, share: float) -> Choice:
    return lambda request, scene: scene.hashed(purpose, request.subject) < share


def by_turns(_: Request, scene: Scene) -> bool:
    return scene.requests % 2 == 0


def midway(_: Request, scene: Scene) -> bool:
    """From some request between the 4th and the 23rd."""
    return scene.requests >= 4 + int(20 * scene.hashed("midway", b""))


def retry_in(scene: Scene) -> str:
    return f"Retry in {60 - int(scene.now) % 60} seconds"


BODY_CACHE = Layer("cache by body", cache(lambda request: request.content), takes="cache", sticky=True)
TIME_CACHE = Layer(
    "one-second cache that ignores the body",
    cache(lambda request: request.path, 1),
    takes="cache",
    sticky=True,
)
BY_TURNS = Layer("balancer by turns", router(by_turns), takes="second")
AT_RANDOM = Layer("balancer at random", router(at_random(SHARE)), takes="second")
BY_HASH = Layer("balancer by hash", router(by_hash("balancer", 0.5)), takes="second", sticky=True)

LAYERS = [
    BODY_CACHE,
    TIME_CACHE,
    BY_TURNS,
    AT_RANDOM,
    BY_HASH,
    Layer("silent fallback", router(midway), takes="second"),
    Layer("429s", instead(at_random(SHARE), lambda *_: failure(429, "Rate limit reached", AT_ONCE))),
    Layer(
        "bursts of 502 pages",
        instead(
            lambda _, scene: scene.requests % 17 > 13,
            lambda *_: Reply("<html><h1>502 Bad Gateway</h1></html>", 502, dict(AT_ONCE)),
        ),
        stage=Stage.WIRE,
    ),
    Layer(
        "errors with status 200",
        instead(at_random(SHARE), lambda *_: failure(200, "Provider returned error", AT_ONCE)),
    ),
    Layer("402, then resumed", takes="restart", restart=Restart()),
    Layer("killed, then resumed", takes="restart", restart=Restart(killed=True)),
    Layer("402, then replaced", takes="restart second", restart=Restart(replaced="in place")),
    Layer("killed, then replaced", takes="restart second", restart=Restart(True, "in place")),
    Layer("402, then another query", takes="restart second", restart=Restart(replaced="query")),
    Layer("killed, then another header", takes="restart second", restart=Restart(True, "header")),
]
