"""What a misbehaviour is: a layer around a server, with seeded chance and a simulated clock."""

import hashlib
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from benchmarks.hostile.wire import Handler


class Scene:
    """The state of one run of one server."""

    def __init__(self, seed: int) -> None:
        self.seed, self.rng = seed, random.Random(f"scene {seed}")
        self.requests, self.now = 0, 0.0
        self.pace, self.jitter = self.rng.uniform(0.08, 0.25), 0.5  # seconds for a request, and their spread

    def tick(self) -> None:
        self.requests += 1
        self.now += self.pace * self.rng.uniform(1 - self.jitter, 1 + self.jitter)

    def hashed(self, purpose: str, content: bytes) -> float:
        """In [0, 1), and always the same for the same content."""
        digest = hashlib.sha256(f"{self.seed} {purpose} ".encode() + content).digest()
        return int.from_bytes(digest[:6]) / 2**48


class Stage(IntEnum):
    """From the inside out."""

    MODEL = 0  # an application's reply is still its ranked classes
    GATEWAY = 1
    WIRE = 2  # after this, a reply may be mere text


@dataclass(frozen=True)
class Restart:
    """The check is cut short, and then run again."""

    killed: bool = False  # with no chance to tidy up; otherwise the server ends it with HTTP 402
    replaced: Literal["in place", "query", "header"] | None = None  # the first run had the second model
    left: int | None = None  # requests short of the end; by default, drawn


Wrap = Callable[[Handler, Scene], Handler]


@dataclass(frozen=True)
class Layer:
    name: str
    wrap: Wrap = lambda inner, _: inner
    needs: str = ""  # traits that the target must have, such as "api logprobs"
    takes: str = ""  # two layers that take the same role are never combined; "second" is the second model
    stage: Stage = Stage.GATEWAY
    sticky: bool = False  # a repeat may get the same answer, and so need not show a mix of models
    announces: bool = False  # each reply names the model that wrote it
    restart: Restart | None = None

    @property
    def mixes(self) -> bool:
        return "second" in self.takes.split() and not self.restart


def stacked(inner: Handler, layers: Iterable[Layer], scene: Scene) -> Handler:
    for layer in sorted(layers, key=lambda layer: layer.stage):
        inner = layer.wrap(inner, scene)
    return inner
