from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelprint.stats.ranks import order_p_value, ranks_in_order


@given(st.integers(2, 5), st.integers(0, 1000), st.sampled_from([2, 10**9]))
def test_no_p_value_is_commoner_than_it_says(size, seed, levels):
    """Over every order of any similarities. Without ties it is exactly as common."""
    similarity = np.random.default_rng(seed).integers(levels, size=(size, size))
    values = np.array(
        [order_p_value([ranks_in_order(similarity[:, order])]) for order in permutations(range(size))]
    )
    for value in set(values):
        share = (values <= value + 1e-12).mean()
        assert share <= value + 1e-9 if levels == 2 else share == pytest.approx(value)


def test_a_perfect_order_has_the_chance_of_one_permutation():
    assert order_p_value([[1] * 10, [1] * 3]) == pytest.approx(1 / 3628800 / 6)
    assert order_p_value([[1] * 32] * 30) == 1e-300
    assert order_p_value([]) == 1
