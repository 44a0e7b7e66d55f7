"""Find a point of a lattice at which a differentiable function nearly vanishes.

Plain rounding would undo most of the work, so it goes in stages: the most influential values first,
while the rest make up for them.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]  # [n, values] to [n, features]

FIRST_STEP = 0.2  # of the one that would do if the function were linear
HISTORY = 40  # of L-BFGS
DAMPING = 0.03  # of a Gram matrix, as a share of its mean eigenvalue
STAGE_SHARE = 0.4  # of the free values, that one stage rounds
LAST_FREE = 3  # times the number of features: fewer values could not reach every direction
PROBES = 8
LOOK_EVERY = 6  # passes
SLIGHT_MOVE, MOST_SMOOTH_CHANGE = (
    0.01,
    0.01,
)  # GELU networks change by a tenth of this, and ReLU ones by far more
LEAST_FREE_SHARE = 0.06  # without a Jacobian, fewer values converge too slowly
COLUMNS = 8192  # of a Jacobian, converted to float32 at a time


@dataclass(frozen=True)
class Lattice:
    """The values that a file can hold: `origin` and whole multiples of `spacing`. All are [values]."""

    origin: Tensor
    spacing: Tensor
    low: Tensor
    high: Tensor

    def clamp(self, values: Tensor) -> Tensor:
        return values.clamp(self.low, self.high)

    def nearest(self, values: Tensor) -> Tensor:
        return ((values - self.origin) / self.spacing).round() * self.spacing + self.origin


@dataclass(frozen=True)
class Problem:
    residual: Function
    lattice: Lattice
    advance: Callable[[], None] = lambda: None  # called for each pass

    def at(self, values: Tensor) -> Tensor:
        self.advance()
        with torch.no_grad():
            return self.residual(values[None])[0]

    def slope(self, values: Tensor, metric: Tensor | None) -> tuple[float, Tensor]:
        """Half the squared residual in this metric [features, features], and its gradient."""
        self.advance()
        with torch.enable_grad():
            values = values.detach().requires_grad_()
            residual = self.residual(values[None])[0]
            weighted = residual.detach() if metric is None else metric @ residual.detach()
            return float(residual.detach() @ weighted) / 2, torch.autograd.grad(residual, values, weighted)[0]


def jacobian(function: Function, values: Tensor, batch: int, advance: Callable[[], None]) -> Tensor:
    """[features, values] in bfloat16, as it only has to point the way."""
    with torch.enable_grad():
        copies = values.expand(batch, -1).clone().requires_grad_()
        output = function(copies)
    features = output.shape[1]
    rows = values.new_empty(features, len(values), dtype=torch.bfloat16)
    for at in range(0, features, batch):
        unit = torch.zeros_like(output)
        unit[:, at : at + batch].fill_diagonal_(1)
        gradients = torch.autograd.grad(output, copies, unit, retain_graph=True)[0]
        rows[at : at + batch] = gradients[: features - at]
        advance()
    return rows


def is_smooth(problem: Problem, values: Tensor) -> bool:
    """Whether a slight move leaves the gradient nearly as it is. Across ReLUs it does not."""
    move = SLIGHT_MOVE * torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    here, there = (_probes(problem, point, 1) for point in (values, values + move))
    return bool((here - there).norm() < MOST_SMOOTH_CHANGE * here.norm())


def descend(problem: Problem, start: Tensor, passes: int) -> Tensor:
    """Without rounding."""
    return _Descent(problem, start, None).run(passes)


class SmoothSolver:
    """Gauss-Newton with one Jacobian, for any problem near the point at which that was taken."""

    def __init__(self, rows: Tensor) -> None:
        influence = torch.cat([part.float().square().sum(0) for part in rows.split(COLUMNS, 1)])
        self.order = _by_influence(influence)
        self.rows = rows[:, self.order]  # [features, values], so that each stage's free values come last
        self.cuts = [0]
        while (free := len(self.order) - self.cuts[-1]) > LAST_FREE * len(rows):
            self.cuts.append(self.cuts[-1] + int(STAGE_SHARE * free))
        gram, self.inverses = torch.zeros(len(rows), len(rows), device=rows.device), list[Tensor]()
        for start, end in reversed(list(pairwise([*self.cuts, len(self.order)]))):
            for part in self.rows[:, start:end].split(COLUMNS, 1):
                gram.addmm_(block := part.float(), block.T)
            damping = (DAMPING * gram.diagonal().mean().item() + 1e-30) * torch.eye(len(gram))
            self.inverses.insert(0, torch.linalg.inv(gram.cpu() + damping).to(gram))

    def descend(self, problem: Problem, start: Tensor, passes: int, goal: float) -> Tensor:
        """Without rounding, until the residual is no longer than `goal`."""
        descent = _Descent(problem, start, self.inverses[0])
        for _ in range(0, passes, LOOK_EVERY):
            if problem.at(descent.run(LOOK_EVERY)).norm() <= goal:
                break
        return descent.values

    def round(self, problem: Problem, start: Tensor) -> Tensor:
        values = problem.lattice.clamp(start)
        for (first, cut), inverse in zip(pairwise(self.cuts), self.inverses[1:], strict=True):
            fixed = self.order[first:cut]
            values[fixed] = problem.lattice.nearest(values)[fixed]
            values = self._chord_steps(problem, values, cut, inverse)
        return problem.lattice.nearest(values)

    def _chord_steps(self, problem: Problem, values: Tensor, cut: int, inverse: Tensor) -> Tensor:
        """On the values that are still free, for as long as a step gains much."""
        residual = problem.at(values)
        for _ in range(3):
            weights, trial = inverse @ residual, values.clone()
            parts = self.rows[:, cut:].split(COLUMNS, 1)
            trial[self.order[cut:]] -= torch.cat([weights @ part.float() for part in parts])
            new = problem.at(trial := problem.lattice.clamp(trial))
            gain = float(new.norm() / residual.norm())
            if gain < 1:
                values, residual = trial, new
            if not gain < 0.5:
                break
        return values


def solve_kinked(problem: Problem, start: Tensor, passes: int, lead: float = 0.5) -> Tensor:
    """Behind ReLUs a Jacobian holds nowhere but at its own point, so one descent goes on through the stages.

    `lead` is the share of the passes that comes before any rounding.
    """
    descent = _Descent(problem, start, None)
    values = descent.run(round(lead * passes))
    free = _by_influence(_probes(problem, values, PROBES).square().sum(0) * problem.lattice.spacing.square())
    stages = max(1, round((1 - lead) * passes / LOOK_EVERY))
    for _ in range(stages):
        fixed, free = free.tensor_split([math.ceil(len(free) * (1 - LEAST_FREE_SHARE ** (1 / stages)))])
        descent.fix(fixed)
        values = descent.run(LOOK_EVERY - 1)
    return problem.lattice.nearest(values)


class _Descent:
    """L-BFGS within bounds. PyTorch's can neither fix values midway nor do without a line search."""

    def __init__(self, problem: Problem, values: Tensor, metric: Tensor | None) -> None:
        self.problem, self.metric, self.values = problem, metric, problem.lattice.clamp(values)
        self.is_free = (problem.lattice.low < problem.lattice.high).to(values)
        self.history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=HISTORY)
        self.loss, self.gradient = problem.slope(self.values, metric)
        self.scale = 2 * FIRST_STEP * self.loss / max(float(self.gradient @ self.gradient), 1e-30)

    def fix(self, indices: Tensor) -> None:
        self.values[indices], self.is_free[indices] = self.problem.lattice.nearest(self.values)[indices], 0
        self.loss, self.gradient = self.problem.slope(self.values, self.metric)

    def run(self, passes: int) -> Tensor:
        length = 1.0
        for _ in range(passes):
            trial = self.problem.lattice.clamp(self.values - length * self._direction())
            loss, gradient = self.problem.slope(trial, self.metric)
            step, change = trial - self.values, (gradient - self.gradient) * self.is_free
            if (curvature := float(step @ change)) > 1e-30:
                self.history.append((step, change, curvature))
                self.scale = curvature / max(float(change @ change), 1e-35)
            if loss < self.loss:
                self.values, self.loss, self.gradient, length = trial, loss, gradient, 1.0
            else:
                length /= 2
        return self.values

    def _direction(self) -> Tensor:
        direction, shares = self.gradient * self.is_free, []
        for step, change, curvature in reversed(self.history):
            shares.append(float(step @ direction) / curvature)
            direction.sub_(change, alpha=shares[-1])
        direction *= self.scale
        for (step, change, curvature), share in zip(self.history, reversed(shares), strict=True):
            direction.add_(step, alpha=share - float(change @ direction) / curvature)
        return direction * self.is_free


def _probes(problem: Problem, values: Tensor, count: int) -> Tensor:
    """[count, values]: fixed random projections of the Jacobian."""
    with torch.enable_grad():
        values = values.detach().requires_grad_()
        residual = problem.residual(values[None])[0]
    probes = torch.randn(count, len(residual), generator=torch.Generator().manual_seed(0)).to(residual)
    return torch.stack([torch.autograd.grad(residual, values, one, retain_graph=True)[0] for one in probes])


def _by_influence(influence: Tensor) -> Tensor:
    """The indices of the values that have any, from the greatest down."""
    order = influence.argsort(descending=True)
    return order[influence[order] > 0]
