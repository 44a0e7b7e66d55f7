"""How a local model is named and loaded. Importing this does not import PyTorch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# A Hugging Face id, a folder, a PEFT adapter, a GGUF file, or a loaded (model, tokenizer).
ModelLike = str | os.PathLike[str] | tuple[Any, Any]


@dataclass(frozen=True)
class LoadOptions:
    device: str = "auto"
    dtype: str = "auto"
    trust_remote_code: bool = False  # run Python files that come with a model
    allow_pickle: bool = False  # read .bin weights, with PyTorch's restricted unpickler
    adapter_base: str | None = None  # in place of the base model that an adapter names


DEFAULT_OPTIONS = LoadOptions()


@dataclass(frozen=True)
class CustomEncoder:
    """Any `torch.nn.Module` that returns a tensor, with its differentiable preprocessing.

    `preprocess` gets images [n, 3, size, size] in [0, 1], or waveforms [n, length] in [-1, 1].
    """

    module: Any
    preprocess: Callable[[Any], Any] = lambda inputs: inputs
    size: int | None = None
    sample_rate: int | None = None


# A Hugging Face id, a folder, a loaded (model, processor), or any module.
EncoderLike = str | os.PathLike[str] | tuple[Any, Any] | CustomEncoder


@dataclass(frozen=True)
class Preprocessing:
    """Where an application departs from the encoder's published preprocessing."""

    size: int | None = None  # images are resized to this square
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    pooling: Literal["auto", "cls", "mean", "all"] = "auto"
    seconds: float = 1.1  # the length of speech twins
    crop: int | None = None  # the centre of the resized square that the encoder gets
