"""What a survey reads from the distances at its sites."""

import math

import pytest

from modelprint.methods.twins.exact.schema import Exactness, ExactRule
from modelprint.methods.twins.exact.sites import Site, Survey

STORED = Exactness(
    site=0, strength=1, far=1e-4, near=5e-4, bend=5e-6, decoy=0.1, noise_in_bf16=3e-3, drift_in_fp16=5e-4,
    drift_in_bf16=4e-3, opening=1e-3,
)  # fmt: skip


def survey(decoys, noise=0.0, labels=1):
    near, bend = math.hypot(STORED.near, noise), math.hypot(STORED.bend, math.sqrt(2) * noise)
    sites = [
        Site(n, STORED, 5, STORED.far, (near,) * 8, bend, decoy, 1e-9, (1 / labels,) * 3, labels)
        for n, decoy in enumerate(decoys)
    ]
    return Survey.of(sites, ExactRule())


def test_decoys_that_hardly_move_a_lone_confidence_do_not_make_it_noisy():
    found = survey([0.2, 0.002, 0.001, 0.1])
    assert found.is_steady
    assert found.excess < 0.25


def test_a_lone_confidence_that_is_noisy_everywhere_still_shows_it():
    assert survey([0.2, 0.002, 0.001, 0.1], noise=0.03).excess > 5


@pytest.mark.parametrize(
    ("share_of_bf16", "precision"), [(0, "float32"), (1 / 8, "float16"), (0.45, "float16"), (1, "bfloat16")]
)
def test_the_precision_is_read_from_the_noise(share_of_bf16, precision):
    assert survey([0.1] * 3, share_of_bf16 * STORED.noise_in_bf16, labels=5).precision == precision
