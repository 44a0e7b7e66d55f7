"""Files in format 2, of tiny models. They must open in every later release: never make them again."""

import shutil
from pathlib import Path

import pytest
import tiny

import modelprint

FOLDER = Path(__file__).parents[1] / "fixtures" / "v2"
DIGESTS = {
    "lineage": "d1d026cceea0ca91d1e8b3f64835b11f722752fd31ab4b1a7f92fc624c85a102",
    "pictures": "ddecd2f2fb77fd5e6d69999581ecfacc57f5592fd4d8fcbcff79dfb6ff1fa7bf",
    "speech": "6ab7268d5dd97b454be96da7a3f3f75560e8d873d4207fffbf43f71d9d7bbc66",
    "pin": "ed49efa2ecea4d6a9143a24db3014d854b1e92774f0b3a03271a365dcef9daea",
    "vectors": "9ded74c09bf20efa4129d1f81fdbffd92b760e9410cc6617965f5657d4813002",
}
RECORDS = {
    "lineage": ("lineage", "derived"),
    "scores": ("pictures", "tampered"),
    "labels": ("pictures", "intact"),
    "speech": ("speech", "intact"),
    "pin": ("pin", "changed"),
    "vectors": ("vectors", "same"),
}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_fingerprint_keeps_its_digest_when_it_is_saved_again(name, tmp_path):
    modelprint.save(modelprint.load(FOLDER / f"{name}.mpf"), tmp_path / "again.mpf")
    assert modelprint.digest(tmp_path / "again.mpf") == DIGESTS[name]


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_replays(name, tmp_path):
    fingerprint, verdict = RECORDS[name]
    result = modelprint.report(FOLDER / f"{name}.mpr", tmp_path / "page.html", digest=DIGESTS[fingerprint])
    assert result.verdict == verdict
    assert len(result.attestations) == 2 * (name == "lineage")  # whose certificates lasted for two days
    for heading in (
        "How the check works",
        "benchmarks measured",
        "The models",
        "Terms",
        f"report ./{name}.mpr",
    ):
        assert heading in (tmp_path / "page.html").read_text()


def test_a_stored_sketch_still_finds_its_base():
    made = modelprint.load(FOLDER / "lineage.mpf")
    assert [modelprint.verify(made, tiny.pair(seed)).weights.verdict for seed in (0, 9)] == [
        "derived",
        "not-detected",
    ]


def test_a_history_opens(tmp_path):
    entries = modelprint.timeline(shutil.copy(FOLDER / "history.db", tmp_path), tmp_path / "page.html")
    assert [entry.verdict for entry in entries] == ["same", "changed"]
