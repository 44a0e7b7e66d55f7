import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modelprint.stats.prediction import Null

samples = st.lists(st.floats(-10, 10), min_size=2, max_size=15)


@pytest.mark.parametrize("controls", [2, 3, 5, 13])
def test_p_values_are_uniform_for_gaussian_scores(controls):
    draws = np.random.default_rng(controls).normal(3, 2, (3000, controls + 1))
    p_values = [Null.from_sample(row[1:], 1e-9).p_value(row[0]) for row in draws]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@given(samples, st.floats(1e-4, 0.4))
def test_the_bound_inverts_the_p_value(values, alpha):
    null = Null.from_sample(values, 0.1)
    assert null.p_value(null.bound(alpha)) == pytest.approx(alpha, rel=1e-4)


@given(samples, st.floats(0.01, 20))
def test_a_least_spread_never_lowers_the_bound(values, spread):
    assert Null.from_sample(values, spread).bound(0.01) >= Null.from_sample(values, 1e-6).bound(0.01)


def test_infinite_freedom_is_the_normal():
    assert Null(1, 2).bound(0.01) == pytest.approx(stats.norm(1, 2).isf(0.01))
