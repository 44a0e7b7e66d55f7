"""Pictures and clips as arrays: images [3, size, size] in [0, 1], waveforms [length] in [-1, 1]."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import soundfile
from PIL import Image

from modelprint.errors import ModelprintError
from modelprint.media.spec import InputSpec

PIXEL_LEVELS, WAVE_LEVELS = 255, 32768


def levels(spec: InputSpec) -> int:
    return PIXEL_LEVELS if spec.modality == "image" else WAVE_LEVELS


def to_image(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values.transpose(1, 2, 0) * PIXEL_LEVELS).round().clip(0, 255).astype(np.uint8))


def from_image(image: Image.Image) -> np.ndarray:
    return np.asarray(image, dtype=np.float32).transpose(2, 0, 1) / PIXEL_LEVELS


def after(values: np.ndarray, path: Sequence[str]) -> np.ndarray:
    """A picture that was saved, and then re-encoded or resized and enlarged again, as each step says."""
    image = to_image(values)
    for action, amount, *method in (step.split(":") for step in path):
        if action == "jpeg":
            image.save(file := io.BytesIO(), "JPEG", quality=int(amount))
            image = Image.open(file)
        else:
            image = image.resize((int(amount),) * 2, filter_of(method)).resize(
                image.size, Image.Resampling.BICUBIC
            )
    return from_image(image)


def filter_of(named: Sequence[str]) -> Image.Resampling:
    return Image.Resampling[[*named, "bicubic"][0].upper()]


@contextmanager
def stored() -> Iterator[None]:
    """Around the decoding of a fingerprint's own file."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, SyntaxError) as error:
        raise ModelprintError(
            "a file in the fingerprint cannot be decoded; restore it from a copy"
        ) from error


def encode(values: np.ndarray, spec: InputSpec) -> bytes:
    file = io.BytesIO()
    if spec.modality == "image":
        to_image(values).save(
            file, "PNG", compress_level=1
        )  # noise hardly compresses, however long one tries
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
