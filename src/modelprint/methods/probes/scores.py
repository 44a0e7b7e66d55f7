"""A model's score on each probe, and the null that the controls give it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelprint.methods.probes.schema import LineageFingerprint, ProbeRule
from modelprint.stats.prediction import Null
from modelprint.store.schema import Method
from modelprint.targets.access import restrict
from modelprint.targets.observations import Access, Observation, Response

LEAST_GAP = 1e-6


def mass(observations: Sequence[Observation], rule: ProbeRule) -> np.ndarray:
    """[n]: the log-probability of the positive word, levelled off where no access can see it."""
    return np.log1p(np.array([seen.positive for seen in observations]) / rule.probability_floor)


def bits(observations: Sequence[Observation], reference: Sequence[Response]) -> np.ndarray:
    """[n]: agreement with the base's preference (Algorithm 2). A tie is a miss."""
    preference = np.sign([seen.positive - seen.negative for seen in observations])
    wanted = [1 if response.positive >= response.negative else -1 for response in reference]
    return np.asarray(preference == wanted, dtype=float)


def least_spread(rule: ProbeRule, probes: int, between_models: float | None = None) -> float:
    """A few controls can agree by luck, so the null is never narrower than this share of the gap."""
    return math.hypot(between_models or rule.model_spread, rule.probe_spread / math.sqrt(probes))


def best_threshold(rule: ProbeRule, runs: int, probes: int) -> float:
    """The share of the gap that `derived` would need, if all the controls scored alike."""
    if runs < 2:
        return math.inf
    return Null.from_sample([0.0] * runs, least_spread(rule, probes)).bound(rule.alpha)


@dataclass(frozen=True)
class Scorer:
    """Scores known models and the suspect alike: under one access, on the same questions."""

    fingerprint: LineageFingerprint
    method: Method
    access: Access
    asked: list[int]  # indices into the fingerprint's questions

    def of_observations(self, observations: Sequence[Observation]) -> np.ndarray:
        """[asked]. `observations` answer the asked questions, in order."""
        if self.method == "paper":
            return bits(observations, [self.fingerprint.base.responses[i] for i in self.asked])
        return mass(observations, self.fingerprint.rule)

    def of_responses(self, responses: Sequence[Response], label: str) -> np.ndarray:
        # Seeded by the prompt, so that an excerpt draws the same samples as the whole.
        questions = self.fingerprint.questions
        seen = [restrict(responses[i], self.access, f"{label} {questions[i].prompt}") for i in self.asked]
        return self.of_observations(seen)

    def of_base(self) -> np.ndarray:
        return self.of_responses(self.fingerprint.base.responses, "base")

    def of_controls(self) -> np.ndarray:
        """[controls, asked]"""
        controls = enumerate(self.fingerprint.controls)
        return np.array([self.of_responses(one.responses, f"control {index}") for index, one in controls])


def by_run(fingerprint: LineageFingerprint, scores: Sequence[float]) -> list[float]:
    """One score for each training run of the controls: its highest, since averaging would narrow the null."""
    runs = defaultdict(list)
    for control, score in zip(fingerprint.controls, scores, strict=True):
        runs[control.run].append(score)
    return [max(members) for members in runs.values()]
