"""Pictures and clips as arrays: images [3, size, size] in [0, 1], waveforms [length] in [-1, 1]."""

import io

import numpy as np
import soundfile
from PIL import Image

from modelprint.media.spec import InputSpec

PIXEL_LEVELS, WAVE_LEVELS = 255, 32768


def levels(spec: InputSpec) -> int:
    return PIXEL_LEVELS if spec.modality == "image" else WAVE_LEVELS


def to_image(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values.transpose(1, 2, 0) * PIXEL_LEVELS).round().clip(0, 255).astype(np.uint8))


def from_image(image: Image.Image) -> np.ndarray:
    return np.asarray(image, dtype=np.float32).transpose(2, 0, 1) / PIXEL_LEVELS


def encode(values: np.ndarray, spec: InputSpec) -> bytes:
    file = io.BytesIO()
    if spec.modality == "image":
        to_image(values).save(file, "PNG")
    else:
        samples = (values * WAVE_LEVELS).round().clip(-WAVE_LEVELS, WAVE_LEVELS - 1).astype(np.int16)
        soundfile.write(file, samples, spec.sample_rate, format="WAV")
    return file.getvalue()


def decode(content: bytes, spec: InputSpec) -> np.ndarray:
    if spec.modality == "image":
        return from_image(Image.open(io.BytesIO(content)))
    return np.asarray(soundfile.read(io.BytesIO(content), dtype="float32")[0])


def near_copy(content: bytes, spec: InputSpec) -> bytes:
    """Another file, by one level of one value at its edge. Any encoder gives it the same answer."""
    values = decode(content, spec).copy()
    first = values.flat[0]
    values.flat[0] = first + (1 if first < 0.5 else -1) / levels(spec)
    return encode(values, spec)
