"""Find the encoder within a transformers model, which may also hold a decoder, a text tower or a head."""

import inspect
from typing import Any

import torch
from torch import Tensor

from modelprint.errors import ModelprintError

IMAGE_INPUT, SPEECH_INPUTS = "pixel_values", ("input_values", "input_features")


def input_name(model: Any, name: str) -> str:
    kind = getattr(getattr(model, "vision_model", model), "main_input_name", None)
    if kind not in (IMAGE_INPUT, *SPEECH_INPUTS):
        raise ModelprintError(f"{name} reads neither images nor waveforms; use `fingerprint` for text models")
    return str(kind)


def tower_of(model: Any, name: str) -> torch.nn.Module:
    kind, base = input_name(model, name), model.base_model
    if kind in SPEECH_INPUTS and model.config.is_encoder_decoder:
        return model.get_encoder()
    if hasattr(timm := getattr(model, "timm_model", base), "forward_features"):
        return _Unpooled(timm)
    for owner in (model, base):
        if hasattr(owner, "vision_model"):
            projection = getattr(owner, "visual_projection", None)
            is_projected = isinstance(projection, torch.nn.Linear)
            return _Projected(owner.vision_model, projection) if is_projected else owner.vision_model
    # The base of a model that has no head may be only its stack of layers.
    return base if kind in inspect.signature(base.forward).parameters else model


class _Unpooled(torch.nn.Module):
    """A timm model's own `forward` pools its tokens, where an application may pool them otherwise."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        hidden = self.model.forward_features(pixels)
        pooled = self.model.forward_head(hidden, pre_logits=True)
        return {"last_hidden_state": hidden, "pooler_output": pooled}


class _Projected(torch.nn.Module):
    """An image tower with its map into the space that it shares with text."""

    def __init__(self, tower: torch.nn.Module, projection: Any) -> None:
        super().__init__()
        self.tower, self.projection = tower, projection

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.tower(pixels)
        return {**output, "image_embeds": self.projection(output["pooler_output"])}
