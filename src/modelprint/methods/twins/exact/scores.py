"""The test with scores, a vector or a confidence: what to ask next, and when to stop."""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np

from modelprint.core.protocols import Steps
from modelprint.core.results import ControlOutcome
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.comparison import Comparer
from modelprint.methods.twins.exact.asking import Asker, ChannelError, Finding
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import FILTERS, Rendition
from modelprint.methods.twins.exact.schema import REFERENCE_CHANGE, Exactness, label_of
from modelprint.methods.twins.exact.sites import Site, Survey, site_files
from modelprint.methods.twins.results import Comparison
from modelprint.targets.observations import Answer

FINE_ENOUGH = REFERENCE_CHANGE / 2  # a resolution that needs no more work
SHALLOW = 2  # files for each twin at first
WITNESSES = 2  # sites that an edit is tried on
_UNSTEADY = (
    "The application answers nearly equal files in different ways. Randomness, a cache, a load balancer or a "
    "filter can cause that; check one replica by a direct route."
)
_NOISY = (
    "Nearly equal files get answers further apart than half precision allows. Quantised activations, "
    "re-encoding or several replicas can cause that."
)
_FLAT = Finding(
    "unsure",
    reason="The scores hardly follow the files. A cache or rounding can cause that.",
    is_blunt=True,
    is_final=True,
)


class ScoreRoute:
    def __init__(self, asker: Asker[Rendition]) -> None:
        self.asker, self.rule = asker, asker.rule.exact
        self.alpha, self.beta = asker.check.terms.alpha, asker.check.conditions.beta
        self.comparisons: list[Comparison] = []
        self.surveys: dict[Pipeline, Survey] = {}
        self._quantised: Finding | None = None

    def items(self, pipeline: Pipeline) -> list[int]:
        wanted = f"/{pipeline.normalisation or 'stated'}"
        return [item for item, label in enumerate(self.asker.labels) if label.endswith(wanted)]

    def compare(self, pipeline: Pipeline) -> Steps[Finding]:
        items, finding, depth = self.items(pipeline), None, SHALLOW
        # The first round holds two sites, so that answers which follow the clock cannot pass for a site's.
        first = len(items) if self.asker.check.terms.is_exhaustive else min(2, len(items))
        for count in range(first, len(items) + 1):
            survey = yield from self._survey(items[:count], pipeline, depth)
            finding = yield from self._settled(pipeline)
            if depth == SHALLOW and self._gains_from_depth(survey, finding):
                survey = yield from self._survey(items[:count], pipeline, depth := self.rule.depth)
                finding = yield from self._settled(pipeline)
            if (
                finding
                and finding.outcome == "agree"
                and self._may_be_chance(survey, is_last=count == len(items))
            ):
                finding = None
            if finding:
                break
        if not finding and survey.sites and not self._may_be_chance(survey, is_last=False):
            finding = yield from self._settled(pipeline, at_last=True)
        self.comparisons += [
            Comparison(
                preprocessing=str(pipeline), pair=site.item, twins=site.far / site.decoy,
                near_twins=site.near / site.decoy, agrees=ratio.value < 2,
            )
            for site, ratio in zip(survey.sites, survey.lenient_ratios if survey.sites else [], strict=True)
        ]  # fmt: skip
        return finding or self._unsure(survey)

    def controls(self) -> list[ControlOutcome]:
        sites = [site for survey in self.surveys.values() for site in survey.sites]
        closer = sum(site.near < site.decoy for site in sites)
        decoys = sum(file.noise == "decoy" for file in self.asker.answers)
        return [
            ControlOutcome(
                kind="positive", about="pairs had near twins closer than their decoy", passed=closer,
                total=len(sites), holds=2 * closer > len(sites),
            ),
            ControlOutcome(
                kind="negative", about="decoys got another answer than their twin", passed=len(sites),
                total=decoys, holds=len(sites) >= 2,
            ),
        ]  # fmt: skip

    def rules_out(self, pipeline: Pipeline) -> Steps[bool]:
        in_rgb = self.surveys.get(pipeline.model_copy(update={"is_bgr": False}))
        if self._quantised and in_rgb and in_rgb.sites and in_rgb.excess > self.rule.most_noise:
            return True  # the order of the channels does not change the noise
        for site in self.surveys[pipeline.framing].sites[:WITNESSES]:
            if (label := label_of(site.stored.site, pipeline.normalisation)) in self.asker.labels:
                twins = site_files(self.asker.key(self.asker.labels.index(label)), pipeline)[:2]
                apart = yield from self._distance(*twins)
                limit = max(self.rule.screen_nears * site.near, self.rule.screen_decoys * site.decoy)
                if apart is not None and apart > limit:
                    return True
        return False

    def is_unseen(self, frame: InputSpec, edit: Literal["margin", "ring"]) -> Steps[bool | None]:
        for file in self._witnesses(frame):
            if not (is_same := (yield from self._is_same(file, file.but(edit=edit)))):
                return is_same
        return True

    def resizes_to(self, frame: InputSpec) -> Steps[bool]:
        # Libraries round a resize in their own ways, which a quiet application can allow for.
        first = next(iter(self.surveys.values()))
        slack = {
            self.asker.key(one.item): 2 * one.near for one in first.sites if first.precision != "bfloat16"
        }
        for method in FILTERS:
            for file in self._witnesses(frame):
                enlarged, resized = file.but(edit="enlarged"), file.but(edit=method)
                if not (yield from self._is_same(enlarged, resized, slack.get(file.pair, 0))):
                    break
            else:
                return True
        return False

    def _survey(self, items: Sequence[int], pipeline: Pipeline, depth: int) -> Steps[Survey]:
        """A pair that lacks an answer is left out."""
        files = {item: site_files(self.asker.key(item), pipeline, depth) for item in items}
        yield from self.asker.ask([file for own in files.values() for file in own])
        sites, comparer = [], self._comparer()
        for item, own in files.items():
            answers = [self.asker.answers[file] for file in own]
            if all(answer and answer.values for answer in answers):
                stored = cast(Exactness, self.asker.pair(item).exact)
                sites.append(
                    Site.of(item, stored, depth, *comparer.on_one_scale(cast(list[Answer], answers)))
                )
        self.surveys[pipeline] = Survey.of(list(filter(None, sites)), self.rule)
        return self.surveys[pipeline]

    def _may_be_chance(self, survey: Survey, *, is_last: bool) -> bool:
        """Amid much noise, twins made for the wrong preprocessing can seem to agree for a pair or two."""
        if len(self.surveys) == 1 or survey.precision != "bfloat16":
            return False
        return not is_last or survey.excess > self.rule.stretch

    def _gains_from_depth(self, survey: Survey, finding: Finding | None) -> bool:
        """More near twins measure the noise better, and their mean removes some of half precision's."""
        sites = survey.sites
        if not sites or survey.is_rounded or not self.asker.check.conditions.takes_new_files:
            return False
        is_noisy = sites[0].stored.noise_in(survey.precision) > sites[0].stored.near
        if finding:
            return is_noisy and (finding.resolution or 0) > FINE_ENOUGH
        return is_noisy or len(sites) * survey.freedom < 3 or len(sites) > 4

    def _settled(self, pipeline: Pipeline, *, at_last: bool = False) -> Steps[Finding | None]:
        rule, survey = self.rule, self.surveys[pipeline]
        if not survey.sites:
            return None
        if survey.has_jumps:
            raise ChannelError(_UNSTEADY)
        if survey.excess > rule.most_noise:
            return (yield from self._too_noisy(pipeline))
        if not survey.is_steady:
            return None
        if survey.for_a_change >= 1 / self.alpha:
            return Finding("differ", 1 / survey.for_a_change)
        opening, most_changed = (
            (rule.found_at_last, rule.changed_at_last) if at_last else (rule.found_from, 1)
        )
        if survey.for_a_change > most_changed or survey.against_opening(opening) < 1 / self.beta:
            return None
        resolution = survey.resolution(opening)
        return Finding("agree", 1.0, resolution, is_blunt=survey.is_rounded and resolution > FINE_ENOUGH)

    def _too_noisy(self, pipeline: Pipeline) -> Steps[Finding | None]:
        """Quantised activations make every near twin differ, and every time alike."""
        survey = self.surveys[pipeline]
        if survey.for_excess_noise < 1 / self.alpha or len(survey.sites) < 2 * WITNESSES:
            return None
        for site in survey.sites[:WITNESSES]:
            first = site_files(self.asker.key(site.item), pipeline)[0]
            if (yield from self._distance(first, first.but(draw=1))) != 0:
                raise ChannelError(_UNSTEADY)
        # Behind a balancer, about half of the near twins would still agree.
        if any(min(site.nears) < max(site.near / 10, 3 * site.rounding) for site in survey.sites):
            return None
        reason = (
            "Nearly equal files get answers further apart than half precision allows, as after quantisation"
        )
        self._quantised = Finding("differ", 1 / survey.for_excess_noise, reason=reason)
        return self._quantised

    def _unsure(self, survey: Survey) -> Finding:
        if len(survey.sites) < 2 or survey.is_rounded:
            return _FLAT
        # Only a weaker normalisation in bf16 could pass for such noise, and twins made for it agree.
        if self._quantised and max(survey.apart, survey.excess / self.rule.stretch) > 1:
            return self._quantised
        if survey.excess > self.rule.most_noise:
            return Finding("unsure", reason=_NOISY)
        reason = (
            f"After {len(survey.sites)} exact pairs, the twins' answers are neither as close as near twins' "
            "nor clearly further apart. Have the application show more scores, or raise `twins "
            "--exact-pairs`."
        )
        # Another preprocessing would have set them further apart.
        return Finding("unsure", reason=reason, is_final=survey.apart < self.rule.stretch)

    def _witnesses(self, frame: InputSpec) -> list[Rendition]:
        """Pairs whose decoy showed that their answers follow the file come first."""
        pipeline, sites = Pipeline(frame=frame), (site for one in self.surveys.values() for site in one.sites)
        items = [*(site.item for site in sites if not site.stored.normalisation), *self.items(pipeline)]
        return [
            Rendition(pair=self.asker.key(item), pipeline=pipeline)
            for item in list(dict.fromkeys(items))[:WITNESSES]
        ]

    def _is_same(self, first: Rendition, second: Rendition, slack: float = 0) -> Steps[bool | None]:
        """As alike as two answers to one file."""
        apart = yield from self._distance(first, second)
        if apart is None or apart <= slack:
            return None if apart is None else True
        again = yield from self._distance(first, first.but(draw=1))
        return None if again is None else apart <= 3 * again

    def _distance(self, first: Rendition, second: Rendition) -> Steps[float | None]:
        """Beyond what rounding explains."""
        one, other = yield from self.asker.ask([first, second])
        if not (one and other and one.values and other.values):
            return None
        levels, rounding = self._comparer().on_one_scale([one, other])
        return max(0.0, float(np.linalg.norm(levels[0] - levels[1])) - 2 * rounding)

    def _comparer(self) -> Comparer:
        given = [answer for answer in self.asker.answers.values() if answer]
        return Comparer(given, [], self.asker.rule, speech=False)
