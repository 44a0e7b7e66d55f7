"""Misbehaviours of image classifiers."""

import io
from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from benchmarks.hostile.formats import Guess
from benchmarks.hostile.gateways import SHARE, by_hash, instead, midway, retry_in
from benchmarks.hostile.layers import Layer, Scene, Stage
from benchmarks.hostile.wire import Handler, Reply, Request


def rescoring(name: str, change: Callable[[list[Guess], Scene], list[Guess]]) -> Layer:
    def wrap(inner: Handler, scene: Scene) -> Handler:
        def handle(request: Request) -> Reply:
            reply = inner(request)
            return reply if reply.by is None else replace(reply, body=change(reply.body, scene))

        return handle

    return Layer(name, wrap, "application", stage=Stage.MODEL)


def rejecting(language: str, body: object) -> Layer:
    wrap = instead(by_hash("policy", SHARE), lambda *_: Reply(body))
    return Layer(f"policy that rejects in {language}", wrap, "application", "filter")


def _as_jpeg(inner: Handler, _: Scene) -> Handler:
    def handle(request: Request) -> Reply:
        file = io.BytesIO()
        Image.open(io.BytesIO(request.content)).convert("RGB").save(file, "JPEG", quality=85)
        return inner(replace(request, content=file.getvalue()))

    return handle


POLICY = rejecting("English", "Image rejected by content policy")

LAYERS = [
    POLICY,
    rejecting("Chinese", "图片未通过审核"),
    rejecting("French", {"label": "Image refusée", "confidence": 1.0}),
    Layer(
        "quota notice as an answer", instead(midway, lambda _, scene: Reply(retry_in(scene))), "application"
    ),
    rescoring(
        "scores rounded to two places",
        lambda ranked, _: [guess._replace(score=round(guess.score, 2)) for guess in ranked],
    ),
    Layer("uploads stored as JPEG", _as_jpeg, "application", "picture", Stage.MODEL),
]
