"""Low precision: guard against its rounding, or apply it on purpose."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from modelprint.models.language import LanguageModel

COARSE_LOGIT = 32.0  # from here up, bf16 has steps of a quarter or more


def centre_head(model: LanguageModel) -> None:
    """Remove a common offset from half-precision logits; probabilities stay as they are.

    GPT-2's logits lie near -100 and Pythia's near 800, where bf16 rounds away whole nats.
    This replaces the head's weight, so it is only for models that we loaded.
    """
    head = model.network.get_output_embeddings()
    if model.embeddings.dtype == torch.float32 or type(head) is not torch.nn.Linear:
        return
    offset = model.evaluate(model.encode(["The quick brown fox"]), lambda logits, _: logits.mean(-1))
    if offset.abs().item() > COARSE_LOGIT:
        centred = head.weight - head.weight.mean(0)
        head.weight = torch.nn.Parameter(centred, requires_grad=False)


def round_weights(weight: Tensor, bits: int, group: int = 32) -> Tensor:
    """Round to nearest, with a range for each `group` of consecutive weights."""
    values = weight.float().reshape(-1, group if weight.numel() % group == 0 else weight.shape[-1])
    low, high = values.aminmax(dim=1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp(min=1e-12)
    return (((values - low) / step).round() * step + low).reshape(weight.shape).to(weight.dtype)


def rounded(model: LanguageModel, bits: int) -> AbstractContextManager[None]:
    """Run as if the inner matrices were quantised."""
    head = model.network.get_output_embeddings()

    def change(module: torch.nn.Module, weight: Tensor) -> Tensor:
        is_inner = weight.ndim > 1 and module is not head and not isinstance(module, torch.nn.Embedding)
        return round_weights(weight, bits) if is_inner else weight

    return with_changed_weights(model.network, change)


@contextmanager
def with_changed_weights(
    network: torch.nn.Module, change: Callable[[torch.nn.Module, Tensor], Tensor]
) -> Iterator[None]:
    """Each layer's weights are changed as it runs, so a copy of only one is held at a time."""
    originals: dict[Tensor, Tensor] = {}

    def weights(module: torch.nn.Module) -> list[Tensor]:
        return [weight for weight in module.parameters(recurse=False) if weight.is_floating_point()]

    def swap(module: torch.nn.Module, _: Any) -> None:
        for weight in weights(module):
            originals[weight] = weight.data
            weight.data = change(module, weight.data)

    def restore(module: torch.nn.Module, *_: Any) -> None:
        for weight in weights(module):
            weight.data = originals.pop(weight, weight.data)

    with ExitStack() as hooks:
        for module in filter(weights, network.modules()):
            hooks.callback(restore, module)  # Ctrl-C skips the forward hook
            hooks.enter_context(module.register_forward_pre_hook(swap))
            hooks.enter_context(module.register_forward_hook(restore, always_call=True))
        yield
