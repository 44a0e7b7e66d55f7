"""The verdict that the evidence allows, or the next files to send."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from modelprint.methods.twins.controls import Controls
from modelprint.methods.twins.evidence import Evidence
from modelprint.methods.twins.results import IntegrityVerdict
from modelprint.methods.twins.schema import Kind
from modelprint.methods.twins.uploads import Upload
from modelprint.stats.binomial import below, plan


@dataclass(frozen=True)
class Decision:
    verdict: IntegrityVerdict
    reason: str
    p_value: float = 1.0
    resolution: float | None = None
    preprocessing: str | None = None  # under which twins agreed


Step = Decision | list[Upload]

_CONSTANT = Decision(
    "inconclusive",
    "The application gave one answer to everything. Make twins from samples like its real inputs.",
)
_ONE_LABEL = Decision(
    "inconclusive",
    "Pairs disagree, but nearly always by one answer, which may be a filter's. Have the application show "
    "scores.",
)


@dataclass(frozen=True)
class Judge:
    evidence: Evidence
    controls: Controls
    alpha: float  # of calling an intact encoder tampered
    beta: float  # of calling a covered tampering intact
    round_pairs: int
    is_speech: bool
    is_on_offer: Callable[[int], bool]
    is_exhaustive: bool

    def by_default(self) -> Step:
        evidence, rule, sensitive = self.evidence, self.evidence.rule, self.evidence.agreement("sensitive")
        if len(sensitive) < rule.least_pairs:
            first = self._next("sensitive", rule.least_pairs - len(sensitive))
            return first or Decision("inconclusive", "Too few pairs were answered.")
        # A disagreement counts only if near copies repeat it, so that a random application cannot be accused.
        split = [pair for pair in sensitive if evidence.splits(pair)]
        changed = evidence.against_agreement("sensitive", sensitive.keys() - split)
        for pair in split:
            if changed >= 1 / self.alpha and not self.is_exhaustive:
                break
            copies = [Upload(pair, side).copy for side in (0, 1)]
            if unasked := [upload for upload in copies if upload not in evidence.answers]:
                return unasked
            if all(map(self.controls.steadiness.get, copies)):
                changed *= evidence.against_agreement("sensitive", [pair])

        if changed >= 1 / self.alpha:
            step = self._explain_change(changed)
            is_accusation = isinstance(step, Decision) and step.verdict == "tampered"
            if is_accusation and self.controls.rests_on_one_label(self.alpha):
                return self._next("sensitive", self.round_pairs) or _ONE_LABEL
            return step
        if evidence.against_chance(sensitive) >= 1 / self.beta:
            reason = "Pairs that only the intact encoder sees as equal get equal answers."
            return Decision("intact", reason, min(1, 1 / changed))
        more = self._next("sensitive", self.round_pairs)
        if (len(sensitive) >= rule.references or not more) and evidence.is_constant():
            return _CONSTANT
        return more or Decision(
            "inconclusive",
            f"The pairs ran out, with {sum(sensitive.values())} of {len(sensitive)} agreeing. Have the "
            "application show scores, or make more pairs from samples like its real inputs.",
        )

    def by_the_paper(self) -> Step:
        rates, agreed = self.evidence.rates["sensitive"], list(self.evidence.agreement("sensitive").values())
        design = plan(1 - rates.intact_disagreement, rates.tampered_agreement, self.alpha, self.beta)
        if len(agreed) < design.n:
            count = min(self.evidence.rule.papers_round_pairs, design.n - len(agreed))
            return self._next("sensitive", count) or Decision(
                "inconclusive", f"Only {len(agreed)} of {design.n} pairs were answered."
            )
        if self.evidence.is_constant():
            return _CONSTANT
        reason = f"{sum(agreed)} of {design.n} pairs agree, and the paper's rule asks for {design.threshold}."
        p_value = below(sum(agreed) + 1, design.n, 1 - rates.intact_disagreement)
        return Decision("intact" if sum(agreed) >= design.threshold else "tampered", reason, p_value)

    def _explain_change(self, changed: float) -> Step:
        """Something differs. It is tampering only if one of two tests rules out another input path."""
        evidence = self.evidence
        light = evidence.against_chance(evidence.agreement("weight-robust"))
        heavy = evidence.against_agreement("preprocessing-robust", evidence.agreement("preprocessing-robust"))
        p_value = min(1.0, max(1 / changed, 2 / max(light + heavy, 1e-300)))
        if p_value <= self.alpha:
            why = (
                "while pairs that re-encoding or resizing would break still agree. The weights have changed, "
                "unless the application's normalisation is not the stated one"
                if light > heavy
                else "and so do pairs that survive other paths. The encoder was swapped or much changed, "
                "unless it runs in training mode or with other preprocessing"
            )
            return Decision("tampered", f"Sensitive pairs disagree, {why}.", p_value)
        # The test that is ahead goes on. Each stays valid whatever decides when it is asked.
        ratios: dict[Kind, float] = {"weight-robust": light, "preprocessing-robust": heavy}
        hopeful = [
            kind
            for kind in sorted(ratios, key=lambda kind: -ratios[kind])
            if ratios[kind] > evidence.rule.give_up
        ]
        # Disagreements that are in doubt may count once more sensitive pairs have set the scale of scores.
        robust = evidence.agreement("preprocessing-robust")
        if any(not agrees and not evidence.splits(pair) for pair, agrees in robust.items()):
            hopeful.append("sensitive")
        example = "resample:8000" if self.is_speech else "jpeg:90"
        return next(filter(None, (self._next(kind, self.round_pairs) for kind in hopeful)), None) or Decision(
            "inconclusive",
            "Sensitive pairs disagree, but re-encoding or resizing of the input could cause that. "
            f"Ask how the application treats its input, and declare it: `twins --input-path {example}`.",
            p_value,
        )

    def _next(self, kind: Kind, count: int) -> list[Upload]:
        answers, kinds = self.evidence.answers, self.evidence.kinds
        unasked = [pair for pair, own in enumerate(kinds) if own == kind and Upload(pair, 0) not in answers]
        return [
            Upload(pair, side) for pair in takewhile(self.is_on_offer, unasked[:count]) for side in (0, 1)
        ]
