import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modelprint.stats.binomial import plan
from modelprint.stats.sequential import evidence


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--p0 0.824 --p1 0.529", (28, 20)),
        ("--p0 0.824 --p1 0.529 --alpha 0.01 --beta 0.01", (53, 37)),
        ("--p0 0.979 --p1 0.713", (15, 14)),
        ("--p0 0.98 --p0 0.824 --p1 0.529 --p1 0.25", (28, 20)),
    ],
)
def test_the_papers_plans(cli, arguments, expected):
    design = json.loads(cli("plan", *arguments.split(), "--json").stdout)
    assert (design["n"], design["threshold"]) == expected


@pytest.mark.parametrize("rates", [(0.5, 0.6), (82.4, 52.9), ("nan", 0.1), (0.5001, 0.5)])
def test_impossible_plans_are_refused(refused, rates):
    assert "p0" in refused("plan", "--p0", rates[0], "--p1", rates[1])


@given(st.floats(0.7, 1), st.floats(0, 0.5), st.floats(0.005, 0.2), st.floats(0.005, 0.2))
def test_a_plan_is_the_smallest_that_works(p0, p1, alpha, beta):
    def thresholds(n):
        limits = np.arange(n + 1)
        return limits[
            (stats.binom.cdf(limits - 1, n, p0) <= alpha) & (stats.binom.sf(limits - 1, n, p1) <= beta)
        ]

    design = plan(p0, p1, alpha, beta)
    assert design.threshold in thresholds(design.n)
    assert not any(len(thresholds(n)) for n in range(max(1, design.n - 5), design.n))


def test_evidence_rarely_peaks_under_the_null():
    events = np.random.default_rng(0).random((1000, 30)) < 0.1
    peaks = [
        max(evidence((event, 0.1, 0.5) for event in row[:n]) for n in range(31)) for row in events.tolist()
    ]
    assert 0.01 < np.mean(np.array(peaks) >= 20) <= 0.05
