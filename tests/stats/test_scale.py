"""The evidence of exact twins, under the models that it assumes."""

import numpy as np
import pytest

from modelprint.methods.twins.exact.gauge import Gauge, Landing
from modelprint.stats.scale import Ratio, evidence

RATE = 0.05


def ever_reaches(rng, scale, directions, null, alternatives):
    """Eight ratios with this many directions, of which only one is assumed."""
    values = scale * np.sqrt(rng.f(directions, 2 * directions, 8))
    ratios = [Ratio(value, 1, 2) for value in values.tolist()]
    return any(evidence(ratios[:count], null, alternatives, 40) >= 1 / RATE for count in range(1, 9))


@pytest.mark.parametrize("directions", [1, 3, 30])
def test_ratios_keep_both_error_rates_however_many_directions_there_are(directions):
    rng = np.random.default_rng(directions)

    def share(scale, *test):
        return np.mean([ever_reaches(rng, scale, directions, *test) for _ in range(400)])

    assert share(1, 1, (3, 10, 30)) <= RATE
    assert share(3, 3, (1 / 3, 2 / 3, 1)) <= RATE
    assert share(10, 1, (3, 10, 30)) >= 0.95


def test_no_one_ratio_settles_anything():
    assert evidence([Ratio(1e9, 8, 16)], 1, (3, 10, 30), 40) <= 40 + 1e-9


def gauged(rng, shift):
    """Near twins, and then four sites whose twins share a shift of this many σ."""
    gauge, sigma = Gauge(4, 200), np.exp(rng.uniform(np.log(4), np.log(60)))

    def land(margin, offset=0.0):
        return Landing(margin, bool((margin + offset + rng.normal(0, sigma)) * margin > 0))

    for _ in range(7):
        margin = 1.3 * gauge.sigma
        gauge.nears += [land(-margin), land(margin)]
    unit = gauge.sigma
    for offset in rng.normal(0, shift * sigma, 4):
        gauge.sites.append([land(margin * unit, offset) for margin in (-7, -2.3, 2.3, 7)])
    return gauge


def test_labels_at_a_boundary_tell_a_shift_from_noise_of_unknown_size():
    rng, larger = np.random.default_rng(0), [lambda _: 10, lambda _: 30]

    def found(shift):
        return np.mean([gauged(rng, shift).against(lambda _: 1, larger, 40) >= 1 / RATE for _ in range(30)])

    assert found(1) <= 2 / 30
    assert found(30) >= 0.9
    cleared = [gauged(rng, 12).against(lambda _: 12, [lambda _: 0], 40) >= 1 / RATE for _ in range(30)]
    assert sum(cleared) <= 2
