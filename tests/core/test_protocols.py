from pathlib import Path

import modelprint
from modelprint.core import registry
from modelprint.store.schema import Rule


def test_a_new_test_is_one_folder_and_one_registration(cli, loopback, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(registry.PACKAGES, "parrots", "parrots")
    words = [f"word{number}" for number in range(20)]
    made = registry.test_for("parrots").fingerprint_type(
        kind="parrots", seed=0, rule=Rule(name="parrots/1"), words=words
    )
    modelprint.save(made, file := tmp_path / "words.mpf")
    parrot, other = (
        loopback(lambda request: (200, request.body.decode(), {})),
        loopback(lambda _: (200, "no", {})),
    )

    live = cli("verify", file, parrot, "--record", tmp_path / "record")
    assert (live.exit_code, live.stdout.split(":")[0]) == (0, "parrot")
    assert cli("report", tmp_path / "record", "-o", tmp_path / "page.html").stdout == live.stdout
    assert "It is a parrot" in (tmp_path / "page.html").read_text()
    assert "3 of 20 to aviary" in cli("show", file).stdout
    assert "10 words" in cli("excerpt", file, "-o", tmp_path / "part.mpf").stdout
    assert [row.verdict for row in modelprint.scan(tmp_path / "part.mpf", [parrot, other])] == [
        "parrot",
        "other",
    ]
