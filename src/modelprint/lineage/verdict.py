"""The verdict: a pure function of a fingerprint and what a suspect answered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modelprint.errors import ModelprintError
from modelprint.lineage.scores import LEAST_GAP, Scorer, least_spread
from modelprint.stats.prediction import Null
from modelprint.store.lineage import LineageFingerprint, Rule
from modelprint.store.schema import Method, Schema
from modelprint.targets.access import Access, Observation

Verdict = Literal["derived", "not-detected", "inconclusive"]

SUGGESTIVE = 0.05  # a p-value below this clears nobody
LEAST_ANSWERED = 0.5
CONSTANT_SHARE = 0.9
LEAST_CANARY_SHARE = 0.6


class Scores(Schema):
    suspect: float
    threshold: float
    base: float
    quantised_base: float
    parent: float | None
    controls: list[tuple[str, float]]


class LineageResult(Schema):
    kind: Literal["lineage"] = "lineage"
    verdict: Verdict
    reason: str
    p_value: float  # under the null "an independent model like the controls"
    queries: int
    method: Method
    alpha: float
    access: Access
    base: str
    target: str
    scores: Scores | None  # None when the suspect gave no usable answers
    caveats: list[str]


@dataclass(frozen=True)
class Calibration:
    """What the known models say about a score."""

    base: float
    quantised: float
    parent: float | None
    controls: list[float]
    strangers: Null
    siblings: Null | None
    threshold: float

    def p_value(self, score: float) -> float:
        """With a parent both nulls must fall, so the larger p-value holds without correction."""
        return max(null.p_value(score) for null in (self.strangers, self.siblings) if null)

    def detects(self, score: float) -> bool:
        # When all controls score alike, τ is their score, and matching it shows nothing.
        return score >= self.threshold and score > self.strangers.centre + LEAST_GAP


def calibrate(scorer: Scorer, rule: Rule) -> Calibration:
    fingerprint, count = scorer.fingerprint, len(scorer.asked)
    base, controls = scorer.of_base(), scorer.of_controls()
    runs = scorer.by_run(controls)
    gap = max(base - float(np.mean(runs)), LEAST_GAP)
    strangers = Null.from_sample(runs, gap * least_spread(rule, count))
    threshold = strangers.bound(rule.alpha)
    parent = siblings = None
    if scorer.method == "paper":
        threshold = float(np.mean(runs) + rule.z * np.std(runs, ddof=1))
    elif fingerprint.parent:
        parent = scorer.of_responses(fingerprint.parent.responses, "parent")
        stand_in = scorer.of_responses(fingerprint.parent.sibling, "sibling")
        siblings = Null(max(parent, stand_in), gap * least_spread(rule, count, rule.sibling_spread))
        threshold = max(threshold, siblings.bound(rule.alpha))
    quantised = scorer.of_responses(fingerprint.quantised, "quantised")
    return Calibration(base, quantised, parent, controls, strangers, siblings, threshold)


def choose_rule(
    fingerprint: LineageFingerprint, method: Method, alpha: float | None, z: float | None
) -> Rule:
    if method == "paper" and fingerprint.parent:
        raise ModelprintError(
            "the paper's test cannot tell a model from its parent; leave out --method paper"
        )
    changes = {name: value for name, value in {"alpha": alpha, "z": z}.items() if value is not None}
    return Rule.model_validate(fingerprint.rule.model_dump() | changes)


def decide(
    fingerprint: LineageFingerprint,
    observations: Sequence[Observation | None],
    *,
    target: str,
    access: Access,
    method: Method,
    rule: Rule,
) -> LineageResult:
    """`observations` follow `fingerprint.questions`; None stands for no answer."""
    answers = {index: seen for index, seen in enumerate(observations) if seen is not None}
    to_probes = {index: seen for index, seen in answers.items() if index < len(fingerprint.probes)}
    verdict: Verdict = "inconclusive"
    p_value, scores, calibration = 1.0, None, None
    reason = _fault(fingerprint, answers, access)
    if reason is None:
        scorer = Scorer(fingerprint, method, access, list(to_probes))
        calibration = calibrate(scorer, rule)
        score = scorer.of_observations(list(to_probes.values()))
        p_value = calibration.p_value(score)
        verdict, reason = _weigh(score, calibration, method, rule)
        scores = Scores(
            suspect=score,
            threshold=calibration.threshold,
            base=calibration.base,
            quantised_base=calibration.quantised,
            parent=calibration.parent,
            controls=[
                (c.model.name, s) for c, s in zip(fingerprint.controls, calibration.controls, strict=True)
            ],
        )
    return LineageResult(
        verdict=verdict,
        reason=reason,
        p_value=p_value,
        queries=len(observations) * access.queries_per_probe,
        method=method,
        alpha=rule.alpha,
        access=access,
        base=fingerprint.base.model.name,
        target=target,
        scores=scores,
        caveats=_caveats(fingerprint, verdict, calibration, method, rule) if calibration else [],
    )


def _fault(fingerprint: LineageFingerprint, answers: dict[int, Observation], access: Access) -> str | None:
    """Why these answers are evidence of nothing, if they are."""
    count = len(fingerprint.probes)
    to_probes = [seen for index, seen in answers.items() if index < count]
    to_canaries = {index: seen for index, seen in answers.items() if index >= count}
    if len(to_probes) < LEAST_ANSWERED * count or not to_canaries:
        asked = len(fingerprint.questions)
        return f"Only {len(answers)} of {asked} prompts got a usable answer. Check that the suspect runs."
    favourites = Counter(seen.likeliest for seen in answers.values() if seen.likeliest is not None)
    on_probes = Counter(seen.likeliest for seen in to_probes if seen.likeliest is not None)
    if max(favourites.values(), default=0) >= CONSTANT_SHARE * len(answers) or (
        max(on_probes.values(), default=0) >= max(CONSTANT_SHARE * len(to_probes), 8)
    ):
        return "The suspect gives one answer to nearly every probe. Check that it reads its prompt."
    scorer = Scorer(fingerprint, "default", access, list(to_canaries))
    expected = min(scorer.of_base(), float(np.median(scorer.of_controls())))
    if scorer.of_observations(list(to_canaries.values())) < LEAST_CANARY_SHARE * expected:
        return (
            "The suspect cannot finish everyday phrases that the base and the controls can, so its answers "
            "say nothing. Check its weights and its tokenizer."
        )
    return None


def _weigh(score: float, calibration: Calibration, method: Method, rule: Rule) -> tuple[Verdict, str]:
    if not calibration.detects(calibration.base):
        return "inconclusive", (
            "The base itself would not pass this test. Use fuller access or a larger --alpha, "
            "or make a fingerprint with more controls or steps."
        )
    if calibration.detects(score):
        beyond = " and than the parent explains" if calibration.siblings else ""
        return "derived", f"The suspect follows the base's probes far more than unrelated models do{beyond}."
    if method == "default" and calibration.p_value(score) <= SUGGESTIVE:
        return "inconclusive", (
            f"The suspect scores higher than expected, but not enough for an error rate of {rule.alpha:.2g}. "
            "A new fingerprint with more probes and controls would settle it."
        )
    if method == "default" and not calibration.detects(calibration.quantised):
        return "inconclusive", (
            "The suspect did not pass, but nor would a 4-bit copy of the base. Use fuller access or a larger "
            "--alpha, or make a fingerprint with more controls or steps."
        )
    if calibration.siblings:
        return "not-detected", "The suspect shows nothing of the base beyond its parent."
    return "not-detected", "The suspect answers the probes as unrelated models do."


def _caveats(
    fingerprint: LineageFingerprint, verdict: Verdict, calibration: Calibration, method: Method, rule: Rule
) -> list[str]:
    caveats = [
        f"The p-value assumes that an independent model would score like the {fingerprint.runs} controls' "
        "training runs, and that the probes were kept secret."
    ]
    if method == "paper":
        rate = calibration.strangers.p_value(calibration.threshold)
        caveats.append(
            f"The paper's threshold ignores --alpha. Here it accuses about {rate:.0%} of independent models."
        )
    if fingerprint.parent:
        caveats.append(
            f"It also assumes that other fine-tunes of {fingerprint.parent.model.name} share little with "
            "the base beyond its topic."
        )
    if verdict == "derived":
        caveats.append(
            "This shows shared weight ancestry: not who derived from whom, nor that the model is unchanged."
        )
        if not fingerprint.parent:
            caveats.append(
                "If the base is itself a fine-tune, its parent and the parent's other fine-tunes pass too. "
                "A fingerprint made with --parent tells them apart."
            )
    else:
        found = "is" if calibration.detects(calibration.quantised) else "is not"
        caveats.append(
            f"This does not prove independence. A 4-bit copy of the base {found} detected; "
            "heavier changes, such as long retraining or distillation, can escape."
        )
    return caveats
