"""PyTorch's tensors as weights: those of a loaded model, or of a pickle."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from modelprint.checkpoints.tensors import Weight, Weights

_KINDS = {torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
_KINDS |= {torch.int8: "I8", torch.uint8: "U8", torch.int32: "I32", torch.float8_e4m3fn: "F8_E4M3"}


def weights_of(tensors: Mapping[str, object]) -> Weights:
    return {name: _weight(one) for name, one in tensors.items() if isinstance(one, torch.Tensor)}


def unpickled(path: Path) -> Weights:
    return weights_of(torch.load(path, "cpu", weights_only=True))


def _weight(tensor: torch.Tensor) -> Weight:
    def rows(start: int, stop: int) -> np.ndarray:
        part = torch.atleast_2d(tensor.detach()).flatten(0, -2)[start:stop].cpu()
        return (part.float() if part.is_floating_point() else part).numpy()

    return Weight(tuple(tensor.shape), _KINDS.get(tensor.dtype, "I64"), rows)
