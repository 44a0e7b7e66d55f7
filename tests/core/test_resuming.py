"""Checks that are cut short: by a server, a kill or a full disk."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import threading

import pytest
import simulated
from stand_in import StandIn

import modelprint
from modelprint import RequestFormat

ONE_BY_ONE = RequestFormat(concurrency=1)


@pytest.fixture
def made(smol):
    return modelprint.load(smol)


@pytest.fixture
def twins(tmp_path):
    modelprint.save(simulated.fingerprint(), tmp_path / "twins.mpf")
    return tmp_path / "twins.mpf"


class Metered:
    """Answers so many posts, and then asks for money."""

    def __init__(self, server, credit):
        self.server, self.credit, self.answered = server, credit, 0

    def __call__(self, request):
        if request.body and self.answered >= self.credit:
            return 402, "", {}
        self.answered += bool(request.body)
        return self.server(request)


def cut_short(path, url, request=ONE_BY_ONE):
    with pytest.raises(modelprint.ModelprintError, match="credit"):
        modelprint.verify(path, url, request=request, seed=0)


def scorer(splits):
    def reply(request):
        rng = simulated.embedding(splits, 0, request.body)
        return 200, json.dumps([rng.gauss(0, 1) for _ in range(8)]), {}

    return reply


def test_kept_answers_are_used_once_a_few_have_come_again(made, smol, loopback, notes, tmp_path):
    url = loopback(server := Metered(StandIn(made, related=False), 22))
    cut_short(smol, url)
    server.credit = 1000
    result = modelprint.verify(smol, url, reporter=notes, record=tmp_path / "record", seed=0)
    assert (result.verdict, result.window.start, result.queries) == ("not-detected", 0, server.answered)
    assert "Resuming, with 19 answers" in notes.text
    assert (
        server.answered == modelprint.verify(made, url).queries + 3 + 4
    )  # a second preflight, and the proof
    assert modelprint.report(tmp_path / "record") == result
    assert not list(smol.parent.glob("*.partial"))


@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize("related", [True, False])
def test_another_model_at_the_same_url_gets_its_own_verdict(made, smol, loopback, notes, logprobs, related):
    server = Metered(StandIn(made, not related, logprobs=logprobs), 24 if logprobs else 55)
    cut_short(smol, url := loopback(server))
    server.server, server.credit = StandIn(made, related, logprobs=logprobs), 10_000
    result = modelprint.verify(smol, url, reporter=notes, seed=0)
    assert result.verdict == ("derived" if related else "not-detected")
    assert "Starting again" in notes.text


@pytest.mark.parametrize("change", ["query", "header", "key", "body"])
def test_answers_are_kept_for_one_destination(made, smol, loopback, notes, monkeypatch, change):
    url = loopback(server := Metered(StandIn(made), 22))
    cut_short(smol, url)
    server.credit = 1000
    monkeypatch.setenv("MODELPRINT_API_KEY", "another-key") if change == "key" else None
    request = {"header": RequestFormat(headers={"X-Site": "b"}), "body": RequestFormat(body={"lora": 1})}
    url += "?deployment=b" * (change == "query")
    modelprint.verify(smol, url, request=request.get(change, ONE_BY_ONE), reporter=notes, seed=0)
    assert "Resuming" not in notes.text


@pytest.mark.parametrize(
    ("splits", "verdict"), [(simulated.EXACT, "intact"), (simulated.SWAPPED, "tampered")]
)
def test_an_application_with_scores_resumes_only_as_itself(twins, loopback, notes, splits, verdict):
    cut_short(twins, url := loopback(server := Metered(scorer(simulated.EXACT), 10)), RequestFormat())
    server.server, server.credit = scorer(splits), 1000
    assert modelprint.verify(twins, url, reporter=notes, seed=0).verdict == verdict
    assert ("Resuming" in notes.text) == (verdict == "intact")


def test_labels_prove_nothing_so_their_check_starts_again(twins, loopback, notes):
    answer = simulated.application(simulated.EXACT, 0)
    url = loopback(server := Metered(lambda request: (200, answer(request.body), {}), 10))
    cut_short(twins, url, RequestFormat())
    server.credit = 1000
    modelprint.verify(twins, url, reporter=notes, seed=0)
    assert "Starting again" in notes.text


@pytest.mark.parametrize("kind", ["lineage", "integrity", "sharpen"])
@pytest.mark.parametrize("seed", range(2))
def test_after_sigkill_the_ledger_holds_all_that_the_server_saw(cli, made, smol, twins, loopback, kind, seed):
    path, seen, killed = smol if kind == "lineage" else twins, [], threading.Event()
    server = StandIn(made, related=False) if kind == "lineage" else scorer(simulated.SWAPPED)
    fatal = random.Random(seed).randint(5, 12) * (1 + seed * (kind == "lineage") * 2)

    def killing(request):
        seen.extend(filter(None, [request.body]))
        if len(seen) >= fatal and not killed.is_set():
            killed.set()
            process.send_signal(signal.SIGKILL)
        return server(request)

    command = ["sharpen", path, "-o", path.with_name("out")] if kind == "sharpen" else ["verify", path]
    process = subprocess.Popen([sys.executable, "-m", "modelprint", *command, loopback(killing)])
    assert process.wait() == -signal.SIGKILL
    if kind == "lineage":
        sent = {
            n for n, probe in enumerate(made.probes) if any(probe.prompt.encode() in body for body in seen)
        }
    else:
        names = [simulated.name_of(pair.files[0])[:2] for pair in modelprint.load(twins).pairs]
        sent = {names.index(simulated.name_of(body)[:2]) for body in seen}
    (noted,) = json.loads(cli("show", path, "--json").stdout)["disclosed"].values()
    assert sent
    assert sent <= set(noted)


@pytest.fixture
def full_disk(monkeypatch):
    """No file can be finished. Returns a function that makes room."""

    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)
    return monkeypatch.undo


def test_a_verdict_outlasts_a_record_that_cannot_be_written(cli, made, smol, loopback, full_disk, tmp_path):
    arguments = ["verify", smol, loopback(server := StandIn(made)), "--record", tmp_path / "record"]
    result = cli(*arguments)
    assert (result.exit_code, result.stdout.split(":")[0]) == (2, "derived")
    assert f"{tmp_path / 'record'} (No space left" in result.stderr
    full_disk()
    asked = len(server.bodies)
    assert cli(*arguments).exit_code == 0
    assert len(server.bodies) == asked + 3 + 4


def test_a_sweep_outlasts_an_output_that_cannot_be_written(cli, made, smol, loopback, full_disk, tmp_path):
    arguments = ["scan", smol, loopback(server := StandIn(made)), "-o", tmp_path / "out.csv"]
    result = cli(*arguments)
    assert (result.exit_code, "derived" in result.stdout) == (2, True)
    assert f"{tmp_path / 'out.csv'} (No space left" in result.stderr
    full_disk()
    asked = len(server.bodies)
    assert (cli(*arguments).exit_code, len(server.bodies)) == (0, asked)
    assert "derived" in (tmp_path / "out.csv").read_text()
