"""Projected gradient descent on a batch of pairs, for any objective."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from modelprint.media.spec import InputSpec

# (pairs [n, 2, ...], step) -> the terms of the loss, one at a time, so that only one graph is held.
Objective = Callable[[Tensor, int], Iterator[Tensor]]


def descend(
    start: Tensor,
    objective: Objective,
    spec: InputSpec,
    *,
    epsilon: float,
    rates: list[float],
    advance: Callable[[int], None],
) -> Tensor:
    """Adam, with one learning rate for each step, within the ε-ball of `start` [n, 2, ...]."""
    low, high = bounds(start, epsilon, spec)
    pairs = start.clamp(low, high).requires_grad_()
    optimiser = torch.optim.Adam([pairs], betas=(0.9, 0.99), eps=1e-12)
    for step, rate in enumerate(rates):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        with torch.enable_grad():
            for term in objective(pairs, step):
                term.sum().backward(inputs=[pairs])
        assert pairs.grad is not None
        with torch.no_grad():
            pairs.grad.nan_to_num_(0, 0, 0)
            optimiser.step()
            pairs.clamp_(low, high)
        advance(len(pairs))
    return pairs.detach()


def bounds(centre: Tensor, epsilon: float, spec: InputSpec) -> tuple[Tensor, Tensor]:
    lowest = 0.0 if spec.modality == "image" else -1.0
    return (centre - epsilon).clamp(min=lowest), (centre + epsilon).clamp(max=1.0)


def annealed(peak: float, steps: int, final_share: float) -> list[float]:
    """Level for a while, then falling geometrically: a collision is only as fine as the last steps."""
    fall = [max(0.0, (step / steps - 0.35) / 0.65) for step in range(steps)]
    return [peak * math.pow(final_share, share) for share in fall]
