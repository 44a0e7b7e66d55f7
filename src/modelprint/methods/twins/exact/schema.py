"""What a fingerprint holds for its exact pairs."""

import math
from typing import Annotated, Literal

from pydantic import Field

from modelprint.media.normalisations import Name, Normalisation
from modelprint.store.schema import Schema, Share

# The yardstick of `resolution`: random changes of this share of each channel's size. INT8 makes as much.
REFERENCE_CHANGE = 0.005
DECOY_STRENGTH = 8.0  # in levels
# Of bf16's, with three more bits. It nears the root of that where a change flips few roundings.
FLOAT16_NOISE = 1 / 8

Precision = Literal["float32", "float16", "bfloat16"]  # TF32 has the bits of float16
PRECISIONS: tuple[Precision, ...] = ("float32", "float16", "bfloat16")

Gap = Annotated[float, Field(gt=0, lt=1e6)]  # in units of a typical sample's distance from the mean embedding


class Exactness(Schema):
    """The gaps of one exact pair, measured from its files on the intact encoder."""

    site: int = Field(ge=0)  # the pairs of a site give the encoder nearly the same two inputs
    normalisation: Name | None = None  # None for the stated one
    strength: float = Field(gt=0, le=255)  # of the random change that makes a near twin, in levels
    far: Gap  # between the twins
    near: Gap  # between a twin and its near twin
    bend: Gap  # how far the first twin is from midway between a near twin and its mirror image, times two
    decoy: Gap  # between the first twin and its decoy, which has noise that nothing makes up for
    noise_in_bf16: Gap  # what its rounding adds to `near`
    # What half precision adds to `far` and no averaging removes, mostly as it rounds the weights too.
    drift_in_fp16: Gap
    drift_in_bf16: Gap
    opening: Gap  # what the reference change adds to `far`

    @property
    def label(self) -> str:
        return label_of(self.site, self.normalisation)

    def noise_in(self, precision: Precision) -> float:
        return {"float32": 0, "float16": FLOAT16_NOISE, "bfloat16": 1}[precision] * self.noise_in_bf16

    def near_in(self, precision: Precision) -> float:
        return math.hypot(self.near, self.noise_in(precision))

    def drift_in(self, precision: Precision) -> float:
        return {"float32": 0, "float16": self.drift_in_fp16, "bfloat16": self.drift_in_bf16}[precision]

    def allowance(self, precision: Precision, stretch: float, depth: int) -> float:
        """How far apart the intact encoder may put the means of `depth` files of each twin, in near gaps."""
        lasting = stretch * math.hypot(self.far, self.drift_in(precision)) / self.near_in(precision)
        return math.sqrt(lasting**2 + 1 / depth)

    def finest(self, precision: Precision, rule: "ExactRule", depth: int) -> float:
        """The resolution of a check with scores."""
        return self.resolution(
            rule.found_from * self.allowance(precision, rule.stretch, depth) * self.near_in(precision)
        )

    def resolution(self, gap: float) -> float:
        """The random change of the weights that would open the twins by `gap`."""
        return REFERENCE_CHANGE * gap / self.opening


def label_of(site: int, normalisation: Name | None) -> str:
    return f"exact/{site}/{normalisation or 'stated'}"


class Reading(Schema):
    """How the encoder was read, so that a check can make new twins in the same way."""

    is_published: bool  # whether the size and the crop are the processor's own
    normalisation: Normalisation | None  # None if the preprocessing is not of that form
    others: list[Name]  # the usual normalisations for which there are pairs too
    pooling: Literal["auto", "cls", "mean", "all"]
    scales: list[Gap] = Field(min_length=1, max_length=32)  # of the views
    typical: Exactness  # of the median pair, which new twins will be like


class ExactRule(Schema):
    """The constants of the tests with exact pairs."""

    stretch: float = Field(
        default=1.5, ge=1
    )  # a head may favour the twins' gap over a random one by this much
    most_per_site: float = Field(default=40.0, gt=1)  # evidence, so that no verdict rests on one site
    changes: tuple[float, ...] = Field(
        default=(3, 10, 30), min_length=1, max_length=9
    )  # bet on, in allowances

    # With scores.
    found_from: float = Field(default=3.0, gt=1)  # allowances: `intact` rules out an opening of this many
    found_at_last: float = Field(default=6.0, gt=1)  # the same, once the pairs have run out
    changed_at_last: Share = 0.1  # and the evidence for a change is no more than this
    coarsest: float = Field(default=1.5, gt=0)  # decoys: an opening beyond this is all that a swap would make
    depth: int = Field(default=5, ge=2, le=20)  # files for each twin, where averaging their answers helps
    most_freedom: float = Field(default=8.0, ge=1)
    most_noise: float = Field(default=2.0, gt=0)  # times bf16's
    wild_noise: float = Field(default=6.0, gt=1)
    precision_doubt: float = Field(
        default=30.0, ge=1
    )  # a precision this much less likely is still allowed for
    noisy_sites: Share = 1 / 3  # may be twice as noisy as that, by chance
    screen_nears: float = Field(default=12.0, gt=1)  # twins this far apart rule a preprocessing out,
    screen_decoys: float = Field(default=0.1, gt=0)  # if they are also this far

    # From labels. Lengths are in standard deviations of a near twin's distance from the boundary.
    near_pairs: int = Field(default=5, ge=2, le=50)
    near_margin: float = Field(default=1.3, gt=0)
    later_near_pairs: int = Field(default=2, ge=0, le=50)  # after each site that fails
    far_margins: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        default=(2.3, 7, 21), min_length=1, max_length=9
    )
    detail_margin: float = Field(default=4.0, gt=0)
    screen_spread: float = Field(default=2.5, gt=0)  # the roughest twin that this margin allows for
    screen_margin: float = Field(default=6.0, gt=0)
    found_at_boundary: float = Field(default=12.0, gt=1)
    most_dial_noise: float = Field(
        default=24.0, gt=1
    )  # times what a near twin would cause if it could be aimed
    most_placed: int = Field(default=8, ge=2, le=100)  # sites, for one preprocessing
    screen_tries: int = Field(default=8, ge=1, le=20)
    each_boundary: float = Field(default=3.0, ge=1)  # evidence, as one boundary may be a filter's
