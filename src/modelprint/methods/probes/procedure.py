"""The probe test from its first query to its result."""

import math

from modelprint.core.protocols import Steps
from modelprint.methods.probes.controls import Control, Controls
from modelprint.methods.probes.interview import Interview, ProbeCheck, Question
from modelprint.methods.probes.results import InterimAnalysis, LineageResult, LineageVerdict
from modelprint.methods.probes.schema import RULE, ProbeRule
from modelprint.methods.probes.verdict import Analysis, schedule
from modelprint.methods.probes.weighing import with_weights
from modelprint.stats.binomial import at_most

_NO_ROUTE = {
    "raw": "This endpoint replies to text and does not continue it, so these probes cannot reach the "
    "model. If the base is a chat model, check it with a fingerprint made with --chat. Otherwise ask for "
    "raw completions.",
    "chat": "The suspect does not open its replies with the answer, so these probes cannot work. Check it "
    "with a fingerprint that was made without --chat. If it thinks first, pass the field that turns that "
    "off with --body.",
}
_ONE_SAMPLE = (
    "The server gives one answer to each prompt, which may be a stored sample, and one sample can miss a "
    "relative. Turn its cache or its fixed seed off, or pass --access greedy if you know that it is greedy."
)
_NO_CONTROLS = (
    "This record lacks the positive controls that look like probes, the repeats, and any respelt probes. "
    "A filter, a cache or a mix of models could have gone unseen."
)


class Procedure:
    def __init__(self, check: ProbeCheck) -> None:
        self.check, self.fingerprint, self.conditions = check, check.fingerprint, check.conditions
        changes = {"alpha": check.terms.alpha} | (
            {} if self.conditions.z is None else {"z": self.conditions.z}
        )
        self.rule = ProbeRule.model_validate(self.fingerprint.rule.model_dump() | changes)
        self.interview = Interview(check)
        self.probes: list[Question] = []
        self.controls = Controls(check, self.rule, self.interview, self.probes)
        self.analyses: list[InterimAnalysis] = []

    def run(self) -> Steps[LineageResult]:
        result = yield from self._probe()
        return with_weights(result, self.conditions.weights, self.rule) if self.conditions.weights else result

    def _probe(self) -> Steps[LineageResult]:
        if self.conditions.setup and self.conditions.setup.route == "chat":
            return self._result("inconclusive", _NO_ROUTE[self.fingerprint.prompt_mode])
        yield from self.interview.ask(self.controls.sanity)
        if self.controls.sanity and not (sanity := self.controls.positive()).outcome.holds:
            return self._result("inconclusive", sanity.reason, [sanity])
        planned, access, method = (
            self.check.terms.window.count,
            self.conditions.access,
            self.check.terms.method,
        )
        own_share = 1 - self.rule.weights_share * bool(self.conditions.weights)
        stages = [(planned, 1.0)] if self.check.terms.is_exhaustive else schedule(planned, method, self.rule)
        for count, share in stages:
            if not self.check.holds(count - 1):
                return self._result("inconclusive", "The record ends before today's test does. Check again.")
            yield from self._ask_up_to(count)
            if failed := _failed(steady := self.controls.steady()):
                return self._result("inconclusive", failed, [self.controls.positive(), *steady])
            seen = list(map(self.interview.observe, self.probes))
            analysis = Analysis.of(self.fingerprint, seen, access, method, self.rule, own_share * share)
            result = (yield from self._conclude(analysis, is_last=count == planned)) if analysis else None
            if result is not None:
                return result
        answered = sum(one is not None for one in seen)
        reason = f"Only {answered} of {planned} probes got a usable answer. Check that no filter blocks them."
        return self._result("inconclusive", reason, [self.controls.positive()])

    def _ask_up_to(self, count: int) -> Steps[None]:
        new, samples = range(len(self.probes), count), self.conditions.access.queries_per_probe
        self.probes += (
            Question(f"probe {i}", "secret", self.fingerprint.probes[i], i, samples, i) for i in new
        )
        yield from self.interview.ask([*self.probes[new.start :], *self.controls.alongside(new)])

    def _conclude(self, analysis: Analysis, *, is_last: bool) -> Steps[LineageResult | None]:
        """None if the test goes on."""
        terms, (verdict, reason) = self.check.terms, analysis.weigh()
        is_chat = self.fingerprint.prompt_mode == "chat" and self.conditions.has_controls
        if verdict == "derived" and is_chat:
            analysis = yield from self._less_habits(analysis, is_last=is_last)
            verdict, reason = analysis.weigh()
        self.analyses.append(InterimAnalysis(probes=len(self.probes), threshold=analysis.threshold))
        # A weak relative ranks few of the words first, so by those alone it may miss a whole half.
        has_enough = 2 * len(self.probes) >= self.check.terms.window.count - 1 and not self._sees_one_word
        if not (
            is_last
            or (verdict == "derived" and analysis.p_value <= (terms.stop_below or 1))
            or (verdict == "not-detected" and has_enough and analysis.is_futile)
        ):
            return None
        if verdict == "not-detected" or not self.controls.positive().outcome.holds:
            yield from self.interview.ask(self.controls.topped_up())
        controls = [self.controls.positive(), *self.controls.steady()]
        controls += self.controls.for_clearing() if verdict == "not-detected" else []
        if failed := _failed(controls):
            # Later controls may make up for a few that were unlucky. Clearing has no such excuse.
            return (
                None
                if verdict == "derived" and not is_last
                else self._result("inconclusive", failed, controls)
            )
        if verdict == "not-detected" and self._may_miss_by_chance(analysis):
            verdict, reason = "inconclusive", _ONE_SAMPLE
        return self._result(verdict, reason, controls, analysis)

    def _less_habits(self, analysis: Analysis, *, is_last: bool) -> Steps[Analysis]:
        """A stronger model may see what a probe means, and give its word for that reason alone."""
        terms = self.check.terms
        for count in (*[self.rule.respelt_probes] * (not terms.is_exhaustive), *[len(self.probes)] * is_last):
            yield from self.interview.ask(self.controls.respell(count))
            stricter = analysis.given_habits(*self.controls.habits())
            if stricter.weigh()[0] == "derived" and stricter.p_value <= (terms.stop_below or 1):
                break
        return stricter

    @property
    def _sees_one_word(self) -> bool:
        setup = self.conditions.setup
        return self.conditions.access.kind == "greedy" or bool(setup and setup.never_varies)

    def _may_miss_by_chance(self, analysis: Analysis) -> bool:
        """Whether one stored sample of each probe from a 4-bit copy of the base could score as low."""
        setup, conditions = self.conditions.setup, self.conditions
        if not setup or not setup.never_varies or setup.is_greedy:
            return False
        if conditions.access.kind != "greedy":  # one fixed seed can make it miss every probe at once
            return True
        chances = [math.exp(self.fingerprint.quantised[index].positive) for index in analysis.scorer.asked]
        return at_most(sum(bool(one and one.positive) for one in analysis.seen), chances) > self.rule.alpha

    def _result(
        self,
        verdict: LineageVerdict,
        reason: str,
        controls: list[Control] | None = None,
        analysis: Analysis | None = None,
    ) -> LineageResult:
        setup, is_chat = self.conditions.setup, self.fingerprint.prompt_mode == "chat"
        return LineageResult(
            **self.check.heading(RULE),
            verdict=verdict,
            reason=reason,
            p_value=analysis.p_value if analysis else 1.0,
            guarantee="modelled",
            access=self.conditions.access,
            route=setup.route if setup else "message" if is_chat else "raw",
            base=self.fingerprint.base.model.name,
            scores=analysis.scores() if analysis else None,
            looks=self.analyses if analysis else [],
            probes=analysis.by_probe() if analysis else [],
            controls=[control.outcome for control in controls or []],
            caveats=[*(analysis.caveats(verdict) if analysis else []), *self._notes()],
        )

    def _notes(self) -> list[str]:
        setup, exchanges, committed = (
            self.conditions.setup,
            self.interview.exchanges,
            self.fingerprint.rule.alpha,
        )
        notes = list(setup.notes if setup else ())
        if (
            self.probes
            and not self.conditions.has_controls
            and (setup or self.fingerprint.prompt_mode == "chat")
        ):
            notes.append(_NO_CONTROLS)
        if setup and self.probes and setup.is_sampled:
            notes.append("Samples cannot show whether another model writes a share of the replies.")
        # Without the server's own words, which may quote a probe.
        if failed := [one.failure.split(" (")[0] for one in exchanges if one.failure and one.queries]:
            notes.append(
                f"{len(failed)} of {len(exchanges)} requests failed and were left out. The last: "
                f"{failed[-1]}."
            )
        if self.rule.alpha != committed:
            notes.append(
                f"The fingerprint commits to an error rate of {committed:.2g}; this check set another."
            )
        return notes


def _failed(controls: list[Control]) -> str | None:
    return next((control.reason for control in controls if not control.outcome.holds), None)
