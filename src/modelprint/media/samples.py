"""Read a folder of ordinary pictures or clips, as people keep them."""

import hashlib
import warnings
from pathlib import Path

import numpy as np
import soundfile
import soxr
from PIL import Image, ImageOps

from modelprint.errors import ModelprintError, first_line
from modelprint.media.files import from_image
from modelprint.media.spec import InputSpec
from modelprint.progress import Reporter

SUFFIXES = {
    "image": {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".avif"},
    "speech": {".wav", ".flac", ".mp3", ".ogg", ".opus", ".aif", ".aiff"},
}
MIN_SAMPLES = 16
MAX_FILE_BYTES = 100 << 20
MAX_PIXELS = 80_000_000
MAX_SECONDS_READ = 30
ONSET_SHARE = 30
PEAK = 0.5  # of a clip, which leaves room for the perturbation


def list_files(folder: Path, spec: InputSpec) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES[spec.modality]
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_samples(
    folder: Path, spec: InputSpec, count: int, rng: np.random.Generator, reporter: Reporter
) -> np.ndarray:
    """Up to `count` different samples, chosen at random, at the encoder's size."""
    files = list_files(folder, spec)
    samples: dict[bytes, np.ndarray] = {}
    for index in rng.permutation(len(files)):
        path = files[index]
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelprintError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; shorten it, or move it away")
        try:
            sample = (_picture if spec.modality == "image" else _clip)(path, spec)
        except (OSError, ValueError, SyntaxError, soundfile.SoundFileError) as error:
            reporter.note(f"Skipping {path}: {first_line(error)}")
            continue
        if sample is not None and sample.std() > 1e-3:  # not blank or silent
            samples[hashlib.sha256(sample.tobytes()).digest()] = sample
        if len(samples) == count:
            break
    if len(samples) < MIN_SAMPLES:
        what = (
            "pictures"
            if spec.modality == "image"
            else f"clips of {spec.size / (spec.sample_rate or 1):g} s or more"
        )
        raise ModelprintError(
            f"{folder} has {len(samples)} different usable {what}; give at least {MIN_SAMPLES}"
        )
    return np.stack(list(samples.values()))


def _picture(path: Path, spec: InputSpec) -> np.ndarray:
    too_large = ModelprintError(f"{path} has over {MAX_PIXELS:,} pixels; shrink it, or move it away")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(path)
    except Image.DecompressionBombError as error:
        raise too_large from error
    with opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise too_large
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return from_image(ImageOps.fit(flat, (spec.size, spec.size)))


def _clip(path: Path, spec: InputSpec) -> np.ndarray | None:
    """A loud stretch of the wanted length that opens quietly; None if the clip is shorter."""
    with soundfile.SoundFile(path) as file:
        channels = file.read(MAX_SECONDS_READ * file.samplerate, dtype="float32", always_2d=True)
        wave = soxr.resample(channels.mean(1), file.samplerate, spec.sample_rate)
    if len(wave) < spec.size:
        return None
    loudness = np.concatenate([[0], np.abs(wave).cumsum(dtype=np.float64)])
    starts, onset = np.arange(len(wave) - spec.size + 1), spec.size // ONSET_SHARE
    # A stretch that opens in the middle of a word gives a transcript that any rounding can change.
    total, opening = (loudness[starts + length] - loudness[starts] for length in (spec.size, onset))
    start = int((total - ONSET_SHARE * opening).argmax())
    window = wave[start : start + spec.size]
    return np.asarray(window * (PEAK / max(np.abs(window).max(), 1e-3)), dtype=np.float32)
