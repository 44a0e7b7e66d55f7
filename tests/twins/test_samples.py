import struct
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image

import modelprint
from modelprint.media import drawings, samples
from modelprint.media.spec import InputSpec

IMAGE = InputSpec(modality="image", size=32, crop=32)
SPEECH = InputSpec(modality="speech", size=8000, crop=8000, sample_rate=16000)


@pytest.fixture
def read(tmp_path, notes, monkeypatch):
    monkeypatch.setattr(samples, "MIN_SAMPLES", 1)
    return lambda spec: samples.read_samples(tmp_path, spec, 100, np.random.default_rng(0), notes)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("a.jfif", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.png", "L"),
        ("a.webp", "RGB"),
        ("a.png", "I;16"),
        *((f"a.{suffix}", "RGB") for suffix in ("avif", "bmp", "gif", "tif", "ppm", "jp2")),
    ],
)
def test_pictures_in_any_form(tmp_path, read, name, mode):
    ramp = Image.linear_gradient("L").resize((90, 90))
    (tmp_path / "nested").mkdir()
    picture = (
        Image.fromarray(np.asarray(ramp).astype(np.uint16) * 257) if mode == "I;16" else ramp.convert(mode)
    )
    picture.save(tmp_path / "nested" / name)
    (sample,) = read(IMAGE)
    assert sample == pytest.approx(np.broadcast_to(np.linspace(0, 1, 32)[:, None], (3, 32, 32)), abs=0.05)


RAMP = np.broadcast_to(np.linspace(0, 1, 32)[:, None], (32, 32))


@pytest.mark.parametrize(
    ("name", "dtype", "least", "most"),
    [
        ("a.png", np.uint16, 0, 4095),
        ("a.png", np.uint16, 0, 1023),
        ("a.tif", np.uint16, 0, 255),
        ("a.tif", np.int32, -1000, 3000),
        ("a.tif", np.float32, 0, 1),
        ("a.tif", np.float32, -3, 7000),
    ],
)
def test_deep_grey_pictures_fill_the_range(tmp_path, read, name, dtype, least, most):
    values = (least + RAMP * (most - least)).astype(dtype)
    if dtype is np.float32:
        values[0, 0] = np.nan
    Image.fromarray(values).save(tmp_path / name)
    assert read(IMAGE)[0, 1] == pytest.approx(RAMP, abs=0.01)


@pytest.mark.parametrize(("most", "has_alpha"), [(4095, False), (1023, True), (65535, False)])
def test_deep_colour_pictures_fill_the_range(tmp_path, read, most, has_alpha):
    def chunk(content):  # Pillow cannot write such a file
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    colours = np.stack([RAMP, RAMP.T, 1 - RAMP])
    rows = np.stack([*(colours * most), *[np.full((32, 32), 65535)] * has_alpha], 2).astype(">u2")
    header = b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 16, 6 if has_alpha else 2, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, data, b"IEND"])))
    assert read(IMAGE)[0] == pytest.approx(colours, abs=0.01)


def test_files_are_known_by_their_content(tmp_path, read):
    Image.linear_gradient("L").save(tmp_path / "picture", "JPEG")
    soundfile.write(tmp_path / "clip.png", np.sin(np.arange(16000)), 16000, format="FLAC")
    (tmp_path / "a.raw").write_bytes(bytes(100))
    with (tmp_path / "archive.zip").open("wb") as file:
        file.truncate(samples.MAX_FILE_BYTES + 1)
    assert len(read(IMAGE)) == len(read(SPEECH)) == 1


def test_linked_folders_are_read_once(tmp_path):
    folder, elsewhere = tmp_path / "samples", tmp_path / "elsewhere"
    for place in (folder, elsewhere):
        place.mkdir()
    for file in (elsewhere / "a.png", tmp_path / "beside.png"):
        file.touch()
    for link, target in {"one": elsewhere, "two": elsewhere, "up": tmp_path, "one/back": folder}.items():
        (folder / link).symlink_to(target)
    assert samples.list_files(folder) == [folder / "one" / "a.png"]


@pytest.mark.parametrize(
    ("spec", "name", "write", "cause"),
    [
        (IMAGE, "a.jpg", lambda path: path.write_bytes(b"\0\0\0\x18ftypheic" + bytes(99)), "HEIC.*JPEG"),
        (SPEECH, "a.m4a", lambda path: path.write_bytes(b"\0\0\0\x1cftypM4A " + bytes(99)), "M4A.*WAV"),
        (IMAGE, "a.pdf", lambda path: path.write_bytes(b"%PDF-1.4"), "no image format.*pdf"),
        (IMAGE, "a.png", lambda path: path.write_bytes(b""), "damaged"),
        (IMAGE, "a.png", lambda path: path.symlink_to(path), "broken link"),
        (IMAGE, "a.png", Image.new("L", (9, 9)).save, "blank"),
        (IMAGE, ".a.png", Image.linear_gradient("L").save, "no visible files"),
        (SPEECH, "a.png", Image.linear_gradient("L").save, "no audio format.*png"),
        (SPEECH, "a.wav", lambda path: soundfile.write(path, np.ones(99), 16000), "shorter than 0.5 s"),
        (SPEECH, "a.wav", lambda path: soundfile.write(path, np.zeros(9999), 16000), "silent"),
    ],
)
def test_no_usable_sample_has_a_cause(tmp_path, read, spec, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(modelprint.ModelprintError, match=f"has 0 different usable.*{cause}"):
        read(spec)


@pytest.mark.parametrize("step", ["crop:56", "jpeg:0", "resize:160:nearest", "jpeg:90\n"])
def test_an_unknown_input_step_gets_a_list_of_the_known_ones(refused, tmp_path, step):
    line = refused("twins", "any", "--samples", tmp_path, "-o", tmp_path / "a.mpf", "--input-path", step)
    assert all(words in line for words in (repr(step), "jpeg:QUALITY", "resize:PIXELS", "resample:HERTZ"))


def test_exif_rotation_is_applied(tmp_path, read):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.linear_gradient("L").save(tmp_path / "a.jpg", exif=exif)
    (sample,) = read(IMAGE)
    assert sample[0, 0, 0] > 0.9


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 8000, 1),
        ("a.flac", 44100, 2),
        ("a.mp3", 48000, 2),
        ("a.ogg", 22050, 1),
        ("a.aiff", 44100, 1),
    ],
)
def test_clips_in_any_form(tmp_path, read, name, rate, channels):
    tone = 0.2 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(tmp_path / name, np.stack([tone] * channels, 1), rate)
    (sample,) = read(SPEECH)
    assert np.abs(np.fft.rfft(sample)).argmax() == 220


def test_stray_files_and_copies_are_passed_over(tmp_path, read, notes):
    drawings.draw(tmp_path, 3, 40)
    (tmp_path / "copy.png").write_bytes((tmp_path / "0.png").read_bytes())
    for name in ("notes.txt", "._0.png", "broken.jpg"):
        (tmp_path / name).write_text("not a picture")
    assert len(read(IMAGE)) == 3
    assert notes.text.count("Skipping") == 1


def test_empty_small_and_oversized(tmp_path, notes):
    def refusal():
        with pytest.raises(modelprint.ModelprintError) as caught:
            samples.read_samples(tmp_path, IMAGE, 100, np.random.default_rng(0), notes)
        return str(caught.value)

    assert "has 0 different" in refusal()
    drawings.draw(tmp_path, 3, 40)
    assert "at least 16" in refusal()
    Image.new("1", (10_000, 9_000)).save(tmp_path / "huge.png")
    assert "huge.png has over" in refusal()
