"""Judge saved pairs in scenarios of our own making, keep the good ones, and rate them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from modelprint.integrity import paths, tamperings
from modelprint.integrity.rates import UNRELATED, Separation, detectable, fit
from modelprint.integrity.space import Space, gaps
from modelprint.models.encoder import Weights, cast_weights
from modelprint.store.integrity import Kind, Output, Rates, TwinRecipe

SWAP = "a swapped encoder"
MOST_LEAK = {"labels": 0.75, "scores": 0.35}


@dataclass(frozen=True)
class Judgement:
    """Pairs of one kind: the scenarios in which they should agree, and those in which they should not."""

    together: dict[str, Separation]
    apart: dict[str, Separation]

    def good(self) -> np.ndarray:
        """[pairs]: about as tight as the rest where it should be, and clearly looser elsewhere."""
        near = np.max([scenario.distance for scenario in self.together.values()], 0)
        far = np.median([scenario.distance for scenario in self.apart.values()], 0)
        return np.asarray((near <= 2.5 * np.median(near)) & (far >= 2 * near))

    def rates(self, kind: Kind, output: Output, kept: np.ndarray) -> tuple[Rates, list[str]]:
        """The rates of the kept pairs, and the scenarios that their leak covers."""
        together = [scenario[kept] for scenario in self.together.values()]
        apart = {name: scenario[kept] for name, scenario in self.apart.items()}
        if kind == "sensitive":
            covered = detectable(output, together, apart, MOST_LEAK[output])
            apart = {name: apart[name] for name in {*covered, SWAP}}
        return fit(output, together, apart.values()), sorted(apart)


def judge(space: Space, recipe: TwinRecipe, kind: Kind, pairs: Tensor, seed: int) -> Judgement:
    """`pairs` [n, 2, ...] are decoded from their files."""
    encoder = space.encoder

    def measure(weights: Weights, change: paths.Path = ()) -> Separation:
        inputs = paths.through(pairs.flatten(0, 1), [*change, *recipe.input_path], encoder.spec)
        embedded = space.embed_pairs(inputs.unflatten(0, (-1, 2)), weights)  # [n, 2, features]
        cosine = torch.cosine_similarity(embedded[:, 0].double(), embedded[:, 1].double()).clamp(-1, 1)
        # A check takes its scale from the answers to different pairs, so the same must count here.
        between = torch.pdist(embedded[:, 0]).median().item() if len(pairs) > 1 else UNRELATED
        distance = gaps(embedded) * UNRELATED / max(between, 1e-6)
        return Separation(distance.cpu().numpy(), cosine.acos().cpu().numpy())

    def lightly_tampered() -> dict[str, Separation]:
        noise = tamperings.Noise(encoder, encoder.weights, np.random.default_rng(seed))
        return {
            "INT8 weights, per channel": measure(tamperings.int8(encoder, per_channel=True)),
            "weight changes of 3%": measure(noise.draw(0.03)),
            "20% pruning": measure(tamperings.pruned(encoder, 0.2)),
        }

    def other_paths() -> dict[str, Separation]:
        return {
            " ".join(change): measure(encoder.weights, change)
            for change in paths.judged_changes(encoder.spec)
        }

    # To another encoder the two inputs are just different, though not as much as two at random.
    swapped = {SWAP: Separation(np.full(len(pairs), 0.8 * UNRELATED), np.full(len(pairs), 0.8 * math.pi / 2))}
    intact = {"float32": measure(encoder.weights)}
    if kind == "sensitive":
        intact["bfloat16"] = measure(cast_weights(encoder.weights, torch.bfloat16))  # coarser than float16
        coarse = {"INT8 weights, per tensor": measure(tamperings.int8(encoder, per_channel=False))}
        return Judgement(intact, lightly_tampered() | coarse | swapped)
    if kind == "weight-proof":
        return Judgement(lightly_tampered(), other_paths())
    return Judgement(intact | other_paths(), swapped)
