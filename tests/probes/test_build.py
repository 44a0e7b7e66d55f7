import copy
import signal
import subprocess
import sys
import time

import pytest
import tiny
import torch

import modelprint
from modelprint.methods.probes import build, catalogue
from modelprint.store.journal import Journal


@pytest.fixture
def local_catalogue(folders, monkeypatch, tmp_path):
    names = [str(tmp_path / "unreachable"), *folders.values()]
    monkeypatch.setattr(catalogue, "CATALOGUE", [catalogue.Entry(name, 1, 2000, 0.1) for name in names])


@torch.no_grad()
def permuted(model):
    """The same function with its hidden axes in another order."""
    network, order = copy.deepcopy(model[0]), torch.randperm(32, generator=torch.Generator().manual_seed(0))
    for name, weight in network.named_parameters():
        weight.copy_(weight[order] if "o_proj" in name or "down_proj" in name else weight[..., order])
    return network, model[1]


@pytest.mark.parametrize("access", ["full", "top-k", "samples"])
def test_derivatives_are_found_and_independent_models_are_not(tiny_print, access):
    def verdict(model):
        return modelprint.verify(tiny_print, model, access=access, seed=0).verdict

    assert verdict(tiny.nudged(tiny.pair(0), 0.03)) == "derived"
    assert verdict(permuted(tiny.pair(0))) == "derived"
    independent = [*map(tiny.pair, range(20, 30)), tiny.pair(30, "gpt2"), tiny.pair(31, tokens=257)]
    assert "derived" not in map(verdict, independent)


def test_relatives_among_the_controls_are_dropped_or_grouped(folders, quick, notes):
    extra = [tiny.nudged(tiny.pair(0), 0.1), permuted(tiny.pair(0)), tiny.nudged(tiny.pair(2), 0.1)]
    made = modelprint.fingerprint(
        folders["base"], **quick | {"controls": quick["controls"] + extra}, seed=1, reporter=notes
    )
    assert (len(made.controls), made.runs) == (6, 5)
    assert [dropped.reason.split()[1] for dropped in made.dropped] == ["weights", "weights"]
    assert "count as one control" in notes.text


def test_a_panel_that_cannot_reach_alpha_is_refused_before_the_search(folders, quick, monkeypatch):
    monkeypatch.setattr(build, "make_probes", lambda *_: pytest.fail("the search started"))
    one_run = [tiny.nudged(tiny.pair(2), 0.05, seed) for seed in range(5)]
    for change in ({"controls": quick["controls"][:2]}, {"controls": one_run}, {"alpha": 1e-6}):
        with pytest.raises(modelprint.ModelprintError, match="cannot reach an error rate"):
            modelprint.fingerprint(folders["base"], **quick | change)


def test_a_decoy_cannot_be_a_control_or_a_relative(folders, quick):
    for name, role in (("c1", "a control"), ("base", "the base")):
        with pytest.raises(modelprint.ModelprintError, match=f"cannot be a decoy.*{role}"):
            modelprint.fingerprint(folders["base"], **quick | {"decoys": [folders[name]]})


@pytest.mark.usefixtures("local_catalogue")
def test_the_default_panel_skips_the_unreachable_the_excluded_and_relatives(folders, notes):
    base, excluded = tiny.nudged(tiny.pair(0), 0.05), tiny.nudged(tiny.pair(1), 0.05)
    made = modelprint.fingerprint(base, exclude=[excluded], probes=16, steps=1, reporter=notes)
    used = [decoy.name for decoy in made.decoys] + [control.model.name for control in made.controls]
    assert sorted(used) == sorted(set(folders.values()) - {folders["base"], folders["decoy"]})
    assert len(made.decoys) == 2
    assert notes.text.startswith("Downloading about")
    assert all(sign in notes.text for sign in ("unreachable", "of the base", "of an excluded model"))


def test_the_catalogue_suits_the_bases_size():
    assert max(entry.millions for entry in catalogue.control_order(135)) < 600
    assert min(entry.millions for entry in catalogue.control_order(8000)[:7]) > 1000


def test_with_a_parent_only_the_bases_own_descendants_pass(folders, quick):
    parent = tiny.pair(0)
    base = tiny.nudged(parent, 0.25, seed=1)
    made = modelprint.fingerprint(base, parent=parent, seed=1, **quick)
    assert modelprint.verify(made, tiny.nudged(base, 0.02)).verdict == "derived"
    for other in (parent, tiny.nudged(parent, 0.25, seed=2), folders["independent"]):
        assert modelprint.verify(made, other).verdict != "derived"
    with pytest.raises(modelprint.ModelprintError, match="unrelated"):
        modelprint.fingerprint(base, parent=folders["independent"], **quick)


def test_the_seed_is_random_unless_given(folders, quick, tiny_print):
    assert modelprint.fingerprint(folders["base"], seed=1, **quick).probes == tiny_print.probes
    assert modelprint.fingerprint(folders["base"], **quick).probes != tiny_print.probes


def test_the_papers_method_end_to_end(folders, quick):
    settings = {"controls": quick["controls"], "probes": 24, "steps": 6, "candidates": 48, "suffix_length": 6}
    made = modelprint.fingerprint(
        folders["base"], method="paper", seed=0, options=quick["options"], **settings
    )
    assert not made.decoys
    assert all(
        probe.prompt.startswith("Randomly output a word from your vocabulary") for probe in made.probes
    )
    result = modelprint.verify(made, tiny.nudged(tiny.pair(0), 0.005))
    assert (result.verdict, result.method) == ("derived", "paper")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_keeps_its_finished_probes(folders, quick, tmp_path, cli, how):
    arguments = ["fingerprint", folders["base"], "-o", str(tmp_path / "a.mpf"), "--decoy", folders["decoy"]]
    arguments += ["--probes", "40", "--steps", "10", *(f"--control={name}" for name in quick["controls"])]
    # A shell starts background jobs with Ctrl-C ignored.
    start = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import modelprint.__main__"
    )
    process = subprocess.Popen([sys.executable, "-c", start, *arguments])
    while process.poll() is None and not any(
        b"probe " in path.read_bytes() for path in tmp_path.glob("*.partial")
    ):
        time.sleep(0.01)
    process.send_signal(how)
    assert process.wait() in (-signal.SIGKILL, 130)
    (partial,) = tmp_path.iterdir()
    kept = {key: value for key, value in Journal(partial).entries.items() if key.startswith("probe ")}

    result = cli(*arguments)
    assert f"Resuming, with {len(kept)} of 40" in result.stderr
    probes = modelprint.load(tmp_path / "a.mpf").probes
    assert all(value in [probe.model_dump() for probe in probes] for value in kept.values())
    assert not partial.exists()
