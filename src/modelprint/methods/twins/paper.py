"""Fingerprint Twins as published: importance-aware noise (Eq. 1-2), and the objective of Eq. 4."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins.schema import Rates, TwinRecipe
from modelprint.methods.twins.tamperings import channel_sizes
from modelprint.models.encoder import Encoder, Weights, cast_weights
from modelprint.progress import Advance
from modelprint.search.continuous import bounds

# The minimax operating point of the paper's Table 1.
P0, P1 = 0.824, 0.529
LEAST_SIMILARITY = 0.05  # Eq. 4 has no bound as the perturbed similarity nears 0
START_WIDTH = 0.2  # of ε: from a start that fills the ball, the ascent hardly moves
LEAST_KEPT_SIMILARITY = 0.97
SMOOTHING = 0.1  # of Eq. 4 over the steps, as each draws its own noise
TEMPERATURE = 0.5  # SimCLR's
SAMPLES = 16


def published_rates() -> Rates:
    return Rates(tolerance=0.1, intact_disagreement=1 - P0, tampered_agreement=P1)


def divergence(intact: Tensor, perturbed: Tensor) -> Tensor:
    """Eq. 4, from the pairs' similarities [n]."""
    return intact * (intact.clamp(min=LEAST_SIMILARITY) / perturbed.clamp(min=LEAST_SIMILARITY)).log()


def unimportance(gradient: Tensor) -> Tensor:
    """Eq. 1 as its prose means it: 1 for a layer's least important weight, 0 for its most."""
    size = gradient.abs()
    return (size.max() - size) / (size.max() - size.min()).clamp(min=1e-30)


class PaperObjective:
    def __init__(
        self, encoder: Encoder, samples: Tensor, recipe: TwinRecipe, rng: np.random.Generator
    ) -> None:
        self.encoder, self.recipe, self.rng = encoder, recipe, rng
        self.samples = samples[:SAMPLES]
        self.generator = torch.Generator(encoder.device).manual_seed(int(rng.integers(1 << 62)))
        scores = self._scores() if recipe.importance else {}
        # The paper leaves σ open. Each channel's own size makes γ a relative size.
        self.scales = {
            name: scores.get(name, 1.0) * channel_sizes(encoder.weights[name]) for name in encoder.matrices
        }
        self.gammas = sorted(self._gamma_for(similarity) for similarity in recipe.similarity_band)
        self.intact = cast_weights(encoder.weights, encoder.fast_dtype)

    def drawing_from(self, rng: np.random.Generator) -> "PaperObjective":
        self.rng = rng
        self.generator.manual_seed(int(rng.integers(1 << 62)))
        return self

    def search(self, clean: Tensor, epsilon: float, rate: float, steps: int, advance: Advance) -> Tensor:
        """Algorithm 1, from samples [n, ...] to pairs [n, 2, ...]: plain ascent, projected into the ε-ball.

        Eq. 4 goes on rising as a pair falls apart on the intact encoder too, so its best step is kept.
        """
        centre = torch.stack([clean] * 2, 1).to(self.encoder.device)
        low, high = bounds(centre, epsilon, self.encoder.spec)
        start = torch.tensor(self.rng.uniform(-1, 1, centre.shape)).to(centre)
        pairs = best = (centre + START_WIDTH * epsilon * start).clamp(low, high)
        recent, highest = centre.new_zeros(len(centre)), centre.new_full([len(centre)], -math.inf)
        for _ in range(steps):
            with torch.enable_grad():
                intact, perturbed = self._similarities(pairs := pairs.detach().requires_grad_())
                gain = divergence(intact, perturbed)
                (gradient,) = torch.autograd.grad(gain.sum(), pairs)
            recent = recent.lerp(gain.detach(), SMOOTHING)
            is_best = (intact >= LEAST_KEPT_SIMILARITY) & (recent > highest)
            best = torch.where(is_best.view(-1, *[1] * (pairs.ndim - 1)), pairs.detach(), best)
            highest = torch.where(is_best, recent, highest)
            pairs = (pairs.detach() + rate * gradient.nan_to_num(0, 0, 0)).clamp(low, high)
            advance(len(pairs))
        return best

    def _similarities(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """[n]: on the intact encoder, and under fresh noise."""
        inputs = paths.through(pairs.flatten(0, 1), self.recipe.input_path, self.encoder.spec)
        perturbed = self.perturbed(self.rng.uniform(self.gammas[0], self.gammas[1]), self.generator)

        def similarity(weights: Weights) -> Tensor:
            first, second = self._embed(inputs, weights).unflatten(0, (-1, 2)).unbind(1)
            return F.cosine_similarity(first, second)

        return similarity(self.intact), similarity(cast_weights(perturbed, self.encoder.fast_dtype))

    def perturbed(self, gamma: float, generator: torch.Generator) -> Weights:
        """Eq. 2."""
        weights = dict(self.encoder.weights)
        for name, scale in self.scales.items():
            noise = torch.randn(weights[name].shape, generator=generator, device=generator.device)
            weights[name] = weights[name] + gamma * scale * noise
        return weights

    def _embed(self, inputs: Tensor, weights: Weights) -> Tensor:
        return self.encoder.embed(inputs, weights)[0]

    def _scores(self) -> dict[str, Tensor]:
        """From the gradients of SimCLR's loss on two augmented views of the samples."""
        leaves = {name: self.encoder.weights[name].clone().requires_grad_() for name in self.encoder.matrices}
        count = len(self.samples)
        with torch.enable_grad():
            views = torch.cat([self._augmented(), self._augmented()])
            unit = F.normalize(self._embed(views, self.encoder.weights | leaves))  # [2n, features]
            logits = (unit @ unit.T / TEMPERATURE).fill_diagonal_(-math.inf)
            loss = F.cross_entropy(logits, torch.arange(2 * count, device=logits.device).roll(count))
            gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        return dict(zip(leaves, map(unimportance, gradients), strict=True))

    def _augmented(self) -> Tensor:
        """A shift, a gain and some noise, which suit both pictures and sound."""
        shift = int(self.rng.integers(max(2, self.samples.shape[-1] // 100)))
        noise = (
            0.02 * torch.randn(self.samples.shape, generator=self.generator, device=self.encoder.device).cpu()
        )
        return (self.samples.roll(shift, -1) * self.rng.uniform(0.7, 1.0) + noise).clamp(-1, 1)

    @torch.no_grad()
    def _gamma_for(self, similarity: float) -> float:
        """Binary search for the γ at which clean samples keep this similarity to their intact embeddings."""
        clean = self.samples[:8]
        reference, low, high = self._embed(clean, self.encoder.weights), 1e-5, 3.0
        for _ in range(10):
            middle = math.sqrt(low * high)
            moved = self._embed(
                clean, self.perturbed(middle, torch.Generator(self.encoder.device).manual_seed(0))
            )
            low, high = (
                (middle, high) if F.cosine_similarity(reference, moved).mean() > similarity else (low, middle)
            )
        return math.sqrt(low * high)
