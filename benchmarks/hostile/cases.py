"""One check to run: a target, its layers and a seed. Random ones are drawn here."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from benchmarks.hostile import api_layers, application_layers, gateways
from benchmarks.hostile.classifiers import HEADS, Classifier
from benchmarks.hostile.completions import Api
from benchmarks.hostile.formats import DOCUMENTED, FORMATS
from benchmarks.hostile.layers import Layer

SMALL, SMALL_TUNED = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE, LARGE_TUNED = "HuggingFaceTB/SmolLM2-360M", "HuggingFaceTB/SmolLM2-360M-Instruct"
OLDER, GPT2 = "HuggingFaceTB/SmolLM-135M", "openai-community/gpt2"
RUNS = {SMALL_TUNED: SMALL, LARGE_TUNED: LARGE}  # the training run that a tuned model comes from
DEVELOPMENT = [*gateways.LAYERS, *api_layers.LAYERS, *application_layers.LAYERS]
SETS = ["well-behaved", "development", "held-out"]
API_SHARE, TEXT_SHARE = 0.6, 0.35


@dataclass(frozen=True)
class Base:
    file: str  # in tests/fixtures
    relatives: tuple[str, ...]
    independent: tuple[str, ...]  # none is a decoy; one whose run is a control is taken out of the controls
    routes: tuple[str, ...] = ("raw", "raw", "prefill")


SMALL_BASE = Base("lineage-v1.mpf", (SMALL, SMALL_TUNED), (LARGE_TUNED, GPT2))
LARGE_BASE = Base("lineage-360m-v1.mpf", (LARGE_TUNED,), (OLDER,))
CHAT_BASE = Base("lineage-chat-v1.mpf", (SMALL_TUNED,), (LARGE_TUNED,), ("chat",))
BASES = (SMALL_BASE, SMALL_BASE, LARGE_BASE, CHAT_BASE)
QUICK_BASES = (Base(SMALL_BASE.file, (SMALL_TUNED,), (GPT2,), ("raw",)),)


@dataclass(frozen=True)
class Case:
    backends: tuple[str, ...] | tuple[Classifier, ...]  # the second answers only if a layer sees to that
    layers: tuple[Layer, ...] = ()
    seed: int = 0
    # A language model.
    base: Base | None = None
    api: Api | None = None
    # An application.
    format: str = "top five"
    by_sheet: bool = False

    @property
    def truths(self) -> list[str]:
        """What each backend is."""
        if self.base:
            return ["relative" if model in self.base.relatives else "independent" for model in self.backends]
        return [classifier.encoder for classifier in self.backends]

    @property
    def kind(self) -> str:
        mixed = any(layer.mixes for layer in self.layers) and len(set(self.truths)) > 1
        return "mixed" if mixed else self.truths[0]

    @property
    def shows(self) -> str:
        if self.api:
            return "log-probabilities" if self.api.logprobs else "text alone"
        return self.format

    def __str__(self) -> str:
        place = f"{self.base.file}, {self.api.route}, " if self.base else ""
        models = " and ".join(str(backend).rpartition("/")[2] for backend in self.backends)
        layers = "; ".join(layer.name for layer in self.layers) or "no layer"
        return f"{models} ({place}{self.shows}): {layers}"


def drawn(name: str, seed: int, bases: Sequence[Base] = BASES) -> Case:
    """The case of that seed in one of SETS. A held-out case has at least one held-out layer."""
    rng = random.Random(f"{name} {seed}")
    if rng.random() < API_SHARE:
        base = rng.choice(bases)
        logprobs, many = rng.random() > TEXT_SHARE, rng.random() < 0.85
        api = Api(rng.choice(base.routes), logprobs, many, rng.choice(["acme", "vllm"]))
        case, traits, sides = Case((), base=base, api=api), api.traits, [base.relatives, base.independent]
    else:
        usual = name == "well-behaved" or rng.random() < 0.4
        case, traits = Case((), format=rng.choice(DOCUMENTED if usual else list(FORMATS))), {"application"}
        task = range(rng.randrange(2), HEADS, 2)  # replicas share their classes
        sides = [[Classifier(encoder, head) for head in task] for encoder in ("intact", "swapped")]
    own, other = rng.sample(sides, 2)
    backends, layers = [rng.choice(own)], _combination(name, traits, rng)
    if any("second" in layer.takes.split() for layer in layers):
        alike = [one for one in own if one != backends[0]]
        mixes = any(layer.mixes for layer in layers)
        backends.append(rng.choice(alike if alike and mixes and rng.random() < 0.5 else other))
    return replace(case, backends=tuple(backends), layers=layers, seed=seed)


def _combination(name: str, traits: set[str], rng: random.Random) -> tuple[Layer, ...]:
    if name == "well-behaved":
        return ()
    first = import_module("benchmarks.hostile.held_out").LAYERS if name == "held-out" else []
    chosen: list[Layer] = []
    for _ in range(rng.randint(1, 3)):
        taken = {role for layer in chosen for role in layer.takes.split()}
        fitting = [
            layer
            for layer in (first if first and not chosen else [*first, *DEVELOPMENT])
            if set(layer.needs.split()) <= traits
            and layer not in chosen
            and taken.isdisjoint(layer.takes.split())
        ]
        chosen.append(rng.choice(fitting))
    return tuple(rng.sample(chosen, len(chosen)))
