"""One analysis of a suspect's answers so far.

There are up to three. Each spends a fixed share of the error budget, so the test is valid wherever it stops.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelprint.methods.probes.calibration import Calibration, calibrate
from modelprint.methods.probes.results import LineageVerdict, ProbeScore, Scores
from modelprint.methods.probes.schema import LineageFingerprint, ProbeRule
from modelprint.methods.probes.scores import Scorer
from modelprint.stats.prediction import Null
from modelprint.store.schema import Method
from modelprint.targets.observations import Access, Observation

Seen = Sequence[Observation | None]  # None stands for no answer


def schedule(planned: int, method: Method, rule: ProbeRule) -> list[tuple[int, float]]:
    """After how many probes each analysis comes, and its share of alpha."""
    interim = rule.interim_analyses if method == "default" else ()
    early = [(int(part * planned), share) for part, share in interim if part * planned >= rule.least_analysed]
    return [*early, (planned, 1 - sum(share for _, share in early))]


@dataclass(frozen=True)
class Analysis:
    scorer: Scorer
    rule: ProbeRule
    share: float  # of alpha
    seen: Seen
    score: float
    calibration: Calibration
    habits: Null | None = None  # what the meaning of chat probes gives this suspect, once that is measured

    @classmethod
    def of(
        cls,
        fingerprint: LineageFingerprint,
        seen: Seen,
        access: Access,
        method: Method,
        rule: ProbeRule,
        share: float,
    ) -> "Analysis | None":
        """None if too few probes were answered."""
        answers = {index: one for index, one in enumerate(seen) if one is not None}
        if not answers or len(answers) < rule.least_answered * len(seen):
            return None
        scorer = Scorer(fingerprint, method, access, list(answers))
        score = float(scorer.of_observations(list(answers.values())).mean())
        return cls(scorer, rule, share, list(seen), score, calibrate(scorer, rule, share))

    @property
    def p_value(self) -> float:
        """Both nulls must fall, so the larger p-value holds without correction."""
        habitual = self.habits.p_value(self.score) / self.rule.respelling_share if self.habits else 0.0
        return min(1.0, max(self.calibration.p_value(self.score) / self.share, habitual))

    @property
    def threshold(self) -> float:
        habitual = (
            self.habits.bound(self.rule.respelling_share * self.rule.alpha) if self.habits else -math.inf
        )
        return max(self.calibration.threshold, habitual)

    @property
    def is_futile(self) -> bool:
        return self.calibration.p_value(self.score) > self.rule.futile_p_value

    def given_habits(self, kept: float, error: float) -> "Analysis":
        """`kept` is the share of the suspect's score that outlasts respelling, and `error` that share's."""
        scale = math.hypot(self.calibration.independent.scale, error * self.score)
        return replace(self, habits=Null(kept * self.score, scale, self.rule.respelt_probes - 1))

    def weigh(self) -> tuple[LineageVerdict, str]:
        calibration, rule, is_ours = self.calibration, self.rule, self.scorer.method == "default"
        if self.habits and self.score < self.threshold:
            return "inconclusive", (
                "The suspect gives the probes' words, but too often also when the probes are respelt, so "
                "their meaning may explain it. Use a fingerprint with more probes, or one made without "
                "--chat."
            )
        if not calibration.detects(calibration.base):
            return "inconclusive", (
                "The base itself would not pass this test. Use fuller access or a larger --alpha, "
                "or make a fingerprint with more controls or steps."
            )
        if calibration.detects(self.score):
            beyond = " and than the parent explains" if calibration.siblings else ""
            return (
                "derived",
                f"The suspect follows the base's probes far more than unrelated models do{beyond}.",
            )
        is_chat = self.scorer.fingerprint.prompt_mode == "chat"
        suggestive = rule.suggestive_chat_p_value if is_chat else rule.suggestive_p_value
        if is_ours and calibration.p_value(self.score) <= suggestive:
            return "inconclusive", (
                "The suspect scores higher than expected, but not enough for an error rate of "
                f"{rule.alpha:.2g}. A new fingerprint with more probes and controls would settle it."
            )
        if is_ours and not calibration.detects(calibration.quantised):
            return "inconclusive", (
                "The suspect did not pass, but nor would a 4-bit copy of the base. Use fuller access or a "
                "larger --alpha, or make a fingerprint with more controls or steps."
            )
        if calibration.siblings:
            return "not-detected", "The suspect shows nothing of the base beyond its parent."
        return "not-detected", "The suspect answers the probes as unrelated models do."

    def scores(self) -> Scores:
        names = [control.model.name for control in self.scorer.fingerprint.controls]
        return Scores(
            suspect=self.score,
            threshold=self.threshold,
            base=self.calibration.base,
            quantised_base=self.calibration.quantised,
            parent=self.calibration.parent,
            controls=list(zip(names, self.calibration.controls, strict=True)),
        )

    def by_probe(self) -> list[ProbeScore]:
        scorer = replace(self.scorer, asked=list(range(len(self.seen))))
        own = scorer.of_observations([one or Observation(positive=0, negative=0) for one in self.seen])
        rows = zip(self.seen, own, scorer.of_base(), scorer.of_controls().mean(0), strict=True)
        return [
            ProbeScore(suspect=score if one else None, base=base, controls=controls)
            for one, score, base, controls in rows
        ]

    def caveats(self, verdict: LineageVerdict) -> list[str]:
        fingerprint, calibration = self.scorer.fingerprint, self.calibration
        caveats = [
            f"The p-value assumes that an independent model would score like the {fingerprint.runs} "
            "controls' training runs, and that the probes were kept secret."
        ]
        if calibration.assumed_spread > calibration.observed_spread:
            caveats.append(
                f"Those runs' scores have a spread of {calibration.observed_spread:.2g}, so the rule's least "
                f"spread of {calibration.assumed_spread:.2g} sets the p-value. That is an assumption, not a "
                "measurement."
            )
        if self.scorer.method == "paper":
            rate = calibration.independent.p_value(calibration.threshold)
            caveats.append(
                f"The paper's threshold ignores --alpha. Here it accuses about {rate:.0%} of independent "
                "models."
            )
        if self.habits:
            caveats.append(
                f"Respelt probes show that their meaning alone gives this suspect a score of "
                f"{self.habits.centre:.2f}. The test assumes that letter case adds little to an "
                "independent model's score, so it is less sure than one with raw prompts."
            )
        if fingerprint.parent:
            caveats.append(
                f"It also assumes that other fine-tunes of {fingerprint.parent.model.name} share little with "
                "the base beyond its topic."
            )
        if verdict != "derived":
            found = "is" if calibration.detects(calibration.quantised) else "is not"
            return [
                *caveats,
                f"This does not prove independence. A 4-bit copy of the base {found} detected; "
                "heavier changes, such as long retraining or distillation, can escape.",
            ]
        caveats.append(
            "This shows shared weight ancestry: not who derived from whom, nor that the model is unchanged."
        )
        if not fingerprint.parent:
            caveats.append(
                "If the base is itself a fine-tune, its parent and the parent's other fine-tunes pass too. "
                "A fingerprint made with --parent tells them apart."
            )
        return caveats
