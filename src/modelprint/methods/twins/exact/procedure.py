"""The test with exact pairs: by scores if it can be, and else by labels."""

from dataclasses import replace

from modelprint.core.protocols import Steps
from modelprint.methods.twins.exact.asking import Asker, ChannelError, Finding, Route
from modelprint.methods.twins.exact.inquiry import Inquiry
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import Rendition
from modelprint.methods.twins.exact.scores import ScoreRoute
from modelprint.methods.twins.exact.sites import site_files
from modelprint.methods.twins.procedure import LooseProcedure
from modelprint.methods.twins.results import IntegrityResult, in_words
from modelprint.methods.twins.schema import RULE, Output
from modelprint.methods.twins.uploads import TwinCheck
from modelprint.methods.twins.verdict import Decision

_MODELLED = (
    "The error rates assume that the twins are secret, and that the application's head treats the small gap "
    "within a pair much as it does a near twin's."
)
_CAVEATS = {
    "intact": "Half precision counts as intact. A change that leaves these pictures alone is not seen.",
    "tampered": "A normalisation that is not a usual one cannot be told from a change of the first layer.",
}


class ExactProcedure:
    def __init__(self, check: TwinCheck) -> None:
        self.check, self.fingerprint, self.asker = check, check.fingerprint, Asker[Rendition](check)
        self.stated = Pipeline(frame=check.fingerprint.input)
        self.route: Route = ScoreRoute(self.asker)
        self.output: Output = "scores"

    def run(self) -> Steps[IntegrityResult]:
        try:
            finding = yield from self._by_scores()
            if not finding or finding.is_blunt:
                obstacle = yield from self.asker.obstacle()
                if not obstacle:
                    finding = yield from self._by_labels(finding)
                elif not finding or finding.outcome != "agree":
                    return (yield from self._by_loose_pairs(obstacle))
            return self._result((yield from Inquiry(self.route, self.fingerprint).run(finding)))
        except ChannelError as error:
            return self._result(Decision("inconclusive", str(error)))

    def _by_scores(self) -> Steps[Finding | None]:
        """None if the application gives none."""
        route = ScoreRoute(self.asker)
        self.route = route
        for item in route.items(self.stated):
            files = site_files(self.asker.key(item), self.stated)
            if answers := list(filter(None, (yield from self.asker.ask([files[0], files[-1]])))):
                return (yield from route.compare(self.stated)) if answers[0].values else None
        return None

    def _by_labels(self, by_scores: Finding | None) -> Steps[Finding]:
        from modelprint.methods.twins.exact.boundary import BoundaryRoute  # brings in SciPy

        assert self.fingerprint.reading
        route = BoundaryRoute(self.asker, self.fingerprint.reading.typical)
        finding = yield from route.compare(self.stated)
        if (
            by_scores
            and by_scores.outcome == "agree"
            and finding.outcome == "unsure"
            and not route.has_seen_a_change
        ):
            return by_scores
        self.route, self.output = route, "labels"
        return finding

    def _by_loose_pairs(self, obstacle: str) -> Steps[IntegrityResult]:
        why = f"Without precise scores, a finer test needs new twins: {obstacle}."
        if "sensitive" not in self.asker.labels:
            self.output = "labels"
            return self._result(Decision("inconclusive", why))
        result = yield from LooseProcedure(self.check).run()
        return result.model_copy(
            update={"reason": f"{result.reason} {why}", "failures": result.failures + self.asker.failures}
        )

    def _result(self, decision: Decision) -> IntegrityResult:
        controls = [] if decision.verdict == "inconclusive" else self.route.controls()
        if not all(control.holds for control in controls):
            decision = Decision("inconclusive", "A control failed; check one replica by a direct route.")
        failures = [one.failure for one in self.asker.exchanges.values() if one.failure]
        if decision.resolution:
            decision = replace(decision, reason=f"{decision.reason} {in_words(decision.resolution)}")
        elif failures and decision.verdict == "inconclusive":
            decision = replace(decision, reason=f"{decision.reason} The last failure: {failures[-1]}.")
        return IntegrityResult(
            **self.check.heading(RULE),
            **vars(decision),
            guarantee="modelled",
            failures=self.asker.failures,
            beta=self.check.conditions.beta,
            encoder=self.fingerprint.encoder.name,
            output=self.output,
            comparisons=self.route.comparisons,
            controls=controls,
            caveats=[_MODELLED, *filter(None, [_CAVEATS.get(decision.verdict)])],
        )
