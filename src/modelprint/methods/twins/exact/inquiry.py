"""From findings to a verdict: twins that disagree accuse only once other preprocessing is ruled out."""

from dataclasses import dataclass

from modelprint.core.protocols import Steps
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.exact import pipelines
from modelprint.methods.twins.exact.asking import Finding, Route
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.verdict import Decision

_DECLARE = (
    "Ask how the application treats its input, and declare it to `twins`, as in `--size 256 --crop 224` or "
    "`--input-path jpeg:90`."
)
_OTHER_FRAME = Decision(
    "inconclusive",
    "The twins disagree, but the application resizes, crops or re-encodes its input in an unknown way. "
    f"{_DECLARE}",
)


@dataclass(frozen=True)
class Inquiry:
    route: Route
    fingerprint: IntegrityFingerprint

    def run(self, first: Finding) -> Steps[Decision]:
        """`first` is the finding under the stated preprocessing."""
        stated = Pipeline(frame=self.fingerprint.input)
        if first.outcome == "agree" or first.is_final:
            return self._decision(stated, first)
        frame, is_confirmed = yield from self._frame()
        if not frame:
            return self._unexplained(first)
        assert self.fingerprint.reading
        findings: dict[Pipeline, Finding] = {}
        for pipeline in pipelines.usual(frame, self.fingerprint.reading.others):
            if pipeline == pipeline.framing or not (yield from self.route.rules_out(pipeline)):
                findings[pipeline] = (
                    first if pipeline == stated else (yield from self.route.compare(pipeline))
                )
                if findings[pipeline].outcome == "agree":
                    return self._decision(pipeline, findings[pipeline])
        if not is_confirmed:
            return self._unexplained(first)
        for pipeline, finding in findings.items():
            if finding.outcome == "unsure":
                return self._decision(pipeline, finding)
        seen = (
            findings[Pipeline(frame=frame)].reason
            or "Twins that the intact encoder sees as equal get different answers"
        )
        reason = (
            f"{seen}. The application's resize and crop are confirmed, and no usual normalisation or channel "
            "order explains it. The weights have changed, or the encoder runs in training mode."
        )
        return Decision("tampered", reason, max(finding.p_value for finding in findings.values()))

    def _frame(self) -> Steps[tuple[InputSpec | None, bool]]:
        """The one whose margin makes no difference and whose outermost pixels do, with any weights.

        A like crop at another size can pass that. So it is confirmed only if its resize is seen too.
        """
        stated, path, likely = self.fingerprint.input, self.fingerprint.recipe.input_path, None
        for frame in [stated] if path else pipelines.frames(stated):
            has_margin = frame.crop < frame.size or path
            if has_margin and not (yield from self.route.is_unseen(frame, "margin")):
                continue
            if (yield from self.route.is_unseen(frame, "ring")) is False:
                if path or (yield from self.route.resizes_to(frame)):
                    return frame, True
                likely = likely or frame
        return likely, False

    def _unexplained(self, first: Finding) -> Decision:
        return _OTHER_FRAME if first.outcome == "differ" else Decision("inconclusive", first.reason)

    def _decision(self, pipeline: Pipeline, finding: Finding) -> Decision:
        is_stated = pipeline == Pipeline(frame=self.fingerprint.input)
        if finding.outcome == "agree":
            reason = "Twins that only the intact encoder sees as equal get equal answers"
            found = "" if is_stated else f", once they are prepared for {pipeline}"
            return Decision("intact", f"{reason}{found}.", 1.0, finding.resolution, str(pipeline))
        return Decision("inconclusive", finding.reason + ("" if is_stated else f" That is with {pipeline}."))
