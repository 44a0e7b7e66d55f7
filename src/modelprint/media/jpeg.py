"""A picture as the coefficients that a JPEG encoder rounds. Pictures are [n, 3, size, size], in levels."""

import io
import math

import torch
import torch.nn.functional as F
from PIL import Image, JpegImagePlugin
from scipy import fft
from torch import Tensor

BLOCK, UNIT = 8, 16  # colour has half the resolution, so its blocks cover 16 pixels
_TO_YCBCR = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]


class Coefficients:
    """[n, values]: of brightness, then of the two colour planes, each laid out as its plane is."""

    def __init__(self, size: int, quality: int, device: torch.device) -> None:
        self.size, self.padded = size, UNIT * math.ceil(size / UNIT)
        self.sides = [self.padded, self.padded // 2, self.padded // 2]
        self.colours = torch.tensor(_TO_YCBCR, device=device)
        cosines = torch.tensor(fft.dct(torch.eye(BLOCK).numpy(), axis=0, norm="ortho"), device=device)
        self.transforms = [torch.block_diag(*[cosines] * (side // BLOCK)) for side in self.sides]
        Image.new("RGB", (UNIT, UNIT)).save(file := io.BytesIO(), "JPEG", quality=quality)
        tables = JpegImagePlugin.JpegImageFile(io.BytesIO(file.getvalue())).quantization
        steps, whole = [], []
        for side, table in zip(self.sides, (tables[0], tables[1], tables[1]), strict=True):
            steps.append(
                torch.tensor(table).view(BLOCK, BLOCK).repeat(side // BLOCK, side // BLOCK).flatten()
            )
            inside = torch.arange(side) < size // UNIT * UNIT * side // self.padded
            whole.append((inside[:, None] & inside).flatten())
        self.steps = torch.cat(steps).float().to(device)  # [values], of the rounding
        self.is_whole = torch.cat(whole).to(device)  # [values]: the encoder makes up the rest of other blocks

    def of(self, pictures: Tensor) -> Tensor:
        padded = F.pad(pictures - 128, (0, self.padded - self.size) * 2, mode="replicate")
        brightness, *colours = torch.einsum("pc,nchw->pnhw", self.colours, padded)
        planes = [brightness, *(F.avg_pool2d(plane, 2) for plane in colours)]
        return torch.cat(
            [(t @ plane @ t.T).flatten(1) for t, plane in zip(self.transforms, planes, strict=True)], 1
        )

    def decoded(self, values: Tensor) -> Tensor:
        """What a decoder makes of them, but for its rounding."""
        return self._picture(values, "bilinear")

    def source(self, values: Tensor) -> Tensor:
        """A picture that encodes to them."""
        return self._picture(values, "nearest")

    def _picture(self, values: Tensor, upsampling: str) -> Tensor:
        parts = zip(values.split([side**2 for side in self.sides], 1), self.transforms, strict=True)
        brightness, *colours = [t.T @ part.unflatten(1, t.shape) @ t for part, t in parts]
        enlarged = F.interpolate(torch.stack(colours, 1), scale_factor=2, mode=upsampling)
        planes = torch.cat([brightness[:, None], enlarged], 1)[..., : self.size, : self.size]
        return torch.einsum("cp,nphw->nchw", self.colours.inverse(), planes) + 128
