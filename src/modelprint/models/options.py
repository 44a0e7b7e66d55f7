"""How a local model is named and loaded. Importing this does not import PyTorch."""

import os
from dataclasses import dataclass
from typing import Any

# A Hugging Face id, a folder, a PEFT adapter, a GGUF file, or a loaded (model, tokenizer).
ModelLike = str | os.PathLike[str] | tuple[Any, Any]


@dataclass(frozen=True)
class LoadOptions:
    device: str = "auto"
    dtype: str = "auto"
    trust_remote_code: bool = False  # run Python files that come with a model
    allow_pickle: bool = False  # read .bin weights, with PyTorch's restricted unpickler
