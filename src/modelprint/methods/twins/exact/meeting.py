"""Pull one picture onto another's embedding. Stored pairs and a check's new twins are made alike."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from modelprint.methods.twins.exact.lens import Lens
from modelprint.models.encoder import Weights
from modelprint.search import lattice as search
from modelprint.search.lattice import Lattice, Problem, SmoothSolver

APPROACH_PASSES, SMOOTH_PASSES, SMOOTH_GOAL = 24, 156, 3e-3  # rounding's own steps do the rest
KINKED_PASSES, LATER_PASSES, LATER_LEAD = 420, 72, 0.2
JACOBIAN_BATCH, MOST_JACOBIAN_BYTES = 8, 600e6
VALUES_PER_FEATURE = 8  # with fewer, no staged rounding can reach every direction


@dataclass
class Twin:
    """One picture that is far from its partner. It can be moved onto several targets that lie close together.

    `render` turns values [n, values] into the pictures that the stated preprocessing gets.
    """

    lens: Lens
    render: Callable[[Tensor], Tensor]
    values: Tensor
    may_be_smooth: bool = True
    advance: Callable[[], None] = lambda: None
    _solver: SmoothSolver | None = field(default=None, init=False)
    _has_met: bool = field(default=False, init=False)

    def exactly(self, partner: Tensor, lattice: Lattice) -> Tensor:
        """Values on the lattice, with the embedding of the `partner`'s."""
        problem = self._problem(partner, lattice)
        is_first, self._has_met = not self._has_met, True
        if is_first and self._suits_a_jacobian(problem):
            fast = self._problem(partner, lattice, self.lens.fast)
            self.values = search.descend(problem, self.values, APPROACH_PASSES)
            self._solver = SmoothSolver(
                search.jacobian(fast.residual, self.values, JACOBIAN_BATCH, self.advance)
            )
            self.values = self._solver.descend(problem, self.values, SMOOTH_PASSES, SMOOTH_GOAL)
        if self._solver:
            return self._solver.round(problem, self.values)
        if is_first:
            self.values = search.solve_kinked(problem, self.values, KINKED_PASSES)
            return self.values
        return search.solve_kinked(problem, self.values, LATER_PASSES, LATER_LEAD)

    def roughly(self, partner: Tensor, lattice: Lattice, passes: int) -> Tensor:
        """About as close as plain rounding allows."""
        self.values = search.descend(self._problem(partner, lattice), self.values, passes)
        return lattice.nearest(self.values)

    def _problem(self, partner: Tensor, lattice: Lattice, weights: Weights | None = None) -> Problem:
        with torch.no_grad():
            target = self.lens.embed(self.render(partner[None]))
        return Problem(
            lambda values: self.lens.embed(self.render(values), weights) - target, lattice, self.advance
        )

    def _suits_a_jacobian(self, problem: Problem) -> bool:
        features, values = len(problem.at(self.values)), len(self.values)
        fits = VALUES_PER_FEATURE * features <= values and 2 * features * values <= MOST_JACOBIAN_BYTES
        return self.may_be_smooth and fits and search.is_smooth(problem, self.values)


def pixel_lattice(gain: Tensor, offset: Tensor, low: Tensor, high: Tensor, side: int) -> Lattice:
    """Whole levels under some normalisation, as levels under the stated one. All arguments are [3, 1, 1]."""
    low, high = (((low - offset) / gain).ceil().clamp(min=0), ((high - offset) / gain).floor().clamp(max=255))
    parts = (offset, gain, gain * low + offset, gain * high + offset)
    return Lattice(*(part.expand(3, side, side).flatten() for part in parts))
