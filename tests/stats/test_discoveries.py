import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from modelprint.stats.discoveries import adjusted


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30))
def test_it_agrees_with_scipy(p_values):
    assert adjusted(p_values) == pytest.approx(false_discovery_control(p_values).tolist())
