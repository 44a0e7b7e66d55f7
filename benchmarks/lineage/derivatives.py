"""Ways to derive one language model from another. Each changes its model in place."""

from pathlib import Path

import peft
import torch

from modelprint.models.device import choose_dtype
from modelprint.models.precision import round_weights

STEPS, BATCH, LENGTH = 40, 4, 64


def _inner_matrices(model):
    outer = {model.get_output_embeddings().weight}
    outer |= {module.weight for module in model.modules() if isinstance(module, torch.nn.Embedding)}
    return [weight for weight in model.parameters() if weight.ndim == 2 and weight not in outer]


@torch.no_grad()
def quantise(model, bits: int, group: int = 64):
    for weight in _inner_matrices(model):
        weight.copy_(round_weights(weight, bits, group))
    return model


@torch.no_grad()
def prune(model, share: float):
    """Zero the smallest weights of each row."""
    for weight in _inner_matrices(model):
        smallest = weight.abs().topk(int(share * weight.shape[1]), largest=False).indices
        weight.scatter_(1, smallest, 0.0)
    return model


@torch.no_grad()
def merge(model, other):
    for weight, theirs in zip(model.parameters(), other.parameters(), strict=True):
        weight.lerp_(theirs, 0.5)
    return model


def descend(model, optimiser, loss) -> None:
    """One step on `loss()`, in bf16 where that is fast."""
    with torch.autocast("cpu", torch.bfloat16, enabled=choose_dtype(model.device) == torch.bfloat16):
        value = loss()
    value.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
    optimiser.zero_grad()


def _tokens(tokenizer, text: Path):
    return torch.tensor(tokenizer(text.read_text(errors="replace")[:300_000], verbose=False)["input_ids"])


def fine_tune(model, tokenizer, text: Path, seed: int, rate: float = 1e-4):
    torch.manual_seed(seed)
    tokens = _tokens(tokenizer, text)
    optimiser = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], lr=rate, fused=True)
    for _ in range(STEPS):
        batch = tokens[torch.randint(len(tokens) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH)]
        descend(model, optimiser, lambda batch=batch: model(input_ids=batch, labels=batch).loss)
    return model


def with_lora(model):
    config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    return peft.get_peft_model(model, config)


def lora(model, tokenizer, text: Path, seed: int):
    torch.manual_seed(seed)
    return fine_tune(with_lora(model), tokenizer, text, seed, rate=5e-4)


@torch.no_grad()
def perplexity(model, tokenizer, text: Path) -> float:
    batch = _tokens(tokenizer, text)[: BATCH * LENGTH].reshape(BATCH, LENGTH)
    return model(input_ids=batch, labels=batch).loss.exp().item()
