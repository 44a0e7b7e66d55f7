"""Read a folder of ordinary pictures or clips, as people keep them. Files are known by their content."""

import hashlib
import mimetypes
import os
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from modelprint.errors import ModelprintError, first_line
from modelprint.media.files import from_image
from modelprint.media.spec import InputSpec
from modelprint.progress import Reporter
from modelprint.text import plain

# Not all of Pillow's: some take stray files for pictures, and one runs Ghostscript.
PICTURE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")
# By their first bytes. The libraries that read the first two bring a GPL codec, or all of FFmpeg.
UNREAD_FORMATS = {
    rb"....ftyp(hei|hev|m[is]f1)": "HEIC, which is not read (convert to JPEG or PNG)",
    rb"....ftyp(M4[AB]|mp4|iso|dash|3gp)": "M4A or MP4, which is not read (convert to WAV or FLAC)",
    rb"II[*+]\0|MM\0[*+]": "TIFF of a kind that is not read (convert to PNG)",
}
MIN_SAMPLES = 16
MAX_FILE_BYTES = 100 << 20
MAX_PIXELS = 80_000_000
MAX_SECONDS_READ = 30
ONSET_SHARE = 30
PEAK = 0.5  # of a clip, which leaves room for the perturbation
CAUSES_SHOWN = 4


class _UnusableError(Exception):
    """Says what a file is, in words that many files share."""


def list_files(folder: Path) -> list[Path]:
    """All but hidden ones. Links are followed, and each folder is entered once."""
    files, entered = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        place = Path(root).resolve()
        # A link upwards would bring in all that lies beside the folder.
        if place in entered or place in folder.resolve().parents:
            folders.clear()
            continue
        entered.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(root, name) for name in names if not name.startswith(".")]
    return sorted(files)


def read_samples(
    folder: Path, spec: InputSpec, count: int, rng: np.random.Generator, reporter: Reporter
) -> np.ndarray:
    """Up to `count` different samples, chosen at random, at the encoder's size."""
    files = list_files(folder)
    samples: dict[bytes, np.ndarray] = {}
    causes: Counter[str] = Counter()
    for index in rng.permutation(len(files)):
        try:
            sample = _sample(files[index], spec)
            if (digest := hashlib.sha256(sample.tobytes()).digest()) in samples:
                raise _UnusableError("the same as another")
            samples[digest] = sample
        except _UnusableError as cause:
            causes[str(cause)] += 1
        except (OSError, ValueError, SyntaxError, soundfile.SoundFileError) as error:
            reporter.note(f"Skipping {files[index]}: {first_line(error)}")
            causes["damaged or unreadable"] += 1
        if len(samples) == count:
            break
    listed = ", ".join(
        f"{number} {'is' if number == 1 else 'are'} {cause}"
        for cause, number in causes.most_common(CAUSES_SHOWN)
    )
    if len(samples) < MIN_SAMPLES:
        what = "pictures" if spec.modality == "image" else "clips"
        why = f", as of its files {listed}" if listed else "" if files else ", as it has no visible files"
        raise ModelprintError(
            f"{folder} has {len(samples)} different usable {what}{why}; give at least {MIN_SAMPLES}"
        )
    if listed and len(samples) < count:
        reporter.note(f"Using {len(samples)} samples. Of the other files, {listed}.")
    return np.stack(list(samples.values()))


def _sample(path: Path, spec: InputSpec) -> np.ndarray:
    if not path.is_file():
        raise _UnusableError("a broken link or a special file")
    sample = (_picture if spec.modality == "image" else _clip)(path, spec)
    if not sample.std() > 1e-3:
        raise _UnusableError("blank" if spec.modality == "image" else "silent")
    return sample


def _unrecognised(path: Path, media: str) -> Exception:
    """`media` is "image" or "audio"."""
    with path.open("rb") as file:
        start = file.read(16)
    for pattern, cause in UNREAD_FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            return _UnusableError(cause)
    if (mimetypes.guess_type(path.name)[0] or "").startswith(media):
        usual = "JPEG or PNG" if media == "image" else "WAV or FLAC"
        return ValueError(f"it is damaged, or in a format that is not read; convert it to {usual}")
    return _UnusableError(f"in no {media} format that is read ({plain(path.suffix[:12]) or 'no suffix'})")


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ModelprintError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; shorten it, or move it away")


def _picture(path: Path, spec: InputSpec) -> np.ndarray:
    too_large = ModelprintError(f"{path} has over {MAX_PIXELS:,} pixels; shrink it, or move it away")
    Image.init()
    try:
        with warnings.catch_warnings(action="ignore"):  # of sizes and odd tags, which have their own messages
            opened = Image.open(path, formats=[name for name in PICTURE_FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise _unrecognised(path, "image") from error
    with opened:
        _check_size(path)
        if opened.width * opened.height > MAX_PIXELS:
            raise too_large
        image = _eight_bit(opened, path)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return from_image(ImageOps.fit(flat, (spec.size, spec.size)))


def _eight_bit(opened: ImageFile.ImageFile, path: Path) -> Image.Image:
    """Upright, and scaled by the bits that it uses: sensors put 10 to 14 of them in a file of 16."""
    low_bytes = [tile._replace(args=_other_byte(tile.args)) for tile in opened.tile]
    is_deep_colour = low_bytes != opened.tile
    image = ImageOps.exif_transpose(opened)
    if is_deep_colour:  # Pillow keeps only the high byte of a colour, so decode it again for the low one
        with Image.open(path) as again:
            again.tile = low_bytes
            low = np.asarray(ImageOps.exif_transpose(again))
        values = (np.asarray(image).astype(np.uint16) << 8 | low)[..., :3]
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
    else:
        return image
    if values.dtype.kind != "f" and values.min() >= 0:
        scaled = values >> max(int(values.max()).bit_length() - 8, 0)
    else:  # real numbers have no range of their own, unless they keep to 0 and 1
        known = values[np.isfinite(values)].astype(np.float64)
        least, most = (known.min(), known.max()) if known.size else (0, 1)
        least, most = (0, 1) if least >= 0 and most <= 1 else (least, most)
        scaled = np.nan_to_num(255 * (values - np.float64(least)) / (most - least or 1)).clip(0, 255).round()
    result = Image.fromarray(scaled.astype(np.uint8))
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    return result


def _other_byte(args: Any) -> Any:
    """A tile's arguments, with the byte order of 16-bit colour reversed."""
    if isinstance(args, tuple) and args:
        return (_other_byte(args[0]), *args[1:])
    found = re.fullmatch(r"(RGBA?;16)([BLN])", args) if isinstance(args, str) else None
    return found[1] + ("L" if found[2] == "B" else "B") if found else args


def _clip(path: Path, spec: InputSpec) -> np.ndarray:
    """A loud stretch of the wanted length that opens quietly."""
    try:
        file = soundfile.SoundFile(path)
    except (soundfile.SoundFileError, TypeError) as error:  # a .raw file lacks the rate, as a TypeError
        raise _unrecognised(path, "audio") from error
    with file:
        _check_size(path)
        channels = file.read(MAX_SECONDS_READ * file.samplerate, dtype="float32", always_2d=True)
        wave = soxr.resample(channels.mean(1), file.samplerate, spec.sample_rate)
    if len(wave) < spec.size:
        raise _UnusableError(f"shorter than {spec.size / (spec.sample_rate or 1):g} s (see --seconds)")
    loudness = np.concatenate([[0], np.abs(wave).cumsum(dtype=np.float64)])
    starts, onset = np.arange(len(wave) - spec.size + 1), spec.size // ONSET_SHARE
    # A stretch that opens in the middle of a word gives a transcript that any rounding can change.
    total, opening = (loudness[starts + length] - loudness[starts] for length in (spec.size, onset))
    start = int((total - ONSET_SHARE * opening).argmax())
    window = wave[start : start + spec.size]
    return np.asarray(window * (PEAK / max(np.abs(window).max(), 1e-3)), dtype=np.float32)
