"""The test with scores, a vector or a confidence.

Near twins are as far apart on the intact encoder as the twins are, but by a change that no weights matter
to. So their answers show the application's own noise, and the twins' answers are measured against it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from statistics import fmean, geometric_mean, median_low
from typing import Literal, cast

import numpy as np

from modelprint.core.protocols import Steps
from modelprint.core.results import ControlOutcome
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.comparison import Comparer
from modelprint.methods.twins.exact.asking import Asker, ChannelError, Finding
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import FILTERS, Rendition
from modelprint.methods.twins.exact.schema import PRECISIONS, REFERENCE_CHANGE, Exactness, Precision, label_of
from modelprint.methods.twins.results import Comparison
from modelprint.stats.scale import Ratio, evidence, log_density
from modelprint.targets.observations import Answer

FINE_ENOUGH = REFERENCE_CHANGE / 2  # a resolution that needs no more work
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


def site_files(key: str, pipeline: Pipeline, depth: int = 2) -> list[Rendition]:
    """The twins, their near twins in turn, mirror images of the first of those, and the decoy."""
    twins = [Rendition(pair=key, side=side, pipeline=pipeline) for side in (0, 1)]
    nears = [twin.but(noise="near", draw=draw) for draw in range(depth - 1) for twin in twins]
    return [
        *twins,
        *nears,
        *(near.but(noise="mirrored") for near in nears[: depth // 2]),
        twins[0].but(noise="decoy"),
    ]


@dataclass(frozen=True)
class Site:
    """The distances between one pair's answers."""

    item: int
    stored: Exactness
    depth: int  # files for each twin, itself included
    far: float  # between their means
    nears: tuple[float, ...]  # of each near twin from its twin
    bend: float
    decoy: float
    rounding: float  # what the scores' own rounding adds to any distance
    cosines: tuple[float, ...]  # squared, between moves that have nothing in common
    most_freedom: float

    @property
    def near(self) -> float:
        return max(math.hypot(*self.nears) / math.sqrt(len(self.nears)), self.rounding)

    @property
    def noise(self) -> float:
        """As a gap between embeddings."""
        return self.stored.decoy * self.near / self.decoy

    @property
    def excess(self) -> float:
        """Of the noise over bf16's, but for what the scores' rounding explains."""
        return (
            self.noise
            / self.stored.near_in("bfloat16")
            * max(1 - (self.rounding / self.near) ** 2, 1e-4) ** 0.5
        )


def freedom(sites: Sequence[Site]) -> float:
    """How many directions the answers move in, at least: random ones in d have squared cosines of 1/d."""
    cosines = [cosine for site in sites for cosine in site.cosines] or [1]
    doubted = fmean(cosines) * (1 + 1 / math.sqrt(len(cosines)))
    return min(max(1, 1 / max(doubted, 1e-9)), *(site.most_freedom for site in sites))


class ScoreRoute:
    def __init__(self, asker: Asker) -> None:
        self.asker, self.rule = asker, asker.rule.exact
        self.alpha, self.beta = asker.check.terms.alpha, asker.check.conditions.beta
        self.comparisons: list[Comparison] = []
        self.sites: dict[Pipeline, list[Site]] = {}
        self._quantised: Finding | None = None

    def items(self, pipeline: Pipeline) -> list[int]:
        wanted = f"/{pipeline.normalisation or 'stated'}"
        return [item for item, label in enumerate(self.asker.labels) if label.endswith(wanted)]

    def compare(self, pipeline: Pipeline) -> Steps[Finding]:
        items, finding, depth = self.items(pipeline), None, 2
        # The first round holds two sites, so that answers which follow the clock cannot pass for a site's.
        for count in range(min(2, len(items)), len(items) + 1):
            sites = yield from self._sites(items[:count], pipeline, depth)
            finding = yield from self._settled(pipeline, self.rule.found_from)
            if depth == 2 and self._gains_from_depth(sites, finding):
                depth = self.rule.depth
                yield from self._sites(items[:count], pipeline, depth)
                finding = yield from self._settled(pipeline, self.rule.found_from)
            if finding:
                break
        sites = self.sites[pipeline]
        finding = (
            finding or (yield from self._settled(pipeline, self.rule.found_at_last)) or self._unsure(sites)
        )
        self.comparisons += [
            Comparison(
                preprocessing=str(pipeline), pair=site.item, twins=site.far / site.decoy,
                near_twins=site.near / site.decoy, agrees=ratio.value < 2,
            )
            for site, ratio in zip(sites, self._ratios(sites, upper=True), strict=True)
        ]  # fmt: skip
        return finding

    def controls(self) -> list[ControlOutcome]:
        sites = [site for own in self.sites.values() for site in own]
        closer, decoys = (
            sum(site.near < site.decoy for site in sites),
            [one for one in self.asker.answers if one.noise == "decoy"],
        )
        return [
            ControlOutcome(
                kind="positive",
                about="pairs had near twins closer than their decoy",
                passed=closer,
                total=len(sites),
                holds=True,
            ),
            ControlOutcome(
                kind="negative",
                about="decoys got another answer than their twin",
                passed=len(sites),
                total=len(decoys),
                holds=True,
            ),
        ]

    def rules_out(self, pipeline: Pipeline) -> Steps[bool]:
        in_rgb = self.sites.get(pipeline.model_copy(update={"is_bgr": False}))
        if (
            self._quantised
            and in_rgb
            and geometric_mean(site.excess for site in in_rgb) > self.rule.most_noise
        ):
            return True  # the order of the channels does not change the noise
        for site in self.sites[pipeline.framing][:WITNESSES]:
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
        sites = next(iter(self.sites.values()))
        slack = {
            self.asker.key(site.item): 2 * site.near
            for site in sites
            if self._precision(sites, upper=False) != "bfloat16"
        }
        for method in FILTERS:
            for file in self._witnesses(frame):
                if not (
                    yield from self._is_same(
                        file.but(edit="enlarged"), file.but(edit=method), slack.get(file.pair, 0)
                    )
                ):
                    break
            else:
                return True
        return False

    def _sites(self, items: Sequence[int], pipeline: Pipeline, depth: int) -> Steps[list[Site]]:
        files = {item: site_files(self.asker.key(item), pipeline, depth) for item in items}
        yield from self.asker.ask([file for own in files.values() for file in own])
        self.sites[pipeline] = list(filter(None, (self._measure(item, own) for item, own in files.items())))
        return self.sites[pipeline]

    def _gains_from_depth(self, sites: Sequence[Site], finding: Finding | None) -> bool:
        """More near twins measure the noise better, and their mean removes some of half precision's."""
        if not sites or _is_rounded(sites) or not self.asker.check.conditions.takes_new_files:
            return False
        is_noisy = sites[0].stored.noise_in(self._precision(sites, upper=False)) > sites[0].stored.near
        if finding:
            return is_noisy and (finding.resolution or 0) > FINE_ENOUGH
        return is_noisy or len(sites) * freedom(sites) < 3 or len(sites) > 4

    def _settled(self, pipeline: Pipeline, found_from: float) -> Steps[Finding | None]:
        rule, sites = self.rule, self.sites[pipeline]
        if not sites:
            return None
        jump = max(site.decoy for site in sites) / 2
        wild = [site for site in sites if site.excess > rule.wild_noise and site.near > jump]
        if any(0 < median_low(site.nears) < site.near / rule.wild_noise**2 for site in wild):
            raise ChannelError(_UNSTEADY)  # one near twin agrees, and another went elsewhere
        if geometric_mean(site.excess for site in sites) > rule.most_noise:
            return (yield from self._too_noisy(pipeline))
        is_quiet = [site.excess <= 2 * rule.most_noise for site in sites]
        if fmean(is_quiet) < 1 - rule.noisy_sites - 1e-9:
            return None
        changed = evidence(self._ratios(sites, upper=True), 1, rule.changes, rule.most_per_site)
        if changed >= 1 / self.alpha:
            return Finding("differ", 1 / changed)
        ratios = list(compress(self._ratios(sites, upper=False), is_quiet))
        if changed > 1 or evidence(ratios, found_from, (1 / 3, 2 / 3, 1), rule.most_per_site) < 1 / self.beta:
            return None
        precision = self._precision(sites, upper=False)
        allowed = (
            site.near * site.stored.allowance(precision, rule.stretch, site.depth) / site.decoy
            for site in sites
        )
        if found_from * geometric_mean(allowed) > rule.coarsest:
            return None
        # The measured noise is rough, and counts only where the precision does not explain it.
        unexplained = max(
            1, geometric_mean(site.noise / site.stored.near_in(precision) for site in sites) / 2
        )
        resolution = unexplained * geometric_mean(
            site.stored.finest(precision, rule, site.depth) for site in sites
        )
        resolution *= found_from / rule.found_from
        return Finding("agree", 1.0, resolution, is_blunt=_is_rounded(sites) and resolution > FINE_ENOUGH)

    def _too_noisy(self, pipeline: Pipeline) -> Steps[Finding | None]:
        """Quantised activations make every near twin differ, and every time alike."""
        rule, sites = self.rule, self.sites[pipeline]
        ways = freedom(sites)
        ratios = [Ratio(site.excess / rule.stretch, site.depth * ways, ways) for site in sites]
        noisy = evidence(ratios, 1, rule.changes, rule.most_per_site)
        if noisy < 1 / self.alpha or len(sites) < 2 * WITNESSES:
            return None
        for site in sites[:WITNESSES]:
            first = site_files(self.asker.key(site.item), pipeline)[0]
            if (yield from self._distance(first, first.but(draw=1))) != 0:
                raise ChannelError(_UNSTEADY)
        # Behind a balancer, about half of the near twins would still agree.
        if any(min(site.nears) < max(site.near / 10, 3 * site.rounding) for site in sites):
            return None
        reason = (
            "Nearly equal files get answers further apart than half precision allows, as after quantisation"
        )
        self._quantised = Finding("differ", 1 / noisy, reason=reason)
        return self._quantised

    def _unsure(self, sites: Sequence[Site]) -> Finding:
        if len(sites) < 2 or _is_rounded(sites):
            return _FLAT
        excess = geometric_mean(site.excess for site in sites)
        # Only a weaker normalisation in bf16 could pass for such noise, and twins made for it agree.
        apart = geometric_mean(max(ratio.value, 1e-9) for ratio in self._ratios(sites, upper=False))
        if self._quantised and max(apart, excess / self.rule.stretch) > 1:
            return self._quantised
        if excess > self.rule.most_noise:
            return Finding("unsure", reason=_NOISY)
        return Finding(
            "unsure",
            reason=f"After {len(sites)} exact pairs, the twins' answers are neither as close as near twins' "
            "nor clearly further apart. Have it show more scores, or raise `twins --exact-pairs`.",
            is_final=apart < self.rule.stretch,  # another preprocessing would have set them further apart
        )

    def _ratios(self, sites: Sequence[Site], *, upper: bool) -> list[Ratio]:
        """Of the twins' distance to what the intact encoder allows."""
        if not sites:
            return []
        precision, ways = self._precision(sites, upper=upper), freedom(sites)
        # Moves from one twin precision its own noise, which costs some of their freedom.
        return [
            Ratio(
                site.far / site.near / site.stored.allowance(precision, self.rule.stretch, site.depth),
                ways,
                site.depth * ways,
            )
            for site in sites
        ]

    def _precision(self, sites: Sequence[Site], *, upper: bool) -> Precision:
        """The likeliest, by the noise; or of those that it leaves possible, the one that allows most."""

        def fit(precision: Precision, site: Site) -> float:
            stored, near = site.stored, site.stored.near_in(precision)
            bend = Ratio(site.bend / site.near, site.depth // 2 * ways, site.depth * ways)
            noise = Ratio(site.near / site.decoy, site.depth * ways, ways)
            return log_density(bend, stored.bend_in(precision) / near) + log_density(
                noise, near / stored.decoy
            )

        ways = freedom(sites)
        fits = {precision: sum(fit(precision, site) for site in sites) for precision in PRECISIONS}
        least = max(fits.values()) - upper * math.log(self.rule.precision_doubt)
        possible = [precision for precision in PRECISIONS if fits[precision] >= least]
        return max(
            possible, key=lambda one: sites[0].stored.allowance(one, self.rule.stretch, sites[0].depth)
        )

    def _measure(self, item: int, files: Sequence[Rendition]) -> Site | None:
        """None if an answer is missing, or if the decoy gets the twins' answer."""
        answers = [self.asker.answers[file] for file in files]
        if not all(answer and answer.values for answer in answers):
            return None
        levels, rounding = self._comparer().on_one_scale(cast(list[Answer], answers))
        mirrors = sum(file.noise == "mirrored" for file in files)
        groups = levels[: -1 - mirrors].reshape(-1, 2, levels.shape[1])  # [depth, twins, labels]
        moves = [*(groups[1:] - groups[0]).reshape(-1, levels.shape[1]), levels[-1] - levels[0]]
        *nears, decoy = lengths = [float(np.linalg.norm(move)) for move in moves]
        far = float(np.linalg.norm(groups[:, 0].mean(0) - groups[:, 1].mean(0)))
        bends = [moves[n] + levels[n - 1 - mirrors] - groups[0, n % 2] for n in range(mirrors)]
        bend = float(np.linalg.norm(bends)) / math.sqrt(mirrors)
        if min(nears) == 0 and rounding < (least := min(filter(None, [far, *lengths]), default=0)) / 100:
            rounding = least / 2  # logits in half precision are rounded, though the scores do not look it
        if decoy <= 1.5 * rounding or decoy == 0:
            return None
        units = [move / length for move, length in zip(moves, lengths, strict=True) if length]
        cosines = [float(one @ other) ** 2 for one, other in combinations([*units[:-1][:2], units[-1]], 2)]
        return Site(
            item, cast(Exactness, self.asker.pair(item).exact), len(groups), far, tuple(nears),
            max(bend, rounding), decoy, max(rounding, 1e-9 * decoy),
            tuple(cosines), min(self.rule.most_freedom, levels.shape[1]),
        )  # fmt: skip

    def _witnesses(self, frame: InputSpec) -> list[Rendition]:
        """Pairs whose decoy showed that their answers follow the file come first."""
        pipeline = Pipeline(frame=frame)
        lively = [
            site.item for sites in self.sites.values() for site in sites if not site.stored.normalisation
        ]
        items = list(dict.fromkeys([*lively, *self.items(pipeline)]))[:WITNESSES]
        return [Rendition(pair=self.asker.key(item), pipeline=pipeline) for item in items]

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


def _is_rounded(sites: Sequence[Site]) -> bool:
    return 2 * sum(site.near < 2 * site.rounding for site in sites) >= len(sites)
