"""Histories of checks."""

import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from made_up import Talker
from stand_in import StandIn

import modelprint
from modelprint.cli import watch
from modelprint.core.periods import Series
from modelprint.store.history import Entry, History


@pytest.fixture
def pin(pinned, tmp_path):
    modelprint.save(pinned(), tmp_path / "pin.mpf")
    return tmp_path / "pin.mpf"


def test_a_history_says_when_a_change_began(pin, loopback, cli, tmp_path):
    url, history, codes = f"{loopback(talker := Talker())}/v1", tmp_path / "history", []
    for rounded in (0, 0, 0, 0, 0, 0.3):
        talker.become(rounded=rounded)
        codes.append((run := cli("watch", pin, url, "--history", history)).exit_code)
        assert "run out" not in run.output
    assert codes == [0, 0, 0, 0, 0, 1]
    alphas = [entry.result["alpha"] for entry in modelprint.timeline(history)]
    assert alphas == pytest.approx([0.01 / (number * (number + 1)) for number in range(1, 7)])
    report = cli("report", history, "-o", tmp_path / "page.html")
    assert report.exit_code == 1
    assert "became changed: 4-bit between" in report.stdout
    assert history.stat().st_mode & 0o777 == 0o600
    assert not any(prompt.text.encode() in history.read_bytes() for prompt in modelprint.load(pin).prompts)


def test_a_period_outlasts_a_doubt_and_one_other_name():
    found = ["same", "inconclusive", "same", "8-bit", "4-bit", "8-bit", "mixed", "mixed", "same"]
    entries = [
        Entry(
            digest="0",
            target="url",
            number=day,
            subject="model",
            started=datetime(2027, 1, day),
            result={"verdict": name if name in ("same", "inconclusive") else "changed", "change": name},
        )
        for day, name in enumerate(found, 1)
    ]
    periods = [
        (one.finding[1], one.after and one.after.day, one.entries[0].number)
        for one in Series(entries).periods
    ]
    assert periods == [(None, None, 1), ("8-bit", 3, 4), ("mixed", 6, 7), (None, 8, 9)]


def test_a_list_keeps_each_targets_failure_and_hides_its_key(pin, loopback, cli, tmp_path):
    good, bad = loopback(Talker()), loopback(lambda _: (401, "{}", {}))
    (tmp_path / "list.txt").write_text(f"{good}/v1\n{bad}/v1?key=hunter2hunter2\n")
    run = cli("watch", pin, "--list", tmp_path / "list.txt", "--history", tmp_path / "history", "--json")
    assert [json.loads(line)["verdict"] for line in run.stdout.splitlines()] == ["same", "error"]
    assert run.exit_code == 2
    assert b"hunter2" not in run.output.encode() + (tmp_path / "history").read_bytes()


def test_any_kind_of_fingerprint_can_be_watched(smol, loopback, tmp_path):
    (entry,) = modelprint.watch(smol, loopback(StandIn(modelprint.load(smol))), tmp_path / "history")
    assert (entry.verdict, entry.result["alpha"]) == ("derived", 0.01)


def test_every_goes_on_until_it_is_stopped(pin, loopback, cli, tmp_path, monkeypatch):
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(watch, "sleep", sleep)
    run = cli(
        "watch", pin, f"{loopback(Talker(weights=1))}/v1", "--history", tmp_path / "history", "--every=2h"
    )
    assert run.exit_code == 130
    assert [entry.verdict for entry in modelprint.timeline(tmp_path / "history")] == ["changed"] * 2
    assert all(7000 < wait <= 7200 for wait in waits)


def test_a_dry_run_sends_and_writes_nothing(pin, loopback, cli, tmp_path):
    run = cli(
        "watch",
        pin,
        loopback(talker := Talker()),
        "--history",
        tmp_path / "history",
        "--dry-run",
        "--every=1h",
    )
    assert ("tokens in" in run.stdout, "24 a day" in run.stdout) == (True, True)
    assert (talker.bodies, (tmp_path / "history").exists()) == ([], False)


def test_two_writers_never_share_a_number(tmp_path):
    def write(_):
        history = History(tmp_path / "history")
        history.finish(history.begin("digest", "target", "model").model_copy(update={"error": "none"}))

    list(ThreadPoolExecutor(4).map(write, range(24)))
    assert [(one.number, one.error) for one in History(tmp_path / "history").entries()] == [
        (number, "none") for number in range(1, 25)
    ]


def test_a_killed_check_keeps_its_share_of_alpha_without_pytorch(pin, loopback, tmp_path):
    running = []
    url = loopback(lambda request: running.pop().kill() if running else Talker()(request))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "modelprint",
        "watch",
        pin,
        f"{url}/v1",
        "--history",
        tmp_path / "history",
    ]
    running.append(process := subprocess.Popen(command, stderr=subprocess.DEVNULL))
    assert process.wait() < 0
    again = subprocess.run(command, capture_output=True, text=True)
    assert [entry.verdict for entry in modelprint.timeline(tmp_path / "history")] == ["unfinished", "same"]
    assert " torch" not in again.stderr


def test_other_files_are_left_alone(pin, refused, tmp_path):
    (tmp_path / "notes").write_text("precious " * 50)
    with sqlite3.connect(tmp_path / "other") as database:
        database.execute("CREATE TABLE mine (x)")
    before = {name: (tmp_path / name).read_bytes() for name in ("notes", "other", "pin.mpf")}
    for name, content in before.items():
        assert name in refused("watch", pin, "http://127.0.0.1:1/v1", "--history", tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    assert "--history" in refused("watch", pin, "http://127.0.0.1:1/v1")
    assert "interval" in refused("watch", pin, "http://127.0.0.1:1/v1", "--every=often")


def test_watch_takes_the_papers_threshold_as_verify_does(smol, loopback, tmp_path):
    url = loopback(StandIn(modelprint.load(smol)))
    (entry,) = modelprint.watch(smol, url, tmp_path / "history", z=2)
    assert "--z applies only to the paper's threshold" in entry.error
