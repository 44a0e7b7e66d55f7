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
        ("a.jpg", "CMYK"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.png", "L"),
        ("a.webp", "RGB"),
        ("a.png", "I;16"),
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


def test_exif_rotation_is_applied(tmp_path, read):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.linear_gradient("L").save(tmp_path / "a.jpg", exif=exif)
    (sample,) = read(IMAGE)
    assert sample[0, 0, 0] > 0.9


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("a.wav", 8000, 1), ("a.flac", 44100, 2), ("a.mp3", 48000, 2)]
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
