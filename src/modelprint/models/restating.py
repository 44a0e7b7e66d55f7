"""Put checkpoints as people publish them into the forms that transformers takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf
import torch
from torch import Tensor

from modelprint.checkpoints.checkpoint import Checkpoint
from modelprint.checkpoints.files import ModelFiles
from modelprint.checkpoints.folders import LocalBlob
from modelprint.checkpoints.gguf import File, join
from modelprint.checkpoints.packed import method_of
from modelprint.overrides import overriding

GGUF_NAME = "model.gguf"
# With these, a GPU runs the weights as they are packed, in a fraction of the memory.
_KERNELS = {
    "gptq": "gptqmodel",
    "awq": "gptqmodel",
    "bitsandbytes": "bitsandbytes",
    "compressed-tensors": "compressed_tensors",
    "fp8": "triton",
}


def state(
    stored: Checkpoint, kind: Any, is_usual: bool, device: torch.device, dtype: torch.dtype
) -> dict[str, Tensor] | None:
    """The plain weights for a model of this class, unless transformers can read the files itself."""
    prefix, method = _outer_prefix(stored, kind.base_model_prefix), method_of(stored.config)
    has_kernel = device.type == "cuda" and method in _KERNELS and find_spec(_KERNELS[method])
    is_packed = method and any(one.is_integer and len(one.shape) > 1 for one in stored.weights.values())
    if has_kernel or is_packed or not (prefix or stored.is_restated or not is_usual):
        return None
    tensors = ((key.removeprefix(prefix), torch.tensor(one.whole())) for key, one in stored.weights.items())
    return {key: one.to(dtype) if one.is_floating_point() else one for key, one in tensors}


@contextmanager
def gguf_alone(files: ModelFiles) -> Iterator[Path]:
    """A folder with the model as one file, as transformers would prefer a tokenizer that lay beside it."""
    # transformers would parse the header three times, and build its table of names for every layer.
    once = {name: cache(getattr(gguf, name)) for name in ("GGUFReader", "get_tensor_name_map")}
    with TemporaryDirectory() as name, overriding(vars(gguf), once):
        path = Path(name) / GGUF_NAME
        if len(files.weights) == 1:
            path.symlink_to(files.weights[0].resolve())
        else:
            join([File(LocalBlob(shard)) for shard in files.weights], path)
        yield path.parent


def _outer_prefix(stored: Checkpoint, own: str) -> str:
    """What a trainer's wrapper put before the model's own names, as in `policy.model.layers.0`."""
    if "text_config" in stored.config or "vision_config" in stored.config:
        return ""
    key = next((key for key in stored.weights if ".0." in key and f"{own}." in key), "")
    before, found, _ = f".{key.partition('.0.')[0]}.".rpartition(f".{own}.")
    return f"{before[1:]}." if found and before else ""
