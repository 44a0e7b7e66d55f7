"""From the distances within pairs to how an application's answers will behave.

The application's head is unknown, so it is modelled as a random linear map of the centred embedding.
Its label then depends on the angle within a pair, and its scores on the distance.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from modelprint.methods.twins.schema import Kind, Output, Rates, TwinRule

FEW_CLASSES, MANY_CLASSES = 10, 100  # labels flip least with few classes, and most with many
SCORES_SHOWN = TwinRule().score_freedom
UNRELATED = math.sqrt(2)  # the distance between two typical inputs
ANY_DISTANCE = 1e9
LEAST_RATE = 0.01
DISAGREEMENT_MARGIN = 1.25
SCORE_MARGIN = 1.5  # on distances: trained heads stretch some directions far more than a random one does


@dataclass(frozen=True)
class Separation:
    """Of each pair, in one scenario."""

    distance: np.ndarray  # [pairs]
    angle: np.ndarray  # [pairs]

    def __getitem__(self, chosen: np.ndarray) -> "Separation":
        return Separation(self.distance[chosen], self.angle[chosen])

    def disagreement(self, output: Output, tolerance: float, classes: int) -> np.ndarray:
        """[pairs]"""
        if output == "labels":
            return np.asarray(np.interp(self.angle, *_flip_curve(classes)))
        excess = (tolerance * UNRELATED / np.maximum(self.distance, 1e-9)) ** 2
        return np.asarray(special.fdtrc(SCORES_SHOWN, 2 * SCORES_SHOWN, excess))

    def intact_disagreement(self, output: Output, tolerance: float) -> float:
        rate = DISAGREEMENT_MARGIN * self.disagreement(output, tolerance / SCORE_MARGIN, MANY_CLASSES).mean()
        return min(float(rate) + LEAST_RATE, 0.99)

    def tampered_agreement(self, output: Output, tolerance: float) -> float:
        own, most = (side.disagreement(output, tolerance, FEW_CLASSES) for side in (self, _UNRELATED_PAIR))
        return max(LEAST_RATE, 1 - float(np.minimum(own / most, 1).mean()))


_UNRELATED_PAIR = Separation(np.array([UNRELATED]), np.array([math.pi / 2]))


def fit(output: Output, together: Iterable[Separation], apart: Iterable[Separation]) -> Rates:
    """The worst rates over the scenarios, at the tolerance that best tells the two groups apart."""
    together, apart = list(together), list(apart)

    def at(tolerance: float) -> Rates:
        worst = max(scenario.intact_disagreement(output, tolerance) for scenario in together)
        return Rates(
            tolerance=tolerance,
            intact_disagreement=worst,
            tampered_agreement=max(scenario.tampered_agreement(output, tolerance) for scenario in apart),
        )

    if output == "labels":
        return at(0.0)

    def cost(rates: Rates) -> float:
        """One false disagreement outweighs several agreements."""
        chance = 1 - _UNRELATED_PAIR.disagreement(output, rates.tolerance, FEW_CLASSES)[0]
        return 3 * rates.intact_disagreement + rates.tampered_agreement + 2 * chance

    return min(map(at, np.geomspace(0.005, 0.9, 60).tolist()), key=cost)


def detectable(
    output: Output, benign: Iterable[Separation], tampered: Mapping[str, Separation], most_agreement: float
) -> list[str]:
    """The tamperings that these pairs show clearly enough to promise anything about."""
    benign = list(benign)
    fits = {name: fit(output, benign, [scenario]) for name, scenario in tampered.items()}
    return [
        name
        for name, rates in fits.items()
        if rates.tampered_agreement + 2 * rates.intact_disagreement <= most_agreement
    ]


@cache
def _flip_curve(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """How often a random head's label changes between two embeddings, by the angle between them."""
    first, second = np.random.default_rng(0).normal(size=(2, 8000, classes))
    angles = np.concatenate([[0], np.geomspace(0.03, math.pi / 2, 12)])
    label = first.argmax(1)
    flips = [np.mean((math.cos(a) * first + math.sin(a) * second).argmax(1) != label) for a in angles]
    return angles, np.array(flips)


def for_one_score(rates: Rates, freedom: int) -> Rates:
    """The same distances, seen along one direction and not `freedom` of them: both errors grow likelier."""

    def converted(below: float) -> float:
        limit = special.fdtri(freedom, 2 * freedom, below)
        return float(special.fdtr(1, 2 * freedom, limit)) if below < 1 else 1.0

    disagreement, agreement = rates.intact_disagreement, rates.tampered_agreement
    return Rates(
        tolerance=rates.tolerance,
        intact_disagreement=max(disagreement, 1 - converted(1 - disagreement)),
        tampered_agreement=max(agreement, converted(agreement)),
    )


def for_label_and_confidence(labels: Mapping[Kind, Rates], confidence: Rates) -> dict[Kind, Rates]:
    """A sensitive pair must keep both. The other kinds are too loose for one score, and go by their label."""
    label = labels["sensitive"]
    both = Rates(
        tolerance=confidence.tolerance,
        intact_disagreement=min(0.99, label.intact_disagreement + confidence.intact_disagreement),
        tampered_agreement=min(label.tampered_agreement, confidence.tampered_agreement),
    )
    loose = {kind: own.model_copy(update={"tolerance": ANY_DISTANCE}) for kind, own in labels.items()}
    return loose | {"sensitive": both}
