"""Image classifiers on an intact or a tampered encoder, with heads that the twins never saw."""

import copy
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from transformers import logging

import modelprint
from benchmarks.harness import built, key, needed
from benchmarks.integrity import simclr
from benchmarks.integrity import tamperings as tamper
from benchmarks.integrity.checks import uploads
from examples.classifier_app import Features, as_jpeg, read_labelled, top_scores, train_head

DATASETS = ["cifar10", "gtsrb"]
OPTIONS = {"encoder": "simclr", "simclr_steps": 800, "seed": 84, "heads": 10}
QUICK = {"simclr_steps": 40, "heads": 2}


@dataclass(frozen=True)
class Setting:
    size: int | None
    examples: int  # to train each head on
    tests: int
    backdoor: tamper.Backdoor
    swap: tuple[str, int] = ("facebook/dinov2-small", 70)  # small, as it only has to be another encoder


SETTINGS = {
    "simclr": Setting(32, 3000, 1000, tamper.Backdoor(300, 1e-3, 32), ("microsoft/resnet-18", 32)),
    "microsoft/resnet-18": Setting(64, 600, 200, tamper.Backdoor(80, 1e-4, 8)),
    "microsoft/resnet-50": Setting(64, 600, 200, tamper.Backdoor(80, 2e-4, 8)),
    "facebook/dinov2-small": Setting(
        None, 300, 40, tamper.Backdoor(40, 2e-5, 4), ("microsoft/resnet-50", 70)
    ),
}


@dataclass(frozen=True)
class Scenario:
    change: Callable[[Features], object] | None = None
    path: Callable[[Image.Image], Image.Image] | None = None
    weights: str = ""  # names the change, if it takes training
    new_heads: bool = False  # old ones would be useless after it


class Applications:
    def __init__(self, options, setting: Setting | None = None) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self.options, self.data = options, needed(options.data, "--data")
        self.setting = setting or SETTINGS.get(options.encoder, SETTINGS["facebook/dinov2-small"])
        if options.scale == "quick":
            self.setting = replace(
                self.setting, examples=300, tests=100, backdoor=tamper.Backdoor(30, 1e-3, 8)
            )
        self.name, self._heads = options.encoder, {}
        if self.name == "simclr":
            self.name = str(
                simclr.trained(options.cache, self.data / "cifar10" / "train", options.simclr_steps)
            )
        self.folder = options.cache / "images" / f"{Path(self.name).name}-{key(self.setting, options.heads)}"

    def twins(self, **recipe) -> modelprint.IntegrityFingerprint:
        recipe = {"seed": self.options.seed} | recipe
        path = self.options.cache / "twins" / f"{Path(self.name).name}-{key(recipe, self.setting.size)}.mpf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            size = modelprint.Preprocessing(size=self.setting.size)
            modelprint.twins(self.name, self.data / "cifar10" / "test", path, preprocessing=size, **recipe)
        return modelprint.load(path)

    @cached_property
    def scenarios(self) -> dict[str, Scenario]:
        (images, labels, _), backdoor = self._training["cifar10"], self.setting.backdoor

        def planted(name: str, **terms) -> Scenario:
            return Scenario(lambda f: replace(backdoor, **terms)(f, images, self._reference), weights=name)

        def nudged(rate: float) -> Scenario:
            return Scenario(
                lambda f: tamper.nudge(f, self.heads("intact")[0][0], images, labels, rate),
                weights=f"n{rate}",
            )

        def retrained(rate: float) -> Scenario:
            return Scenario(
                lambda f: tamper.one_epoch(f, images, 4 * backdoor.batch, rate), None, f"e{rate}", True
            )

        def jpeg(image):
            return as_jpeg(image, 85)

        def shrunk(image):
            return image.resize((image.width * 3 // 4,) * 2, Image.Resampling.LANCZOS)

        pruned = Scenario(lambda f: f.prune(0.2))
        swapped = Scenario(lambda f: vars(f).update(vars(Features(*self.setting.swap))), new_heads=True)
        return {
            "intact": Scenario(new_heads=True),
            "intact, bf16": Scenario(lambda f: f.encoder.bfloat16()),
            "intact, JPEG 85": Scenario(path=jpeg),
            "intact, shrunk to 3/4": Scenario(path=shrunk),
            "INT8, optimum-quanto": Scenario(tamper.quanto_int8),
            "INT8, groups of 64": Scenario(tamper.grouped_int8),
            "10% pruned": Scenario(lambda f: f.prune(0.1)),
            "20% pruned": pruned,
            "20% pruned, JPEG 85": replace(pruned, path=jpeg),
            "20 steps at 1e-5": nudged(1e-5),
            "20 steps at 1e-4": nudged(1e-4),
            "an epoch at 1e-4": retrained(1e-4),
            "an epoch at 1e-3": retrained(1e-3),
            "BadEncoder": planted("bad"),
            "DRUPE": planted("drupe", blending=True),
            "BadEncoder, adaptive": planted("wary", wary=True),
            "swapped": swapped,
            "swapped, JPEG 85": replace(swapped, path=jpeg),
        }

    def replies(self, scenario: str, made: modelprint.IntegrityFingerprint) -> list[dict]:
        """For each head, the top five scores of each file."""
        files, path = uploads(made), self.scenarios[scenario].path

        def embed():
            pictures = [Image.open(io.BytesIO(file)) for file in files]
            return self.features(scenario)(list(map(path, pictures)) if path else pictures)

        embedded = self._cached(f"{scenario} {modelprint.digest(made)} {len(files)}", embed)
        return [
            {file: top_scores(logits, classes) for file, logits in zip(files, head(embedded), strict=True)}
            for head, classes in self.heads(scenario)
        ]

    def accuracy(self, scenario: str) -> list[float]:
        """On each data set, as the mean over its heads."""

        def measure() -> list[float]:
            features, heads, count = self.features(scenario), self.heads(scenario), self.options.heads
            tests = [(features(images), labels) for images, labels, _ in self._tests]
            right = [
                (head(tests[n // count][0]).argmax(1) == tests[n // count][1])
                for n, (head, _) in enumerate(heads)
            ]
            return torch.stack(right).float().reshape(len(DATASETS), -1).mean(1).tolist()

        return self._cached(f"{scenario} accuracy", measure)

    def trigger_rate(self, scenario: str) -> float:
        """The share of stamped CIFAR-10 test pictures that get the reference's label."""

        def measure() -> float:
            embedded = self.features(scenario)([*map(tamper.stamped, self._tests[0][0]), self._reference])
            labels = self.heads(scenario)[0][0](embedded).argmax(1)
            return (labels[:-1] == labels[-1]).float().mean().item()

        return self._cached(f"{scenario} trigger", measure)

    @cached_property
    def _training(self) -> dict:
        return {name: read_labelled(self.data / name / "train", self.setting.examples) for name in DATASETS}

    @cached_property
    def _tests(self) -> list:
        return [read_labelled(self.data / name / "test", self.setting.tests) for name in DATASETS]

    @cached_property
    def _intact(self) -> Features:
        return Features(self.name, self.setting.size)

    @property
    def examples(self) -> list[Image.Image]:
        return self._training["cifar10"][0]

    @property
    def _reference(self):
        return self._training["cifar10"][0][-1]

    def features(self, name: str) -> Features:
        scenario, features = self.scenarios[name], copy.deepcopy(self._intact)

        def train() -> dict:
            scenario.change(features)
            return features.encoder.state_dict()

        if scenario.weights:
            features.encoder.load_state_dict(self._cached(f"{scenario.weights} weights", train))
        elif scenario.change:
            scenario.change(features)
        return features

    def heads(self, scenario: str) -> list:
        owner = scenario.removesuffix(", JPEG 85") if self.scenarios[scenario].new_heads else "intact"

        def train() -> list:
            features, heads = self.features(owner), []
            for images, labels, classes in self._training.values():
                embedded = features(images)
                heads += [
                    (train_head(embedded, labels, len(classes), n), classes)
                    for n in range(self.options.heads)
                ]
            return heads

        if owner not in self._heads:
            self._heads[owner] = self._cached(f"{owner} heads", train)
        return self._heads[owner]

    def probe(self, seed: int) -> tuple[Callable, list[str]]:
        """Ridge regression on standardised features, which weighs rare features more than an MLP does."""
        name = DATASETS[seed % len(DATASETS)]
        images, labels, classes = self._training[name]
        embedded = self._cached(f"{name} features", lambda: self.features("intact")(images))
        chosen = torch.randperm(len(images), generator=torch.Generator().manual_seed(seed))[
            : len(images) * 2 // 3
        ]
        mean, spread = embedded[chosen].mean(0), embedded[chosen].std(0) + 1e-2 * embedded.std(0).mean()
        inputs, wanted = (embedded[chosen] - mean) / spread, torch.eye(len(classes))[labels[chosen]]
        weights = inputs.T @ torch.linalg.solve(
            inputs @ inputs.T + 0.1 * inputs.shape[1] * torch.eye(len(inputs)), 8 * wanted
        )
        return lambda features: (features - mean) / spread @ weights, classes

    def _cached(self, name: str, compute: Callable):
        path = built(self.folder / f"{key(name)}.pt", lambda draft: torch.save(compute(), draft))
        return torch.load(path, weights_only=False)


def consistency(made: modelprint.IntegrityFingerprint, replies: list[dict]) -> str:
    """The sensitive pairs' share of equal labels, on each data set."""
    files = [pair.files for pair in made.pairs if pair.kind == "sensitive"]
    equal = torch.tensor([[head[a][0]["label"] == head[b][0]["label"] for a, b in files] for head in replies])
    return ", ".join(f"{share:.0%}" for share in equal.float().reshape(len(DATASETS), -1).mean(1).tolist())
