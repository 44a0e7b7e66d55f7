import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from modelprint.methods.pins.samples import Contrast
from modelprint.stats.bets import Bets, Trial, interval
from modelprint.stats.sequential import share_of_alpha


def test_bets_on_events_at_their_highest_chance_keep_alpha():
    rng, alarms = random.Random(0), 0
    for _ in range(400):
        bets = Bets()
        for _ in range(30):
            size = rng.random()  # nested events, as a gap's are
            bets.add({str(null): Trial.beyond(size < null, null, 0.4) for null in (0.3, 0.05, 0.01)})
            if bets.for_change() >= 1 / 0.1:
                alarms += 1
                break
    assert 5 <= alarms <= 40


def test_a_change_is_seldom_ruled_out_when_it_was_made():
    rng, misses = random.Random(0), 0
    for _ in range(400):
        bets = Bets()
        for _ in range(30):
            bets.add({"mixed": Trial(rng.random() < 0.2, 0.01, 0.2)})
            if bets.against("mixed") >= 1 / 0.1:
                misses += 1
                break
    assert 10 <= misses <= 52


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_is_clopper_and_pearsons(total, share):
    count = round(share * total)
    assert interval(count, total) == pytest.approx(tuple(binomtest(count, total).proportion_ci()), abs=1e-9)


def test_the_shares_of_alpha_never_pass_the_whole():
    assert 0.999 < sum(map(share_of_alpha, range(1, 10_000))) < 1


def test_samples_of_one_model_are_seldom_told_apart():
    rng, words = random.Random(0), [str(number) for number in range(30)]
    weights = [1 / (rank + 1) ** 1.5 for rank in range(30)]

    def p_value():
        contrast = Contrast()
        for _ in range(4):
            contrast = contrast.plus(rng.choices(words, weights, k=96), rng.choices(words, weights, k=28))
        return contrast.p_value

    assert 5 <= sum(p_value() <= 0.05 for _ in range(400)) <= 32
