"""Run a model as other deployments of it would: in float32, in bf16, or with quantised weights.

Weights are changed one layer at a time, so that no second copy of the model is held.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch
from torch import Tensor

from modelprint.models.precision import round_weights, with_changed_weights

# quantised engine: what llama.cpp does with weights that are quantised already.
Copy = Literal["exact", "16-bit", "8-bit", "4-bit", "quantised engine"]
BLOCK, LARGE_BLOCK = 32, 256  # llama.cpp's


@contextmanager
def running_as(copy: Copy, network: torch.nn.Module, head: torch.nn.Module | None = None) -> Iterator[None]:
    """All sums are in float32, as on a GPU. The `head`'s output is not rounded."""

    def weight_of(module: torch.nn.Module, weight: Tensor) -> Tensor:
        weight = weight.float()
        if copy == "16-bit":
            return _in_bf16(weight)
        if copy not in ("8-bit", "4-bit") or weight.ndim < 2 or _holds_positions(module, network):
            return weight
        is_transposed = type(module).__name__ == "Conv1D"  # GPT-2 stores its projections as [in, out]
        rows = weight.T if is_transposed else weight
        # Makers of 4-bit files keep the embeddings and the head finer.
        is_inner = module is not head and not isinstance(module, torch.nn.Embedding)
        rows = round_weights(rows, 4) if copy == "4-bit" and is_inner else _in_8_bits(rows, BLOCK)
        return rows.T if is_transposed else rows

    with ExitStack() as hooks:
        hooks.enter_context(with_changed_weights(network, weight_of))
        for module in network.modules():
            if copy == "16-bit" and module is not network:
                hooks.enter_context(module.register_forward_pre_hook(_on_inputs(_in_bf16)))
                if module is not head:
                    hooks.enter_context(module.register_forward_hook(lambda _, __, out: _in_bf16(out)))
            elif copy == "quantised engine" and type(module).__name__ in ("Linear", "Conv1D"):
                rounded = _on_inputs(lambda values: _in_8_bits(values, LARGE_BLOCK, BLOCK))
                hooks.enter_context(module.register_forward_pre_hook(rounded))
        yield


def _holds_positions(module: torch.nn.Module, network: Any) -> bool:
    return isinstance(module, torch.nn.Embedding) and module is not network.get_input_embeddings()


def _on_inputs(change: Callable[[Any], Any]) -> Callable[[torch.nn.Module, Any], Any]:
    return lambda _, inputs: tuple(map(change, inputs))


def _in_bf16(value: Any) -> Any:
    return value.bfloat16().float() if isinstance(value, Tensor) and value.is_floating_point() else value


def _in_8_bits(values: Tensor, *blocks: int) -> Tensor:
    """As in GGUF's Q8_0: symmetric, with an fp16 scale for each block. The first size that fits is used."""
    block = next((block for block in blocks if values.shape[-1] % block == 0), values.shape[-1])
    parts = values.reshape(-1, block)
    scale = (parts.abs().amax(1, keepdim=True) / 127).clamp(min=1e-30)
    return (parts / scale).round_().mul_(scale.half()).reshape(values.shape)
