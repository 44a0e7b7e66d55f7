"""What works without the extras, and what says how to get them."""

import json
import os
import subprocess
import sys

import toy
from made_up import Embedder, Talker
from stand_in import StandIn

import modelprint

SCRIPT = """
import json, sys
extras = "torch transformers accelerate peft psutil tokenizers safetensors cryptography rfc3161_client"
for name in extras.split():
    sys.modules[name] = None
from typer.testing import CliRunner
from modelprint.cli.main import app
results = (CliRunner().invoke(app, command) for command in json.loads(sys.argv[1]))
print(json.dumps([[one.exit_code, one.output] for one in results]))
"""


def without_extras(folder, *commands):
    listed = json.dumps([list(map(str, command)) for command in commands])
    settings = os.environ | {"XDG_CACHE_HOME": str(folder)}
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT, listed], cwd=folder, env=settings, capture_output=True, check=True
    )
    return json.loads(ran.stdout)


def test_urls_records_and_weights_need_no_extra(smol, loopback, folders, tmp_path):
    relative, talker, embedder = (
        loopback(one) for one in (StandIn(modelprint.load(smol)), Talker(), Embedder())
    )
    modelprint.save(toy.twins(), tmp_path / "twins.mpf")
    scores, labels = (toy.classifier(toy.Encoder(), form) for form in ("scores", "label"))
    results = without_extras(
        tmp_path,
        ["verify", smol, relative, "--record", "check.mpr"],
        ["report", "check.mpr", "-o", "check.html"],
        ["scan", smol, relative],
        ["show", smol],
        ["pin", f"{talker}/v1", "-o", "pin.mpf", "--seed", "0"],
        ["watch", "pin.mpf", f"{talker}/v1", "--history", "checks.db"],
        ["report", "checks.db", "-o", "timeline.html"],
        ["pin", f"{embedder}/v1/embeddings", "-o", "vectors.mpf"],
        ["verify", "vectors.mpf", f"{embedder}/v1/embeddings"],
        ["compare", folders["base"], folders["base"]],
        ["identify", folders["base"], "--library", folders["base"], "--no-known"],
        [
            "verify",
            "twins.mpf",
            loopback(lambda request: (200, json.dumps(scores(request.body)), {})),
            "--seed",
            "0",
        ],
        ["export", "twins.mpf", "-o", "sheet"],
        ["verify", "twins.mpf", loopback(lambda request: (200, labels(request.body), {})), "--seed", "0"],
    )
    assert [one for one in results[:-1] if one[0]] == []
    assert "pip install '.[local]'" in results[-1][1]  # a finer test from labels needs the encoder


def test_the_rest_name_the_install_command(smol, folders, tmp_path):
    *local, signing = without_extras(
        tmp_path,
        ["demo"],
        ["fingerprint", folders["base"], "-o", "new.mpf"],
        ["twins", folders["base"], "--samples", tmp_path, "-o", "new.mpf"],
        ["pin", folders["base"], "-o", "new.mpf"],
        ["verify", smol, folders["base"]],
        ["scan", smol, folders["base"]],
        ["sign", smol, "--key", "key"],
    )
    assert [one for one in local if one[0] != 2 or "pip install '.[local]'" not in one[1]] == []
    assert (signing[0], "pip install '.[sign]'" in signing[1]) == (2, True)


def test_only_the_command_changes_how_threads_wait(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    look = "print(os.environ.get('OMP_WAIT_POLICY'))"
    script = f"import atexit, os, modelprint.cli.main as m; {look}; atexit.register(lambda: {look}); m.main()"
    lines = subprocess.run(
        [sys.executable, "-c", script, "--version"], capture_output=True, text=True
    ).stdout.split()
    assert (lines[0], lines[-1]) == ("None", "passive")
