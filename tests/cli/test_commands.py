import json
import subprocess
import sys

import pytest
import tiny
import torch

import modelprint
from modelprint.methods.probes import build


def test_exit_codes_follow_the_verdict(cli, folders, tiny_file, tmp_path):
    broken = tiny.pair(0)
    with torch.no_grad():
        broken[0].lm_head.weight.fill_(torch.nan)
    targets = [folders["base"], folders["independent"], tiny.saved(broken, tmp_path)]
    results = [cli("verify", tiny_file, target, "--access", "full") for target in targets]
    assert [result.exit_code for result in results] == [0, 1, 3]
    assert [result.stdout.split(":")[0] for result in results] == ["derived", "not-detected", "inconclusive"]
    assert "--parent" in results[0].stdout
    assert "does not prove independence" in results[1].stdout
    expecting = [
        cli("verify", tiny_file, one, "--access", "full", "--expect", "not-detected") for one in targets
    ]
    assert [result.exit_code for result in expecting] == [1, 0, 3]
    assert cli("verify", tiny_file, targets[2]).exit_code == 0  # its neurons are still the base's


def test_json_is_one_object_on_stdout(cli, folders, tiny_file):
    result = json.loads(
        cli("verify", tiny_file, folders["base"], "--json", "--access=samples", "--samples=50").stdout
    )
    assert (result["verdict"], result["method"], result["queries"]) == ("derived", "default", 24 * 50)
    assert result["p_value"] < 0.01


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_show_keeps_secrets_unless_asked(cli, tiny_file, tiny_print, flags):
    secret = tiny_print.probes[0].prompt
    hidden = cli("show", tiny_file, *flags).stdout
    assert tiny_print.base.model.digest in hidden
    assert secret not in hidden
    assert "seed" not in hidden
    assert secret in cli("show", tiny_file, "--reveal", *flags).stdout
    assert secret not in repr(tiny_print)


def test_the_output_path_is_checked_before_any_work(refused, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "resolve", lambda *_: pytest.fail("work started"))
    existing = tmp_path / "a.mpf"
    existing.write_text("precious")
    assert "--overwrite" in refused("fingerprint", "any/model", "-o", existing)
    assert "cannot write" in refused("fingerprint", "any/model", "-o", tmp_path / "no" / "a.mpf")
    assert "cannot write" in refused("fingerprint", "any/model", "-o", existing / "a.mpf")
    assert "is a folder" in refused("fingerprint", "any/model", "-o", tmp_path)
    assert existing.read_text() == "precious"


@pytest.mark.parametrize(
    "flag", ["--alpha=2", "--probes=0", "--steps=-1", "--seed=-1", "--device=abacus", "--dtype=int3"]
)
def test_a_bad_setting_is_named(refused, folders, tmp_path, flag):
    assert flag[2:].split("=")[0] in refused("fingerprint", folders["base"], "-o", tmp_path / "a.mpf", flag)


@pytest.mark.parametrize("error", [ZeroDivisionError("oops"), SystemExit(1), EOFError(), MemoryError()])
def test_a_crash_is_not_a_verdict(cli, tiny_file, monkeypatch, error):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr("modelprint.verify", crash)
    assert cli("verify", tiny_file, "any/model").exit_code == 2


def test_names_cannot_drive_the_terminal(cli, tiny_print, tmp_path):
    decoy = tiny_print.decoys[0].model_copy(update={"name": "[red]a\x1b[2J\nderived"})
    modelprint.save(tiny_print.model_copy(update={"decoys": [decoy]}), tmp_path / "a.mpf")
    assert r"[red]a\x1b[2J\nderived" in cli("show", tmp_path / "a.mpf").stdout


def test_show_and_help_need_no_pytorch(tiny_file):
    script = "import sys; sys.modules['torch'] = None; import modelprint.__main__"
    for arguments in (["--help"], ["show", tiny_file]):
        assert subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True).returncode == 0
