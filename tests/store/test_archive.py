import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelprint
from modelprint.store.archive import MANIFEST, MAX_DOCUMENT_BYTES
from modelprint.store.journal import Journal


def write_manifest(path, content, name="manifest.json"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return path


def test_a_fingerprint_round_trips_in_a_private_file(tiny_print, tmp_path):
    modelprint.save(tiny_print, tmp_path / "a.mpf")
    assert modelprint.load(tmp_path / "a.mpf") == tiny_print
    assert (tmp_path / "a.mpf").stat().st_mode & 0o777 == 0o600


def test_stored_twins_keep_opening():
    made = modelprint.load(Path(__file__).parents[1] / "fixtures" / "integrity-v1.mpf")
    assert (made.encoder.name, made.count("sensitive")) == ("microsoft/resnet-50", 6)
    assert all(file.startswith(b"\x89PNG") for pair in made.pairs for file in pair.files)


def test_a_failed_write_keeps_the_old_file(tiny_print, tmp_path, monkeypatch):
    path = tmp_path / "a.mpf"
    path.write_text("old")

    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(modelprint.ModelprintError, match=r"a\.mpf \(no space"):
        modelprint.save(tiny_print, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade modelprint"),
        ({"rule": {"name": "probes/99"}}, "upgrade modelprint"),
        ({"kind": "other"}, "upgrade modelprint"),
        ({"format": "other"}, "not a modelprint fingerprint"),
        ({"quantised": []}, "one response to each"),
        ({"controls": []}, "damaged"),
        ({"rule": {"alpha": 7}}, "rule.alpha"),
    ],
)
def test_a_bad_manifest_is_refused(tiny_print, tmp_path, refused, change, message):
    path = write_manifest(tmp_path / "a.mpf", json.dumps(tiny_print.model_dump(mode="json") | change))
    assert message in refused("show", path)


def test_foreign_truncated_and_oversized_files_are_refused(tiny_file, tmp_path, refused):
    path = tmp_path / "a.mpf"
    assert "no fingerprint file" in refused("show", path)
    path.write_bytes(tiny_file.read_bytes()[:-40])
    assert "truncated" in refused("verify", path, "any/model")
    assert "not a modelprint" in refused("show", write_manifest(path, "{}", "word/document.xml"))
    assert "not a modelprint" in refused("show", write_manifest(path, "[" * 100_000))
    assert "limit of 32 MiB" in refused(
        "show", write_manifest(path, " " * (MAX_DOCUMENT_BYTES[MANIFEST] + 1))
    )


@given(place=st.floats(0, 1), near_end=st.booleans(), byte=st.integers(0, 255))
def test_a_damaged_byte_is_refused_or_harmless(tiny_file, tiny_print, place, near_end, byte):
    content = bytearray(tiny_file.read_bytes())
    content[-1 - int(place * (90 if near_end else len(content) - 1))] = byte
    damaged = tiny_file.with_name("damaged.mpf")
    damaged.write_bytes(content)
    with suppress(modelprint.ModelprintError):
        assert modelprint.load(damaged) == tiny_print


def test_a_journal_survives_a_torn_line(tmp_path):
    path = tmp_path / "journal"
    Journal(path).put("a", [1])
    with path.open("a") as file:
        file.write('["b", [2')
    Journal(path).put("c", "line\nbreak")
    assert Journal(path).entries == {"a": [1], "c": "line\nbreak"}
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_last_line_without_its_newline_is_kept(tmp_path):
    (path := tmp_path / "journal").write_bytes(b'["a", 1]\r\n\r\n["b", 2]')
    assert Journal(path).entries == {"a": 1, "b": 2}
    Journal(path).put("c", 3)
    assert Journal(path).entries == {"a": 1, "b": 2, "c": 3}
