"""What the known models say about a score."""

from dataclasses import dataclass, replace

import numpy as np

from modelprint.methods.probes.schema import ProbeRule
from modelprint.methods.probes.scores import LEAST_GAP, Scorer, by_run, least_spread
from modelprint.stats.prediction import Null


@dataclass(frozen=True)
class Calibration:
    base: float
    quantised: float
    parent: float | None
    controls: list[float]
    independent: Null
    siblings: Null | None
    threshold: float
    observed_spread: float  # of the controls' runs
    assumed_spread: float  # the least that the rule allows

    def p_value(self, score: float) -> float:
        """With a parent both nulls must fall, so the larger p-value holds without correction."""
        return max(null.p_value(score) for null in (self.independent, self.siblings) if null)

    def detects(self, score: float) -> bool:
        # When all controls score alike, τ is their score, and matching it shows nothing.
        return score >= self.threshold and score > self.independent.centre + LEAST_GAP


def calibrate(scorer: Scorer, rule: ProbeRule, share: float = 1.0) -> Calibration:
    """`share` is the part of the error budget that this threshold may spend."""
    fingerprint, count, alpha = scorer.fingerprint, len(scorer.asked), share * rule.alpha
    base, controls = float(scorer.of_base().mean()), scorer.of_controls().mean(1).tolist()
    runs = by_run(fingerprint, controls)
    gap = max(base - float(np.mean(runs)), LEAST_GAP)
    narrowest = max(gap * least_spread(rule, count), rule.bias_spread * (scorer.method == "default"))
    independent = Null.from_sample(runs, narrowest)
    if fingerprint.prompt_mode == "chat":
        independent = replace(independent, centre=max(independent.centre, min(runs) + rule.chat_share * gap))
    threshold = independent.bound(alpha)
    parent = siblings = None
    if scorer.method == "paper":
        threshold = float(np.mean(runs) + rule.z * np.std(runs, ddof=1))
    elif fingerprint.parent:
        parent = float(scorer.of_responses(fingerprint.parent.responses, "parent").mean())
        stand_in = float(scorer.of_responses(fingerprint.parent.sibling, "sibling").mean())
        siblings = Null(max(parent, stand_in), gap * least_spread(rule, count, rule.sibling_spread))
        threshold = max(threshold, siblings.bound(alpha))
    quantised = float(scorer.of_responses(fingerprint.quantised, "quantised").mean())
    return Calibration(
        base,
        quantised,
        parent,
        controls,
        independent,
        siblings,
        threshold,
        float(np.std(runs, ddof=1)),
        narrowest,
    )
