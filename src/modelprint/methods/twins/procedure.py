"""The test with loose pairs, from its first file to its result."""

from typing import cast

from modelprint.core.protocols import Steps
from modelprint.methods.twins.controls import Controls
from modelprint.methods.twins.evidence import Evidence
from modelprint.methods.twins.interpretation import answer_of
from modelprint.methods.twins.results import IntegrityResult, IntegrityVerdict, in_words
from modelprint.methods.twins.schema import LOOSE_KINDS, NOISE, PRUNING, RULE, Kind, todays_name
from modelprint.methods.twins.uploads import TwinCheck, Upload
from modelprint.methods.twins.verdict import Decision, Judge, Step
from modelprint.store import commitment
from modelprint.targets.observations import Answer

_UNSTEADY = Decision(
    "inconclusive",
    "The application answers nearly equal files in different ways. Randomness, a cache, a load balancer or a "
    "filter can cause that; check one replica by a direct route.",
)
_UNCONFIRMED = Decision(
    "inconclusive", "Too few near copies were answered to show that the answers follow the files."
)
_NO_CONTROLS = (
    "This evidence lacks the near copies that are sent among the pairs. "
    "A cache, a load balancer or a filter could have gone unseen."
)
# As random changes of the weights. Pairs that cover INT8 were aimed at it, and find less than it suggests.
_SIZES = {NOISE: 0.03, PRUNING: 0.06}


class LooseProcedure:
    def __init__(self, check: TwinCheck) -> None:
        self.check, self.fingerprint, self.rule = check, check.fingerprint, check.fingerprint.rule
        self.has_controls = check.conditions.has_controls
        labels = commitment.labels(self.fingerprint)
        self.kinds = [
            cast(Kind, todays_name(labels[position].partition("/")[0]))
            for position in check.terms.window.positions
        ]
        self.answers: dict[Upload, Answer | None] = {}
        self.failures: list[str] = []
        self._assess()

    def run(self) -> Steps[IntegrityResult]:
        if self.check.terms.is_exhaustive:
            loose = (item for item, kind in enumerate(self.kinds) if kind in LOOSE_KINDS)
            yield from self.ask([Upload(item, side) for item in loose for side in (0, 1)])
        while not isinstance(step := self._step(), Decision):
            has_new_pairs = not step[0].is_copy
            yield from self.ask(step + self.controls.next_copies(self.has_controls and has_new_pairs))
        if step.verdict != "inconclusive" and self.has_controls:
            step = yield from self._confirmed(step)
        return self._result(step)

    def ask(self, uploads: list[Upload]) -> Steps[None]:
        pairs, index_of, suffix = self.fingerprint.pairs, self.check.index_of, self.fingerprint.input.suffix
        exchanges = yield [upload.query(pairs[index_of[upload.pair]], suffix) for upload in uploads]
        self.answers |= {upload: answer_of(one) for upload, one in zip(uploads, exchanges, strict=True)}
        self.failures += [one.failure for one in exchanges if one.failure]
        self._assess()

    def _assess(self) -> None:
        self.evidence = Evidence(self.fingerprint, self.kinds, self.answers)
        self.controls = Controls(self.evidence, self.check.terms.seed)

    def _step(self) -> Step:
        failed = sum(answer is None for answer in self.evidence.answers.values())
        if self.rule.is_failing(failed, len(self.answers)):
            return Decision("inconclusive", "Most requests failed.")
        # Where the only copies are those of split pairs, there are no others to make up for a failed one.
        if self.controls.have_failed if self.has_controls else not all(self.controls.steadiness.values()):
            return _UNSTEADY
        judge = Judge(
            self.evidence, self.controls, self.check.terms.alpha, self.check.conditions.beta,
            self.rule.round_pairs if self.has_controls else 1, self.fingerprint.input.modality == "speech",
            self.check.holds, self.check.terms.is_exhaustive,
        )  # fmt: skip
        return judge.by_the_paper() if self.fingerprint.method == "paper" else judge.by_default()

    def _confirmed(self, decision: Decision) -> Steps[Decision]:
        """Stale replies agree, so `intact` also needs one round in which copies get different answers."""
        wants_a_round = decision.verdict == "intact"
        while wants_a_round or not all(outcome.holds for outcome in self.controls.outcomes()):
            copies = [] if self.controls.have_failed else self.controls.next_copies(self.rule.least_copies)
            if copies:
                yield from self.ask(copies)
            elif not wants_a_round:
                return _UNCONFIRMED if all(self.controls.steadiness.values()) else _UNSTEADY
            wants_a_round = False
        return decision

    def _result(self, decision: Decision) -> IntegrityResult:
        evidence = self.evidence
        unsettled = decision.verdict == "inconclusive" and self.failures
        shows_controls = self.has_controls and (
            decision.verdict != "inconclusive" or decision in (_UNSTEADY, _UNCONFIRMED)
        )
        is_resolved = decision.verdict == "intact" and self.fingerprint.method == "default"
        covered = self.fingerprint.covered[evidence.comparer.output]
        resolution = min(_SIZES.get(name, 1.0) for name in [*covered, ""]) if is_resolved else None
        return IntegrityResult(
            **self.check.heading(RULE),
            verdict=decision.verdict,
            reason=decision.reason
            + (f" The last failure: {self.failures[-1]}." if unsettled else "")
            + (f" {in_words(resolution)}" if resolution else ""),
            resolution=resolution,
            p_value=decision.p_value,
            guarantee="modelled",
            failures=sum(answer is None for answer in evidence.answers.values()),
            beta=self.check.conditions.beta,
            encoder=self.fingerprint.encoder.name,
            output=evidence.comparer.output,
            pairs={kind: evidence.tally(kind) for kind in LOOSE_KINDS if evidence.agreement(kind)},
            trials=evidence.history(),
            controls=self.controls.outcomes() if shows_controls else [],
            caveats=self._caveats(decision.verdict) + [_NO_CONTROLS] * (not self.has_controls),
        )

    def _caveats(self, verdict: IntegrityVerdict) -> list[str]:
        fingerprint = self.fingerprint
        if fingerprint.method == "paper":
            return [
                "The error rates are the paper's table's, not this encoder's. Its pairs also agree on a "
                "swapped encoder, and can disagree behind another input path."
            ]
        caveats = [
            "The error rates come from simulated heads on this encoder, and assume that the pairs are secret."
        ]
        if verdict == "intact":
            covered = "; ".join(fingerprint.covered[self.evidence.comparer.output])
            caveats.append(
                f"Misses are held to {self.check.conditions.beta:.2g} for: {covered}. Smaller changes can "
                "pass."
            )
        if verdict == "tampered":
            harshest = (
                "8 kHz"
                if fingerprint.input.modality == "speech"
                else "JPEG 75, or shrinking to 5/8 of the size"
            )
            caveats.append(
                f"This assumes the stated preprocessing, and an input path no harsher than {harshest}."
            )
        return caveats
