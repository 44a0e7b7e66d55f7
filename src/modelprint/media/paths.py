"""What an application may do to a file before the encoder's own preprocessing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.media.files import after, filter_of, from_image, levels, to_image
from modelprint.media.spec import InputSpec

Path = Sequence[str]  # steps such as "jpeg:90", "resize:160:bilinear", "uncropped" or "resample:8000"


@dataclass(frozen=True)
class _Step:
    real: Callable[[np.ndarray], np.ndarray]  # one input, by the library that applications use
    smooth: Callable[[Tensor], Tensor]  # a batch; stands in for it in the backward pass


def through(inputs: Tensor, path: Path, spec: InputSpec) -> Tensor:
    """Save, then follow the path. The values are the real ones; only the gradient is approximate."""
    scale = levels(spec)
    inputs = inputs + ((inputs * scale).round() / scale - inputs).detach()
    for name in path:
        step = _step(name, spec)
        real = torch.tensor(
            np.stack([step.real(one) for one in inputs.detach().cpu().numpy()]), device=inputs.device
        )
        smooth = step.smooth(inputs)
        inputs = real + (smooth - smooth.detach())
    return inputs


def smoothly(inputs: Tensor, path: Path, spec: InputSpec) -> Tensor:
    """The path without its rounding. That is exact for a resize, and rough for JPEG."""
    for name in path:
        inputs = _step(name, spec).smooth(inputs)
    return inputs


def check(path: Path, spec: InputSpec) -> None:
    for name in path:
        if name.startswith("resample") != (spec.modality == "speech"):
            raise ModelprintError(f"the input path {name} does not apply to an encoder of {spec.modality}")


def random_change(spec: InputSpec, rng: np.random.Generator) -> Path:
    """For the search: any path that an application might have."""
    if spec.modality == "speech":
        return [f"resample:{rng.choice([7500, 8000, 8000, 11000, 32000])}"]
    resize = f"resize:{int(spec.size * rng.uniform(0.5, 1.1))}:{rng.choice(['bilinear', 'bicubic'])}"
    options = [[], [resize], [resize], *([["uncropped"]] * 2 if spec.crop < spec.size else [])]
    return options[rng.integers(len(options))] + [f"jpeg:{rng.integers(60, 96)}"] * (rng.random() < 0.6)


def judged_changes(spec: InputSpec) -> list[Path]:
    """For calibration: from the gentlest to the harshest that is covered."""
    if spec.modality == "speech":
        return [["resample:44100"], ["resample:11025"], ["resample:8000"]]
    resizes = [[f"resize:{spec.size * 2}:bicubic"], [f"resize:{spec.size * 5 // 8}:bilinear"]]
    return [["jpeg:95"], ["jpeg:75"], *resizes, *[["uncropped"]] * (spec.crop < spec.size)]


def _step(name: str, spec: InputSpec) -> _Step:
    action, *arguments = name.split(":")
    if action == "jpeg":
        return _Step(lambda values: after(values, [name]), _blur_colour)
    if action == "resample":
        return _resample(int(arguments[0]), spec)
    if action == "uncropped":
        return _uncropped(spec)
    # Resizing is linear, so Pillow's own filter is what it makes of the identity.
    there = Image.fromarray(np.eye(spec.size, dtype=np.float32)).resize(
        (spec.size, int(arguments[0])), filter_of(arguments[1:])
    )
    both_ways = torch.tensor(np.array(there.resize((spec.size, spec.size), Image.Resampling.BICUBIC)))
    return _Step(
        lambda values: after(values, [name]),
        lambda images: both_ways.to(images) @ images @ both_ways.T.to(images),
    )


def _blur_colour(images: Tensor) -> Tensor:
    """JPEG keeps colour at half the resolution of brightness."""
    brightness = (images * images.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    colour = F.avg_pool2d(images - brightness, 2, ceil_mode=True)
    return brightness + F.interpolate(colour, images.shape[-2:], mode="bilinear")


def _uncropped(spec: InputSpec) -> _Step:
    """The whole picture is scaled to what the encoder sees, where it expects a crop."""
    margins = (spec.start, spec.size - spec.crop - spec.start)

    def shrink(values: np.ndarray) -> np.ndarray:
        small = from_image(to_image(values).resize((spec.crop, spec.crop), Image.Resampling.BILINEAR))
        return np.pad(small, [(0, 0), margins, margins])

    return _Step(shrink, lambda images: F.pad(_scale(images, spec.crop), margins * 2))


def _scale(images: Tensor, side: int) -> Tensor:
    return F.interpolate(images, (side, side), mode="bilinear", antialias=side < images.shape[-1])


def _resample(rate: int, spec: InputSpec) -> _Step:
    own = spec.sample_rate or rate

    def there_and_back(wave: np.ndarray) -> np.ndarray:
        result = soxr.resample(soxr.resample(wave, own, rate), rate, own)[: len(wave)]
        return np.pad(result, (0, len(wave) - len(result)))

    def low_pass(waves: Tensor) -> Tensor:
        passes = torch.fft.rfftfreq(waves.shape[-1], 1 / own, device=waves.device) < 0.475 * min(rate, own)
        return torch.fft.irfft(torch.fft.rfft(waves) * passes, waves.shape[-1])

    return _Step(there_and_back, low_pass)
