"""Twins, and the classifiers to check with them: trained heads on an intact or a swapped encoder."""

import hashlib
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import modelprint
from benchmarks.harness import built, key
from benchmarks.hostile.formats import Guess
from benchmarks.hostile.wire import Handler, Reply, Request
from examples.classifier_app import Features, read_labelled, train_head
from modelprint.media.drawings import draw

HEADS, WIDE, EXAMPLES, SEED = 6, 1000, 400, 84
RESNETS, RESNET_SIZE = {"intact": "microsoft/resnet-50", "swapped": "microsoft/resnet-18"}, 64
TOY_SIZE = 32
ANIMALS = "cat dog bulbul heron otter lynx newt moth crab seal".split()

Encoder = Callable[[list[Image.Image]], torch.Tensor]
Task = tuple[list[Image.Image], torch.Tensor, list[str]]  # pictures, their labels and the classes' names


@dataclass(frozen=True)
class Classifier:
    encoder: str  # "intact" or "swapped"
    head: int
    wide: bool = False  # untrained, with so many classes that the runners-up lie close together

    def __str__(self) -> str:
        return f"{'wide ' * self.wide}head {self.head} on the {self.encoder} encoder"


class Classifiers:
    """ResNets on photographs; or, with no `data`, toy encoders on drawings."""

    def __init__(self, cache_folder: Path, data: Path | None) -> None:
        self.cache, self.data = cache_folder, data
        self.folder = cache_folder / "hostile" / ("resnets" if data else "toys")
        self._encoder, self._head, self._task = cache(self._encoder), cache(self._head), cache(self._task)
        self._examples, self._ranked = cache(self._examples), cache(self._ranked)

    @cached_property
    def path(self) -> Path:
        """Of a full set of twins. The ResNet's are those of the `images` table."""
        if self.data:
            path = self.cache / "twins" / f"resnet-50-{key({'seed': SEED}, RESNET_SIZE)}.mpf"
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                size, samples = modelprint.Preprocessing(size=RESNET_SIZE), self.data / "cifar10" / "test"
                modelprint.twins(RESNETS["intact"], samples, path, preprocessing=size, seed=SEED)
            return path

        def make(draft: Path) -> None:
            with tempfile.TemporaryDirectory() as folder:
                draw(Path(folder), 96, TOY_SIZE)
                # At the usual epsilon, so small an encoder gets no loose pairs that show a swap.
                modelprint.twins(
                    self.encoder, folder, draft, seed=SEED, batch=64, epsilon=0.25, overwrite=True
                )

        return built(self.folder / "twins.mpf", make)

    @property
    def encoder(self):
        """For checks from labels."""
        return (
            RESNETS["intact"]
            if self.data
            else modelprint.CustomEncoder(_toy("intact"), _centred, size=TOY_SIZE)
        )

    @cached_property
    def twins(self) -> modelprint.IntegrityFingerprint:
        return modelprint.load(self.path)

    def handler(self, backends: tuple[Classifier, ...]) -> Handler:
        def answer(request: Request) -> Reply:
            return Reply(self._ranked(backends[request.backend], request.content), by=request.backend)

        return answer

    def _ranked(self, classifier: Classifier, content: bytes) -> list[Guess]:
        def embed(draft: Path) -> None:
            np.save(draft, self._encoder(classifier.encoder)([Image.open(io.BytesIO(content))])[0].numpy())

        name = f"{classifier.encoder}-{hashlib.sha256(content).hexdigest()[:24]}.npy"
        head, classes = self._head(classifier)
        scores = head(torch.from_numpy(np.load(built(self.folder / "features" / name, embed)))).softmax(0)
        guesses = map(Guess, range(len(classes)), classes, scores.tolist())
        return sorted(guesses, key=lambda guess: -guess.score)

    def _head(self, classifier: Classifier) -> tuple[Callable[[torch.Tensor], torch.Tensor], list[str]]:
        if classifier.wide:
            examples = self._examples(classifier.encoder, 0)
            rng = torch.Generator().manual_seed(classifier.head)
            centre, weights = examples.mean(0), torch.randn(examples.shape[1], WIDE, generator=rng)
            weights *= 3 / ((examples - centre) @ weights).std()
            return lambda features: (features - centre) @ weights, [f"class-{n}" for n in range(WIDE)]

        def train(draft: Path) -> None:
            task = classifier.head % 2
            _, labels, classes = self._task(task)
            head = train_head(self._examples(classifier.encoder, task), labels, len(classes), classifier.head)
            torch.save((head, classes), draft)

        path = built(self.folder / f"{classifier.encoder}-{classifier.head}.pt", train)
        return torch.load(path, weights_only=False)

    def _examples(self, encoder: str, task: int) -> torch.Tensor:
        return self._encoder(encoder)(self._task(task)[0])

    def _task(self, number: int) -> Task:
        if self.data:
            return read_labelled(self.data / ("cifar10", "gtsrb")[number] / "train", EXAMPLES)
        with tempfile.TemporaryDirectory() as folder:
            draw(Path(folder), EXAMPLES, TOY_SIZE, seed=1 + number)
            pictures = [Image.open(file).convert("RGB") for file in sorted(Path(folder).iterdir())]
        # A drawing's class is that of the nearest of the first few, by their rough colours.
        colours = torch.nn.functional.adaptive_avg_pool2d(_pixels(pictures), 2).flatten(1)
        return pictures, torch.cdist(colours, colours[: len(ANIMALS)]).argmin(1), ANIMALS

    def _encoder(self, name: str) -> Encoder:
        if self.data:
            return Features(RESNETS[name], RESNET_SIZE)
        network = _toy(name).requires_grad_(False)
        return lambda pictures: network(_centred(_pixels(pictures)))


def _toy(name: str) -> torch.nn.Module:
    with torch.random.fork_rng():
        torch.manual_seed(["intact", "swapped"].index(name))
        layers = [
            torch.nn.Conv2d(3, 16, 4, 4),
            torch.nn.GELU(),
            torch.nn.Flatten(),
            torch.nn.Linear(1024, 32),
        ]
    return torch.nn.Sequential(*layers).eval()


def _centred(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels - 0.5) / 0.25


def _pixels(pictures: list[Image.Image]) -> torch.Tensor:
    arrays = [np.asarray(picture.convert("RGB").resize((TOY_SIZE, TOY_SIZE))) for picture in pictures]
    return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2) / 255
