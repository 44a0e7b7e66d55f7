"""Judge saved pairs in scenarios of our own making, keep the good ones, and rate them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins import tamperings
from modelprint.methods.twins.rates import UNRELATED, Separation, detectable, fit
from modelprint.methods.twins.schema import NOISE, PRUNING, SWAP, Kind, Output, Rates
from modelprint.methods.twins.space import Space, gaps
from modelprint.models.encoder import Weights, cast_weights

SCALE_PAIRS = 8
# From the worst frame's gap to the angle at which labels would disagree as often. Fitted on wav2vec 2.0.
FRAME_SCALE, FRAME_POWER = 0.35, 1.5
MOST_AGREEMENT = {"labels": 0.75, "scores": 0.35}
# Covering fewer changes would make `intact` easier to win, just when it should be harder.
AGREEMENT_IF_UNCOVERED = {"labels": 0.65, "scores": 0.3}
AGREEMENT_FOR_A_SWAP = 0.3  # pairs of pictures promise no more than that, and say so


@dataclass(frozen=True)
class Judgement:
    """Pairs of one kind: the scenarios in which they should agree, and those in which they should not."""

    together: dict[str, Separation]
    apart: dict[str, Separation]

    def good(self) -> np.ndarray:
        """[pairs]: about as tight as the rest where it should be, and clearly looser elsewhere."""
        near = np.max([scenario.distance for scenario in self.together.values()], 0)
        turn = np.max([scenario.angle for scenario in self.together.values()], 0)
        tight = (near <= 2.5 * np.median(near)) & (turn <= 2.5 * np.median(turn))
        # Where none of the pairs shows a change, it says nothing of their worth; `rates` leaves it uncovered.
        shown = [
            one.distance for one in self.apart.values() if np.median(one.distance) >= 2 * np.median(near)
        ]
        return np.asarray(tight & (np.median(shown or [near], 0) >= 2 * near))

    def rates(
        self, kind: Kind, output: Output, kept: np.ndarray, *, is_aimed: bool
    ) -> tuple[Rates, list[str]]:
        """The rates of the kept pairs, and the scenarios that they cover.

        `intact` always answers for a swap, however slowly; and for pruning, if the pairs were aimed at it.
        """
        together = [scenario[kept] for scenario in self.together.values()]
        apart = {name: scenario[kept] for name, scenario in self.apart.items()}
        least = 0.0
        if kind == "sensitive":
            covered = detectable(
                output, together, apart, MOST_AGREEMENT[output] if is_aimed else AGREEMENT_FOR_A_SWAP
            )
            if len(covered) < len(apart):
                least = AGREEMENT_IF_UNCOVERED[output] if is_aimed else AGREEMENT_FOR_A_SWAP
            apart = {name: apart[name] for name in {*covered, SWAP, *[PRUNING] * is_aimed}}
        rates = fit(output, together, apart.values())
        return rates.model_copy(update={"tampered_agreement": max(rates.tampered_agreement, least)}), sorted(
            apart
        )


def judge(space: Space, kind: Kind, pairs: Tensor, sensitive: Tensor, seed: int) -> Judgement:
    """`pairs` [n, 2, ...] are decoded from their files, and so are the `sensitive` ones."""
    encoder = space.encoder

    def embed(inputs: Tensor, weights: Weights, change: paths.Path) -> Tensor:
        """On the CPU, as Apple GPUs have neither float64 nor `pdist`."""
        return space.embed_all(space.receive(inputs, change), weights).cpu()

    def measure(weights: Weights, change: paths.Path = ()) -> Separation:
        embedded = embed(pairs.flatten(0, 1), weights, change).unflatten(0, (-1, 2))  # [n, 2, features]
        cosine = torch.cosine_similarity(embedded[:, 0].double(), embedded[:, 1].double()).clamp(-1, 1)
        # A check takes its scale from the answers to different sensitive pairs, so the same counts here.
        unrelated = (
            embedded[:, 0] if kind == "sensitive" else embed(sensitive[:SCALE_PAIRS, 0], weights, change)
        )
        distance = gaps(embedded) * UNRELATED / torch.pdist(unrelated).median().clamp(min=1e-6)
        angle = cosine.acos()
        if encoder.frames > 1:  # a transcript changes with any one frame
            worst = space.by_frame(embedded[:, 0] - embedded[:, 1]).norm(dim=2).amax(1)
            angle = (FRAME_SCALE * worst**FRAME_POWER).clamp(max=math.pi / 2)
        return Separation(distance.numpy(), angle.numpy())

    def lightly_tampered() -> dict[str, Separation]:
        rng = np.random.default_rng(seed)
        noise = tamperings.Noise(encoder, encoder.weights, rng)
        return {
            "INT8 weights, per tensor": measure(tamperings.int8(encoder)),
            NOISE: measure(noise.draw(0.03, rng)),
            PRUNING: measure(tamperings.pruned(encoder, 0.2)),
            "fine-tuning that moves embeddings by 30%": measure(tamperings.fine_tuned(space, 0.3, rng)),
        }

    def other_paths() -> dict[str, Separation]:
        return {
            " ".join(change): measure(encoder.weights, change)
            for change in [
                *paths.judged_changes(encoder.spec),
                *([name] for name in space.other_normalisations),
            ]
        }

    # To another encoder the two inputs are just different, though not as much as two at random.
    swapped = {SWAP: Separation(np.full(len(pairs), 0.8 * UNRELATED), np.full(len(pairs), 0.8 * math.pi / 2))}
    intact = {"float32": measure(encoder.weights)}
    if kind == "sensitive":
        intact["bfloat16"] = measure(cast_weights(encoder.weights, torch.bfloat16))  # coarser than float16
        return Judgement(intact, lightly_tampered() | swapped)
    return Judgement(intact | other_paths(), swapped)
