"""Simulated changes to an encoder's weights. Each gives new weights, and leaves the encoder's alone."""

import numpy as np
import torch
from torch import Tensor

from modelprint.methods.twins.space import Space
from modelprint.models.encoder import Encoder, Weights

FINE_TUNE_BATCH = 4


def channel_sizes(weight: Tensor) -> Tensor:
    """[out, 1, ...]: the root mean square of each output channel's weights."""
    return weight.square().mean(tuple(range(1, weight.ndim)), keepdim=True).sqrt()


class Noise:
    """Gaussian weight noise, as a share of each output channel's size.

    A layer's spread would not do: batch normalisation blows up noise in nearly dead channels.
    Fresh normals would cost more than the forward pass, so each draw is a new window on one pool.
    """

    def __init__(self, encoder: Encoder, weights: Weights, rng: np.random.Generator) -> None:
        self.weights = weights
        self.spreads = {
            name: channel_sizes(encoder.weights[name]).to(weights[name]) for name in encoder.matrices
        }
        largest = max((weights[name] for name in self.spreads), key=torch.numel)
        self.pool = torch.tensor(rng.standard_normal(2 * largest.numel(), dtype=np.float32)).to(largest)

    def draw(self, share: float, rng: np.random.Generator) -> Weights:
        changed = {}
        for name, spread in self.spreads.items():
            weight = self.weights[name]
            start = int(rng.integers(len(self.pool) - weight.numel() + 1))
            changed[name] = weight.addcmul(
                self.pool.as_strided(weight.shape, weight.stride(), start), spread, value=share
            )
        return {**self.weights, **changed}


def int8(encoder: Encoder) -> Weights:
    """Symmetric rounding to each tensor's largest magnitude."""

    def change(weight: Tensor) -> Tensor:
        step = (weight.abs().max() / 127).clamp(min=1e-12)
        return (weight / step).round() * step

    return encoder.weights | {name: change(encoder.weights[name]) for name in encoder.matrices}


def pruned(encoder: Encoder, share: float) -> Weights:
    """Zero the smallest weights of each layer."""

    def change(weight: Tensor) -> Tensor:
        limit = float(np.quantile(weight.abs().cpu().numpy(), share))
        return weight * (weight.abs() > limit)

    return encoder.weights | {name: change(encoder.weights[name]) for name in encoder.matrices}


def fine_tuned(space: Space, shift: float, rng: np.random.Generator) -> Weights:
    """One Adam step on a random task, sized to move a typical embedding by about `shift`."""
    encoder = space.encoder
    chosen = torch.tensor(rng.choice(len(space.received), 2 * FINE_TUNE_BATCH, replace=False))
    taught, held_out = chosen.split(FINE_TUNE_BATCH)
    leaves = {name: encoder.weights[name].clone().requires_grad_() for name in encoder.matrices}
    with torch.enable_grad():
        embedded = space.embed(space.received[taught], encoder.weights | leaves)
        task = torch.tensor(rng.standard_normal(embedded.shape)).to(embedded)
        gradients = torch.autograd.grad(
            (embedded * task).sum(), list(leaves.values()), materialize_grads=True
        )

    def step(rate: float) -> Weights:
        moves = zip(leaves, gradients, strict=True)
        return encoder.weights | {name: encoder.weights[name] + rate * move.sign() for name, move in moves}

    rate = 1e-6
    for _ in range(2):
        moved = space.embed_all(space.received[held_out], step(rate)) - space.samples[held_out]
        rate *= shift / max(moved.norm(dim=1).mean().item(), 1e-4)
    return step(rate)
