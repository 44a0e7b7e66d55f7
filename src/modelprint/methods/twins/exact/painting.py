"""From a rendition to its picture, without the encoder. Pictures are [3, size, size] in levels."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from modelprint.media import files
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.exact.renditions import BLEND_STEPS, Rendition
from modelprint.methods.twins.exact.schema import DECOY_STRENGTH

TEXTURE = 10.0  # in smooth pictures a single level counts for too much
HEADROOM = 10  # for the changes that make a twin
FLAT_BORDER = 3  # libraries differ in how they resize a picture's edge
JPEG_UNIT = 16


def levels_of(content: bytes, spec: InputSpec) -> np.ndarray:
    """Of a stored file."""
    with files.stored():
        picture = (files.decode(content, spec) * files.PIXEL_LEVELS).round()
        return picture.reshape(3, spec.size, spec.size)


def file_of(picture: np.ndarray, spec: InputSpec) -> bytes:
    return files.encode(picture / files.PIXEL_LEVELS, spec)


def generator(*parts: object) -> np.random.Generator:
    data = b"".join(part if isinstance(part, bytes) else f"{part};".encode() for part in parts)
    return np.random.default_rng(int.from_bytes(hashlib.sha256(data).digest()))


def with_noise(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Whole levels, with this root mean square. Weak noise changes a few values by one level."""
    step, change = math.ceil(strength), np.zeros(picture.size, np.float32)
    chosen = rng.choice(picture.size, math.ceil(picture.size * (strength / step) ** 2), replace=False)
    change[chosen] = rng.choice([-step, step], len(chosen))
    return (picture + change.reshape(picture.shape)).clip(0, 255)


def stored_noise(content: bytes, spec: InputSpec, noise: str, strength: float, draw: int = 0) -> np.ndarray:
    """A stored twin's near twin, that mirrored, or its decoy: the same whenever it is made."""
    strength = DECOY_STRENGTH if noise == "decoy" else strength
    kept = crop_of(picture := levels_of(content, spec), spec)
    noisy = with_noise(kept, strength, generator(content, noise == "decoy", draw))
    kept[:] = (2 * kept - noisy).clip(0, 255) if noise == "mirrored" else noisy
    return picture


def crop_of(picture: np.ndarray, frame: InputSpec) -> np.ndarray:
    return picture[:, frame.start : frame.start + frame.crop, frame.start : frame.start + frame.crop]


def framed(crop: np.ndarray, frame: InputSpec) -> np.ndarray:
    margins = (frame.start, frame.size - frame.crop - frame.start)
    return np.pad(crop, [(0, 0), margins, margins], mode="edge")


def blended(ends: Sequence[np.ndarray], rendition: Rendition) -> np.ndarray:
    """Of two crops. Its rounding is dithered, so that any step along the blend changes some values."""
    assert rendition.blend
    first, second = ends
    mixed = first + rendition.blend.position / BLEND_STEPS * (second.astype(float) - first)
    textured = mixed + generator(rendition.blend.texture).normal(0, TEXTURE, first.shape)
    if rendition.noise == "dither":
        textured += generator(rendition.blend.texture, rendition.draw).uniform(-0.5, 0.5, first.shape)
    picture = textured.round().clip(HEADROOM, 255 - HEADROOM).astype(np.float32)
    if rendition.noise == "detail":  # grey, and summing to nothing in every square of four pixels
        signs = generator(rendition.draw).choice([-HEADROOM, HEADROOM], (1, *[first.shape[-1] // 2] * 2))
        pattern = np.kron(signs, [[1, -1], [-1, 1]])
        picture[:, : pattern.shape[1], : pattern.shape[2]] += pattern
    return picture


def edited(picture: np.ndarray, rendition: Rendition, path: Sequence[str], strength: float) -> np.ndarray:
    frame = rendition.pipeline.frame
    rng, result = generator("edit", rendition.draw), picture.copy()
    if rendition.edit == "ring":
        ring = crop_of(result, frame)
        inner = ring[:, 1:-1, 1:-1].copy()
        ring[:], ring[:, 1:-1, 1:-1] = 255 * rng.integers(2, size=ring.shape), inner
    elif rendition.edit == "margin" and path:
        return _unseen_behind(path, picture, frame, strength, rng)
    elif rendition.edit == "margin":
        # Patches of colour, as JPEG and resizing would average away single pixels before they leak.
        patches = 255 * rng.integers(2, size=(3, *[frame.size // 4 + 1] * 2))
        result[:] = patches.repeat(4, 1).repeat(4, 2)[:, : frame.size, : frame.size]
        crop_of(result, frame)[:] = crop_of(picture, frame)
    elif rendition.edit:
        inner, border = picture[:, FLAT_BORDER:-FLAT_BORDER, FLAT_BORDER:-FLAT_BORDER], (FLAT_BORDER,) * 2
        result = np.pad(inner, [(0, 0), border, border], constant_values=128).repeat(2, 1).repeat(2, 2)
        if rendition.edit != "enlarged":
            image = files.to_image(result / files.PIXEL_LEVELS)
            resized = image.resize((frame.size,) * 2, Image.Resampling[rendition.edit.upper()])
            result = files.from_image(resized) * files.PIXEL_LEVELS
    return result


def _unseen_behind(
    path: Sequence[str], picture: np.ndarray, frame: InputSpec, strength: float, rng: np.random.Generator
) -> np.ndarray:
    """Faint noise and a grey pattern in the margin, wherever the declared path is seen to drop them."""
    pattern = rng.choice([-20, 20], (1, frame.size, frame.size)).astype(np.float32)
    crop_of(pattern, frame)[:] = 0
    result = with_noise((picture + pattern).clip(0, 255), strength / 3, rng)

    def received(levels: np.ndarray) -> np.ndarray:
        return files.after(levels / files.PIXEL_LEVELS, path)

    wanted, reach = received(picture), 0
    while (shows := crop_of((received(result) != wanted).any(0, keepdims=True), frame)[0]).any():
        for row, column in np.unique((np.argwhere(shows) + frame.start) // JPEG_UNIT, axis=0):
            block = np.s_[
                :,
                max(0, (row - reach) * JPEG_UNIT) : (row + reach + 1) * JPEG_UNIT,
                max(0, (column - reach) * JPEG_UNIT) : (column + reach + 1) * JPEG_UNIT,
            ]
            result[block] = picture[block]
        reach += 1
    return result
