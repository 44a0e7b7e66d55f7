"""What the scores for some exact pairs show: their distances, the application's noise, and the evidence.

Near twins are as far apart on the intact encoder as the twins are, but by a change that no weights matter
to. So their answers show the application's own noise, and the twins' answers are measured against it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from statistics import fmean, geometric_mean, median_low
from typing import Self

import numpy as np

from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import Rendition
from modelprint.methods.twins.exact.schema import FLOAT16_NOISE, PRECISIONS, Exactness, ExactRule, Precision
from modelprint.stats.scale import Ratio, evidence, log_density

INTACT_SCALES = (1 / 3, 2 / 3, 1)  # in allowances: what the evidence for `intact` bets on


def site_files(key: str, pipeline: Pipeline, depth: int = 2) -> list[Rendition]:
    """The twins, their near twins in turn, mirror images of the first of those, and the decoy."""
    twins = [Rendition(pair=key, side=side, pipeline=pipeline) for side in (0, 1)]
    nears = [twin.but(noise="near", draw=draw) for draw in range(depth - 1) for twin in twins]
    mirrors = [near.but(noise="mirrored") for near in nears[: depth // 2]]
    return [*twins, *nears, *mirrors, twins[0].but(noise="decoy")]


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
    labels: int

    @classmethod
    def of(cls, item: int, stored: Exactness, depth: int, levels: np.ndarray, rounding: float) -> Self | None:
        """`levels` are [site_files, labels]. None if the answers do not follow the files."""
        labels = levels.shape[1]
        groups, mirrors = levels[: 2 * depth].reshape(depth, 2, labels), levels[2 * depth : -1]
        moves = [*(groups[1:] - groups[0]).reshape(-1, labels), levels[-1] - levels[0]]
        *nears, decoy = lengths = [float(np.linalg.norm(move)) for move in moves]
        far = float(np.linalg.norm(groups[:, 0].mean(0) - groups[:, 1].mean(0)))
        bends = [moves[n] + mirror - groups[0, n % 2] for n, mirror in enumerate(mirrors)]
        if min(nears) == 0 and rounding < (least := min(filter(None, [far, *lengths]), default=0)) / 100:
            if not any(nears):
                return None  # a cache answered for them
            rounding = least / 2  # logits in half precision are rounded, though the scores do not look it
        if decoy <= 1.5 * rounding or decoy == 0:
            return None
        units = [move / length for move, length in zip(moves, lengths, strict=True) if length]
        cosines = [float(one @ other) ** 2 for one, other in combinations([*units[:-1][:2], units[-1]], 2)]
        bend = max(float(np.linalg.norm(bends)) / math.sqrt(len(bends)), rounding)
        rounding = max(rounding, 1e-9 * decoy)
        return cls(item, stored, depth, far, tuple(nears), bend, decoy, rounding, tuple(cosines), labels)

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
        unrounded = math.sqrt(max(1 - (self.rounding / self.near) ** 2, 1e-4))
        return unrounded * self.noise / self.stored.near_in("bfloat16")


@dataclass(frozen=True)
class Survey:
    """One or more sites, for one preprocessing."""

    sites: list[Site]
    rule: ExactRule

    @classmethod
    def of(cls, sites: list[Site], rule: ExactRule) -> Self:
        """With one or two scores, answers move along a line. A decoy that crosses that line hardly moves
        them, and would make its site look noisy. So the decoys together say how far one moves an answer."""
        if sites and max(site.labels for site in sites) <= 2:
            gain = math.sqrt(fmean((site.decoy / site.stored.decoy) ** 2 for site in sites))
            sites = [replace(site, decoy=gain * site.stored.decoy) for site in sites]
        return cls(sites, rule)

    @cached_property
    def freedom(self) -> float:
        """How many directions the answers move in, at least. Random ones in d have squared cosines of 1/d."""
        cosines = [cosine for site in self.sites for cosine in site.cosines] or [1]
        doubted = fmean(cosines) * (1 + 1 / math.sqrt(len(cosines)))
        return min(
            max(1, 1 / max(doubted, 1e-9)), self.rule.most_freedom, *(one.labels for one in self.sites)
        )

    @cached_property
    def excess(self) -> float:
        return geometric_mean(site.excess for site in self.sites)

    @cached_property
    def precision(self) -> Precision:
        """The likeliest."""
        return self._most_lenient(1)

    @property
    def is_rounded(self) -> bool:
        return 2 * sum(site.near < 2 * site.rounding for site in self.sites) >= len(self.sites)

    @property
    def has_jumps(self) -> bool:
        """Some near twins agree while another lands as far off as a decoy: it went to another replica."""
        jump, limit = max(site.decoy for site in self.sites) / 2, self.rule.wild_noise
        wild = [site for site in self.sites if site.excess > limit and site.near > jump]
        return any(0 < median_low(site.nears) < site.near / limit**2 for site in wild)

    @property
    def is_steady(self) -> bool:
        return fmean(self._are_quiet) >= 1 - self.rule.noisy_sites - 1e-9

    @cached_property
    def lenient_ratios(self) -> list[Ratio]:
        return self._ratios(self._most_lenient(self.rule.precision_doubt))

    @property
    def apart(self) -> float:
        """The twins' typical distance, in allowances."""
        return geometric_mean(max(ratio.value, 1e-9) for ratio in self._ratios(self.precision))

    @cached_property
    def for_a_change(self) -> float:
        return evidence(self.lenient_ratios, 1, self.rule.changes, self.rule.most_per_site)

    @property
    def for_excess_noise(self) -> float:
        ways, rule = self.freedom, self.rule
        ratios = [Ratio(site.excess / rule.stretch, site.depth * ways, ways) for site in self.sites]
        return evidence(ratios, 1, rule.changes, rule.most_per_site)

    def against_opening(self, allowances: float) -> float:
        """There is none where even a swap would open the twins less than that."""
        allowed = (site.near * self._allowance(site, self.precision) / site.decoy for site in self.sites)
        if allowances * geometric_mean(allowed) > self.rule.coarsest:
            return 1.0
        ratios = list(compress(self._ratios(self.precision), self._are_quiet))
        return evidence(ratios, allowances, INTACT_SCALES, self.rule.most_per_site)

    def resolution(self, allowances: float) -> float:
        """The measured noise is rough, and counts only where the precision does not explain it."""
        rule, precision = self.rule, self.precision
        noise = geometric_mean(site.noise / site.stored.near_in(precision) for site in self.sites)
        finest = geometric_mean(site.stored.finest(precision, rule, site.depth) for site in self.sites)
        return max(1, noise / 2) * finest * allowances / rule.found_from

    @property
    def _are_quiet(self) -> list[bool]:
        return [site.excess <= 2 * self.rule.most_noise for site in self.sites]

    def _allowance(self, site: Site, precision: Precision) -> float:
        return site.stored.allowance(precision, self.rule.stretch, site.depth)

    def _ratios(self, precision: Precision) -> list[Ratio]:
        """Moves from one twin share its own noise, which costs some of their freedom."""
        return [
            Ratio(
                site.far / site.near / self._allowance(site, precision),
                self.freedom,
                site.depth * self.freedom,
            )
            for site in self.sites
        ]

    def _most_lenient(self, doubt: float) -> Precision:
        """Of the precisions that are at most `doubt` times less likely than the likeliest."""
        fits = {one: self._fit(one) for one in PRECISIONS}
        possible = [one for one in PRECISIONS if fits[one] >= max(fits.values()) - math.log(doubt)]
        return max(possible, key=lambda one: self._allowance(self.sites[0], one))

    def _fit(self, precision: Precision) -> float:
        """Half precision may be noisier than its bits suggest, so it is tried at both ends of its range."""
        factors = (1, 1 / math.sqrt(FLOAT16_NOISE)) if precision == "float16" else (1,)
        return max(
            sum(self._site_fit(site, factor * site.stored.noise_in(precision)) for site in self.sites)
            for factor in factors
        )

    def _site_fit(self, site: Site, noise: float) -> float:
        """A small change and its opposite cancel in the bend, but their rounding noise does not."""
        ways, stored = self.freedom, site.stored
        near, bend = math.hypot(stored.near, noise), math.hypot(stored.bend, math.sqrt(2) * noise)
        bent = Ratio(site.bend / site.near, site.depth // 2 * ways, site.depth * ways)
        moved = Ratio(site.near / site.decoy, site.depth * ways, ways)
        return log_density(bent, bend / near) + log_density(moved, near / stored.decoy)
