"""The test from labels alone: find a decision boundary, and place new twins on either side of it.

A blend of two pictures crosses the boundary, but its rounding is far coarser than an exact twin's gap. So the
last part of the way is along a dial: single levels, changed along the encoder's gradient. That moves the
label only if the application's encoder is much like ours. If it does not, rough twins on the blend will do.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, cast

from modelprint.core.protocols import Steps
from modelprint.core.results import ControlOutcome
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.exact.asking import Asker, ChannelError, Finding
from modelprint.methods.twins.exact.bisection import Blends, Label, Line, LostError
from modelprint.methods.twins.exact.gauge import Gauge, Landing
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import BLEND_STEPS, DIAL_STEPS, FILTERS, Rendition
from modelprint.methods.twins.exact.schema import Exactness, Precision
from modelprint.methods.twins.results import Comparison

BLEND_WIDTH = BLEND_STEPS >> 10  # from here the blend's own rounding matters
DIAL_REACHES = tuple(DIAL_STEPS * reach for reach in (48, -48, 384, -384))
FINE_DIAL = 8 * DIAL_STEPS  # a σ that needs no other boundary
MOST_PICTURES, MOST_FOR_SECOND = 24, 10  # that are tried as the ends of a blend
BOUNDARIES = 3  # that are tried for one preprocessing
DETAILS = 6  # tries, two of which must change a label
EDITS = 3  # in a noisy application any change keeps both labels a quarter of the time

_BLIND = (
    "Near its boundary the application's labels ignore fine detail, as no encoder's do. A cache of "
    "look-alike pictures, or shrinking them, can cause that; check it by a direct route."
)
_ONE_LABEL = Finding(
    "unsure",
    reason="The application gave one label to everything. Make twins from samples like its real inputs.",
    is_final=True,
)
_NOISY = Finding(
    "unsure",
    reason="Near its boundary the application's labels are too unsteady for new twins. Half precision, "
    "quantisation, re-encoding, a cache or a load balancer can cause that. Have it show scores.",
)
_UNSETTLED = Finding(
    "unsure",
    reason="Some new twins fall on the wrong side of the boundary, but too few to be sure. Check again.",
)


@dataclass
class Ruler:
    """A line, with the noise that near twins show along it."""

    line: Line
    gauge: Gauge


class BoundaryRoute:
    def __init__(self, asker: Asker[Rendition], stored: Exactness) -> None:
        self.asker, self.rule, self.stored = asker, asker.rule.exact, stored
        self.alpha, self.beta = asker.check.terms.alpha, asker.check.conditions.beta
        self.comparisons: list[Comparison] = []
        self._blends: dict[InputSpec, Blends] = {}
        self._lines: dict[InputSpec, list[Line]] = {}
        self._coarse: dict[tuple[InputSpec, int], Ruler | None] = {}
        self._dial_directions: dict[tuple[InputSpec, int], int] = {}
        self._rulers: list[Ruler] = []  # of the last comparison
        self._draws = 0

    def compare(self, pipeline: Pipeline) -> Steps[Finding]:
        with suppress(LostError):
            return (yield from self._compare(pipeline))
        return Finding(
            "unsure", reason="A request failed on the way to the application's boundary.", is_final=True
        )

    @property
    def has_seen_a_change(self) -> bool:
        return not all(one.agrees for one in self.comparisons)

    def controls(self) -> list[ControlOutcome]:
        nears = [landing.is_right for ruler in self._rulers for landing in ruler.gauge.nears]
        about = "near twins fell on their side of the boundary, at margins where some should not"
        return [
            ControlOutcome(
                kind="positive",
                about=about,
                passed=sum(nears),
                total=len(nears),
                holds=2 * sum(nears) > len(nears),
            )
        ]

    def rules_out(self, pipeline: Pipeline) -> Steps[bool]:
        """A twin that leans towards the other label under the stated preprocessing shows most."""
        frame, rule = pipeline.frame, self.rule
        with suppress(LostError):
            number = next((number for own, number in self._dial_directions if own == frame), 0)
            if not (ruler := (yield from self._coarse_ruler(frame, number))):
                return False
            lean, margin = (
                self._dial_directions.get((frame, number), 0),
                round(rule.screen_margin * ruler.gauge.sigma),
            )
            for attempt in range(rule.screen_tries):
                side = 1 if attempt % 2 else -1
                # Without a lean, both sides of one site cover a shift in either direction.
                self._draws += bool(lean) or side < 0
                landing = yield from self._place(ruler, pipeline, side * margin, -side * lean)
                if not landing.is_right and landing.spread > rule.screen_spread:  # too rough for that margin
                    wider = round(margin * landing.spread / rule.stretch)
                    landing = yield from self._place(ruler, pipeline, side * wider, -side * lean)
                if (
                    not landing.is_right
                    and abs(landing.margin) / margin >= landing.spread / rule.screen_spread
                ):
                    return True
        return False

    def is_unseen(self, frame: InputSpec, edit: Literal["margin", "ring"]) -> Steps[bool | None]:
        with suppress(LostError):
            if line := (yield from self._line(frame, 0)):
                yield from (line := replace(line)).narrow(1)
                for draw in range(EDITS):
                    if not (yield from line.holds(edit=edit, draw=draw)):
                        return False
                return True
        return None

    def resizes_to(self, frame: InputSpec) -> Steps[bool]:
        """JPEG's noise could pass on one boundary by chance, unless a margin has ruled it out."""
        blends, methods = Blends(self.asker, frame, "enlarged"), list(FILTERS)
        with suppress(LostError):
            for _ in range(1 if frame.crop < frame.size else 2):
                if not (line := (yield from blends.next_line(set(), MOST_PICTURES))):
                    return False
                yield from line.narrow(BLEND_WIDTH // 16)
                while methods and not (yield from line.holds(edit=methods[0])):
                    del methods[0]
                if not methods:
                    return False
            return True
        return False

    def _compare(self, pipeline: Pipeline) -> Steps[Finding]:
        rule, frame = self.rule, pipeline.frame
        if not (yield from self._line(frame, 0)):
            return _ONE_LABEL
        ruler = yield from self._finest_dial_ruler(pipeline)
        if not (ruler := ruler or (yield from self._fresh_coarse(frame, 0))):
            return _NOISY
        self._rulers = rulers = [ruler]
        wants_second = pipeline == pipeline.framing  # a filter would show under any preprocessing
        for left in reversed(range(rule.most_placed)):
            yield from self._site(rulers[-1], pipeline)
            changed = list(map(self._changed, rulers))
            if wants_second and changed[0] >= rule.each_boundary:
                wants_second = False
                if second := (yield from self._second_ruler(pipeline, ruler)):
                    rulers.append(second)
                    continue
            if left and self.asker.check.terms.is_exhaustive:
                continue
            if math.prod(changed) >= 1 / self.alpha and min(changed) >= rule.each_boundary:
                if pipeline == pipeline.framing and not (yield from self._sees_detail(frame)):
                    raise ChannelError(_BLIND)
                return Finding("differ", 1 / math.prod(changed))
            if math.prod(map(self._same, rulers)) >= 1 / self.beta and max(changed) <= 1:
                if not all(one.line.is_dial for one in rulers):
                    return _NOISY
                gap = (
                    rule.found_at_boundary
                    * max(one.gauge.sigma for one in rulers)
                    / DIAL_STEPS
                    * self.stored.near
                )
                return Finding("agree", 1.0, self.stored.resolution(gap))
        return _UNSETTLED

    def _sees_detail(self, frame: InputSpec) -> Steps[bool]:
        """A cache of look-alike pictures has sharp boundaries of its own, but only a blurred view."""
        if not (ruler := (yield from self._coarse_ruler(frame, 0))):
            return True  # no boundary is that noisy for a blurred view
        margin = round(self.rule.detail_margin * ruler.gauge.sigma)
        moved = 0
        for draw in range(DETAILS):
            ends = [ruler.line.beside(side * margin).but(noise="detail", draw=draw) for side in (-1, 1)]
            moved += (yield from ruler.line.are_high(ends)) != [False, True]
            if moved == 2:
                return True
        return False

    def _second_ruler(self, pipeline: Pipeline, first: Ruler) -> Steps[Ruler | None]:
        """Between two other labels, if there are any: the first boundary may be a filter's."""
        frame, labels = pipeline.frame, (yield from first.line.labels())
        number = yield from self._line_without(frame, labels)
        if number is None:
            return None
        ruler = (yield from self._dial_ruler(pipeline, number)) if first.line.is_dial else None
        return ruler or (yield from self._fresh_coarse(frame, number))

    def _site(self, ruler: Ruler, pipeline: Pipeline) -> Steps[None]:
        """One twin to each side. Where one lands wrongly, others further out show by how much."""
        rule, sigma, landings = self.rule, ruler.gauge.sigma, list[Landing]()
        self._draws += 1
        first = 1 if (self.asker.check.terms.seed >> self._draws % 60) & 1 else -1
        for side in (first, -first):
            for margin in rule.far_margins:
                landings.append((yield from self._place(ruler, pipeline, side * round(margin * sigma))))
                if landings[-1].is_right:
                    break
            if not (agrees := all(one.is_right for one in landings)):
                # Is it the twins, or more noise than was thought? Near twins cost nothing to make.
                yield from self._ask_nears(ruler, rule.later_near_pairs)
                break
        ruler.gauge.sites.append(landings)
        pair = self.asker.items[ruler.line.origin.pair]
        self.comparisons.append(Comparison(preprocessing=str(pipeline), pair=pair, agrees=agrees))

    def _place(self, ruler: Ruler, pipeline: Pipeline, margin: int, push: int = 0) -> Steps[Landing]:
        kind = "exact" if ruler.line.is_dial else "rough"
        twin = ruler.line.beside(margin).but(pipeline=pipeline, twin=kind, push=push, draw=self._draws)
        (is_high,) = yield from ruler.line.are_high([twin])
        gaps = cast(dict[str, float], self.asker.exchanges[twin].request)
        return Landing(
            margin, is_high == (margin > 0), max(0.5, self.rule.stretch * gaps["far"] / gaps["near"])
        )

    def _changed(self, ruler: Ruler) -> float:
        def allowed(times: float, sigma: float) -> float:
            # σ is at least the noise, so a small one rules out bf16. The twin's own gap is counted apart.
            noise = sigma / DIAL_STEPS * self.stored.near if ruler.line.is_dial else math.inf
            precision: Precision = "bfloat16" if noise > self.stored.near_in("bfloat16") / 2 else "float16"
            return times * max(
                1, self.rule.stretch * self.stored.drift_in(precision) / self.stored.near_in(precision)
            )

        alternatives = [partial(allowed, times) for times in self.rule.changes]
        return ruler.gauge.against(partial(allowed, 1), alternatives, self.rule.most_per_site)

    def _same(self, ruler: Ruler) -> float:
        alternatives = [lambda _: 0.0, lambda _: 1.0]
        return ruler.gauge.against(
            lambda _: self.rule.found_at_boundary, alternatives, self.rule.most_per_site
        )

    def _line(self, frame: InputSpec, number: int, avoiding: set[Label] | None = None) -> Steps[Line | None]:
        """The frame's blends are found in turn, and shared by all its preprocessings."""
        lines = self._lines.setdefault(frame, [])
        if number == len(lines):
            blends = self._blends.setdefault(frame, Blends(self.asker, frame))
            if line := (
                yield from blends.next_line(avoiding or set(), MOST_FOR_SECOND if avoiding else MOST_PICTURES)
            ):
                yield from line.narrow(BLEND_WIDTH)
                lines.append(line)
        return lines[number] if number < len(lines) else None

    def _line_without(self, frame: InputSpec, labels: set[Label]) -> Steps[int | None]:
        for number in range(len(self._lines[frame]) + 1):
            line = yield from self._line(frame, number, labels)
            if line and not labels & (yield from line.labels()):
                return number
        return None

    def _finest_dial_ruler(self, pipeline: Pipeline) -> Steps[Ruler | None]:
        """A dial that runs almost along its boundary gives a coarse resolution, which another may better."""
        rulers = []
        for number in range(BOUNDARIES - 1):
            if ruler := (yield from self._dial_ruler(pipeline, number)):
                rulers.append(ruler)
                if ruler.gauge.sigma <= FINE_DIAL:
                    break
        return min(rulers, key=lambda one: one.gauge.sigma, default=None)

    def _dial_ruler(self, pipeline: Pipeline, number: int) -> Steps[Ruler | None]:
        if not (blend := (yield from self._line(pipeline.frame, number))):
            return None
        for reach in DIAL_REACHES:
            line = Line(
                self.asker, blend.at(blend.low).but(pipeline=pipeline), blend.inner, 0, reach, is_dial=True
            )
            if (yield from line.are_high([line.at(reach)]))[0]:
                yield from line.narrow(DIAL_STEPS)
                ruler = yield from self._gauged(
                    line, Gauge(DIAL_STEPS, 2 * DIAL_STEPS * self.rule.most_dial_noise)
                )
                if ruler and pipeline == pipeline.framing:
                    self._dial_directions[pipeline.frame, number] = line.direction
                return ruler
        return None

    def _coarse_ruler(self, frame: InputSpec, number: int) -> Steps[Ruler | None]:
        if (frame, number) not in self._coarse:
            line = yield from self._line(frame, number)
            gauge = Gauge(BLEND_WIDTH, BLEND_STEPS / 16)
            self._coarse[frame, number] = (yield from self._gauged(line, gauge)) if line else None
        return self._coarse[frame, number]

    def _fresh_coarse(self, frame: InputSpec, number: int) -> Steps[Ruler | None]:
        """With its near twins, and without the twins of any other preprocessing."""
        ruler = yield from self._coarse_ruler(frame, number)
        return ruler and Ruler(ruler.line, replace(ruler.gauge, sites=[]))

    def _gauged(self, line: Line, gauge: Gauge) -> Steps[Ruler | None]:
        """None if near twins need more than half of the widest margin that the gauge allows."""
        yield from self._ask_nears(ruler := Ruler(line, gauge), self.rule.near_pairs)
        return ruler if gauge.sigma <= gauge.most / 2 else None

    def _ask_nears(self, ruler: Ruler, pairs: int) -> Steps[None]:
        line, noise = ruler.line, "near" if ruler.line.is_dial else "dither"
        for _ in range(pairs):
            margin = round(self.rule.near_margin * ruler.gauge.sigma)
            self._draws += 2
            nears = [
                line.beside(side * margin).but(noise=noise, draw=self._draws + (side > 0)) for side in (-1, 1)
            ]
            low, high = yield from line.are_high(nears)
            ruler.gauge.nears += [Landing(-margin, not low), Landing(margin, high)]
