"""The encoder as a function of a picture's levels, with its views on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from modelprint.media import paths
from modelprint.media.files import PIXEL_LEVELS
from modelprint.media.normalisations import USUAL, Name, Normalisation
from modelprint.models.encoder import Encoder, Weights, cast_weights


@dataclass(frozen=True)
class Lens:
    encoder: Encoder
    scales: Sequence[float]
    normalisation: Normalisation | None

    @cached_property
    def fast(self) -> Weights:
        return cast_weights(self.encoder.weights, self.encoder.fast_dtype)

    def embed(self, pictures: Tensor, weights: Weights | None = None) -> Tensor:
        """[n, 3, side, side] to [n, features]. They are whole pictures, or only the part that is kept."""
        spec = self.encoder.spec
        if pictures.shape[-1] < spec.size:
            pictures = F.pad(pictures, (spec.start, spec.size - spec.crop - spec.start) * 2)
        views = self.encoder.embed(pictures / PIXEL_LEVELS, weights or self.encoder.weights)
        return torch.cat([view / scale for view, scale in zip(views, self.scales, strict=True)], 1)

    def line(self, name: Name | None) -> tuple[Tensor, Tensor]:
        """The gain and the offset [3, 1, 1] from levels under this normalisation to the stated one's."""
        gain, offset = (
            USUAL[name].line_to(self.normalisation) if name and self.normalisation else ([1.0] * 3, [0.0] * 3)
        )
        line = torch.tensor([gain, offset], device=self.encoder.device).view(2, 3, 1, 1)
        return line[0], PIXEL_LEVELS * line[1]

    def received(self, pictures: Tensor, name: Name | None, path: paths.Path = ()) -> Tensor:
        """Whole files, as the stated preprocessing would have to get them."""
        gain, offset = self.line(name)
        if path:
            pictures = PIXEL_LEVELS * paths.through(pictures / PIXEL_LEVELS, path, self.encoder.spec)
        return gain * pictures.to(gain) + offset
