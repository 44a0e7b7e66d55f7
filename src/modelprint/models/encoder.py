"""An image or speech encoder with its preprocessing, as a differentiable function of a file's values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from modelprint.media.normalisations import Normalisation
from modelprint.media.spec import InputSpec
from modelprint.models.views import View
from modelprint.store.schema import ModelIdentity

Weights = Mapping[str, Tensor]


@dataclass
class Encoder:
    """Inputs are images [n, 3, size, size] in [0, 1], or waveforms [n, length] in [-1, 1].

    The module's own weights are never changed: each call brings the weights to use.
    """

    module: torch.nn.Module
    preprocess: Callable[[Tensor], Tensor]
    views: list[View]  # the parts of the output that applications use
    spec: InputSpec
    identity: ModelIdentity
    fast_dtype: torch.dtype

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """Parameters and buffers, in float32."""
        tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        return cast_weights({name: tensor.detach() for name, tensor in tensors.items()}, torch.float32)

    @cached_property
    def matrices(self) -> list[str]:
        """The weights of linear and convolutional layers, which is what tools quantise and prune."""
        layers = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)
        names = (
            f"{name}.weight".lstrip(".") for name, m in self.module.named_modules() if isinstance(m, layers)
        )
        return [name for name in names if name in self.weights]

    @cached_property
    def frames(self) -> int:
        """How many steps of time the output has; 1 if it has none."""
        if self.spec.modality == "image":
            return 1
        with torch.no_grad():
            view = self.views[0](self.run(torch.zeros(1, self.spec.size), self.weights))
        return view.shape[1] if view.ndim == 3 else 1

    @property
    def device(self) -> torch.device:
        return next(iter(self.weights.values())).device

    def embed(self, inputs: Tensor, weights: Weights) -> list[Tensor]:
        """Each view as [n, features] in float32. Runs in the dtype of `weights`."""
        output = self.run(inputs, weights)
        return [view(output).flatten(1).float() for view in self.views]

    def run(self, inputs: Tensor, weights: Weights) -> Any:
        """The module's whole output."""
        dtype = next(weight.dtype for weight in weights.values() if weight.is_floating_point())
        prepared = self.preprocess(inputs.to(self.device)).to(dtype)
        if prepared.ndim == 4:
            prepared = prepared.contiguous(memory_format=torch.channels_last)
        return torch.func.functional_call(self.module, dict(weights), (prepared,))


def cast_weights(weights: Weights, dtype: torch.dtype) -> dict[str, Tensor]:
    """Convolution kernels also go channels-last, or each call would copy them."""

    def cast(weight: Tensor) -> Tensor:
        layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
        return weight.to(dtype).contiguous(memory_format=layout) if weight.is_floating_point() else weight

    return {name: cast(weight) for name, weight in weights.items()}


def normalisation_of(encoder: Encoder) -> Normalisation | None:
    """Found by trial, as a preprocessing may be any function."""
    if encoder.spec.modality != "image":
        return None
    size = encoder.spec.size
    greys = torch.tensor([0, 0.5, 1], device=encoder.device).view(3, 1, 1, 1).expand(3, 3, size, size)
    prepared = encoder.preprocess(greys).cpu().double()
    if prepared.ndim != 4 or prepared.shape[1] != 3:
        return None
    black, grey, white = prepared[:, :, 0, 0]
    if not (white > black).all() or not torch.allclose(2 * grey, black + white, atol=1e-4):
        return None
    std = 1 / (white - black)
    mean, std = ((values.round(decimals=7) + 0).tolist() for values in (-black * std, std))
    return Normalisation(mean=tuple(mean), std=tuple(std))


@contextmanager
def storing_in_fp16(module: torch.nn.Module) -> Iterator[None]:
    """Round what passes between layers, and sum in float32, as a GPU does. A CPU's own fp16 is very slow."""

    def rounded(value: Any) -> Any:
        return value.half().float() if isinstance(value, Tensor) and value.is_floating_point() else value

    with ExitStack() as hooks:
        for layer in module.modules():
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda _, inputs: tuple(map(rounded, inputs)))
            )
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: rounded(output)))
        yield
