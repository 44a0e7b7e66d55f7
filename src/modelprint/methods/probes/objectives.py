"""What the search minimises. Each takes logits [m, vocab] and token ids [m], and returns [m]."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_probability(logits: Tensor, word: Tensor) -> Tensor:
    return _pick(logits, word) - logits.logsumexp(-1)


def decoy_penalty(logits: Tensor, word: Tensor, floor: float) -> Tensor:
    """How far above `floor` an unrelated model rates the word."""
    return (log_probability(logits, word) - floor).clamp(min=0)


def llmprint_loss(logits: Tensor, positive: Tensor, negative: Tensor, alpha: float, beta: float) -> Tensor:
    z_positive = _pick(logits, positive)
    margin = z_positive - _pick(logits, negative)
    uniqueness = -F.logsigmoid(margin) + alpha * margin.abs()  # Eq. 1
    pair = torch.stack([positive, negative], 1).to(logits.device)
    others = logits.scatter(1, pair, -torch.inf).logsumexp(-1)
    robustness = (others - z_positive).clamp(min=0)  # Eq. 2
    return uniqueness + beta * robustness  # Eq. 3


def _pick(logits: Tensor, word: Tensor) -> Tensor:
    return logits.gather(1, word[:, None].to(logits.device))[:, 0]
