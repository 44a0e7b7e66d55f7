"""What labels on either side of a boundary say of the noise there, and of new twins.

Along some line of pictures, the label changes at a point that bisection has found. A near twin of a picture
on that line acts as if it lay a Gaussian distance away, with an unknown deviation σ. So does a new twin,
but all those of one site also share a shift: a few σ on the intact encoder, and far more on a changed one.
σ has a prior that is even in its logarithm, and the evidence is a Bayes factor.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

SIGMAS, QUANTILES = 32, 301
CENTRE_DOUBT = 0.4  # in σ: in a noisy application, bisection does not end at the boundary's middle
LAPSE = 0.002  # the chance of a wrong label for no reason


class Landing(NamedTuple):
    """One picture that was sent."""

    margin: float  # its distance from the boundary, with its side as the sign
    is_right: bool
    spread: float = 1.0  # its own gap, in near twins' gaps


def _normal(count: int) -> np.ndarray:
    return np.asarray(ndtri((np.arange(count) + 0.5) / count))


@dataclass
class Gauge:
    least: float  # of σ
    most: float
    nears: list[Landing] = field(default_factory=list)
    sites: list[list[Landing]] = field(default_factory=list)

    @property
    def sigma(self) -> float:
        """From the near twins alone."""
        weights = self._prior().sum(1)
        return math.exp(weights @ np.log(self._sigmas) / weights.sum())

    def against(
        self, null: Callable[[float], float], alternatives: Sequence[Callable[[float], float]], cap: float
    ) -> float:
        """Each function gives the deviation of a site's shift, in σ, for a value of σ.

        Even under the null one site in `cap` may go wild, so no site counts for more than that.
        """
        prior, sites = self._prior(), self.sites
        if not sites:
            return 1.0
        under = np.array([[self._site(site, one) for site in sites] for one in alternatives])
        nulls = (
            np.array([self._site(site, null) for site in sites]) + under.mean(0) / cap
        )  # [sites, σ, centres]
        return float((prior * under.prod(1).mean(0)).sum() / (prior * nulls.prod(0)).sum())

    @property
    def _sigmas(self) -> np.ndarray:
        return np.geomspace(self.least, self.most, SIGMAS)

    def _prior(self) -> np.ndarray:
        """[σ, centres], given the near twins."""
        return self._chance(self.nears, np.zeros((SIGMAS, 1)))

    def _site(self, landings: Sequence[Landing], deviation: Callable[[float], float]) -> np.ndarray:
        return self._chance(
            landings, np.outer(list(map(deviation, self._sigmas.tolist())), _normal(QUANTILES))
        )

    def _chance(self, landings: Sequence[Landing], shifts: np.ndarray) -> np.ndarray:
        """[σ, centres], as the mean over the `shifts` [σ, n] that all these landings share."""
        offsets = CENTRE_DOUBT * _normal(9)[:, None] + shifts[:, None]  # [σ, centres, n]
        chance = np.ones_like(offsets)
        for margin, is_right, spread in landings:
            inside = np.sign(margin) * (margin / self._sigmas[:, None, None] + offsets) / spread
            chance *= LAPSE + (1 - 2 * LAPSE) * ndtr(inside if is_right else -inside)
        return np.asarray(chance.mean(2))
