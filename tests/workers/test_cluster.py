"""A real Ray cluster on loopback."""

import ipaddress
import os
import signal
from contextlib import suppress

import psutil
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import modelprint
from modelprint import workers
from modelprint.media import drawings
from modelprint.workers.cluster import allocation, connect


@pytest.fixture(scope="module")
def cluster():
    """Its own workers are let go, so that each test can start two."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two workers need two cores")
    ray = pytest.importorskip("ray")
    with connect("local", 2) as workers:
        for actor in workers.actors:
            ray.kill(actor)
        yield {"ray": "auto", "workers": 2}


def family(read):
    """Of this process and its descendants, less those that end meanwhile."""
    for process in (psutil.Process(), *psutil.Process().children(True)):
        with suppress(psutil.NoSuchProcess):
            yield read(process)


class Assassin(modelprint.Reporter):
    """Kills a worker as a stage begins, by which time it has its models open."""

    killed = 0

    def stage(self, label, total):
        if label == "Searching probes":
            workers = [p for p, words in family(lambda p: (p, p.cmdline())) if "_Worker" in " ".join(words)]
            workers[0].send_signal(signal.SIGKILL)
            self.killed += 1
        return super().stage(label, total)


def test_a_fingerprint_survives_a_killed_worker(cluster, folders, quick, tiny_print):
    assassin = Assassin()
    made = modelprint.fingerprint(folders["base"], seed=1, reporter=assassin, **quick, **cluster)
    assert assassin.killed == 1
    assert {probe.positive for probe in made.probes} == {probe.positive for probe in tiny_print.probes}
    assert [modelprint.verify(made, folders[name]).verdict for name in ("base", "independent")] == [
        "derived",
        "not-detected",
    ]


def test_a_sweep_gives_the_same_rows(cluster, folders, tiny_file):
    targets = [folders["base"], folders["independent"], "./missing.gguf"]
    rows = modelprint.scan(tiny_file, targets, alpha=0.05, **cluster)
    assert [row.verdict for row in rows] == ["derived", "not-detected", "error"]
    for row, own in zip(rows, modelprint.scan(tiny_file, targets, alpha=0.05), strict=True):
        assert (row.target, row.reason, row.queries) == (own.target, own.reason, own.queries)
        assert (row.p_value or 0) == pytest.approx(own.p_value or 0, rel=1e-3)


def test_twins_are_the_same(cluster, tmp_path):
    drawings.draw(tmp_path, 20, 16)
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.GELU(), torch.nn.Conv2d(8, 6, 4))
    settings = {
        "pairs": 6,
        "steps": 40,
        "epsilon": 0.3,
        "seed": 0,
        "options": modelprint.LoadOptions(dtype="float32"),
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        alone, spread = (
            modelprint.twins(modelprint.CustomEncoder(module, size=16), tmp_path, **settings, **how)
            for how in ({}, cluster)
        )
    finally:
        torch.set_num_threads(threads)
    assert (spread.pairs, spread.rates) == (alone.pairs, alone.rates)


def test_errors_keep_their_words_and_a_dying_worker_is_named(cluster):
    def refuse(*_):
        raise modelprint.ModelprintError("no such thing")

    with workers.start_workers("auto", 1) as cluster, cluster.executor() as started:
        with pytest.raises(modelprint.ModelprintError, match=r"^no such thing$"):
            list(started.map(refuse, [0]))
        with pytest.raises(modelprint.ModelprintError, match="keeps failing"):
            list(started.map(lambda *_: os._exit(1), [0]))


def test_a_local_cluster_listens_on_loopback_alone(cluster):
    sockets = [one for found in family(lambda p: p.net_connections("tcp")) for one in found]
    listening = [one.laddr.ip for one in sockets if one.status == "LISTEN"]
    assert listening
    addresses = map(ipaddress.ip_address, listening)
    assert all((getattr(one, "ipv4_mapped", None) or one).is_loopback for one in addresses)


def test_bad_settings_are_named(refused, smol, monkeypatch):
    assert "needs --ray" in refused("scan", smol, "a", "--workers=2")
    monkeypatch.setattr(workers, "find_spec", lambda _: None)
    assert "pip install '.[ray]'" in refused("scan", smol, "a", "--ray=local")


@given(st.lists(st.integers(1, 64), min_size=1, max_size=5), st.none() | st.integers(1, 40), st.booleans())
def test_every_worker_has_a_place(sizes, wanted, gpus):
    assume((wanted or 1) <= sum(sizes))
    nodes = [{"CPU": 8, "GPU": size} if gpus else {"CPU": size} for size in sizes]
    count, resource, each = allocation(nodes, wanted)
    assert resource == ("GPU" if gpus else "CPU")
    assert count == (wanted or count) >= 1
    assert sum(size // each for size in sizes) >= count
