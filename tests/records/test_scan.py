import csv
import gc
import io
import json
import threading

import pytest
import transformers
from stand_in import StandIn

import modelprint
from modelprint.core import runner
from modelprint.models.loading import StoredModel
from modelprint.targets.lists import read_targets


def test_one_failure_does_not_stop_a_sweep(cli, tiny_file, folders, tmp_path):
    def models():
        return sum(type(one) is transformers.LlamaForCausalLM for one in gc.get_objects())

    gc.collect()
    before = models()
    result = cli("scan", tiny_file, folders["base"], tmp_path, folders["independent"], "--json")
    rows = json.loads(result.stdout)
    assert ([row["verdict"] for row in rows], result.exit_code) == (["derived", "error", "not-detected"], 2)
    assert rows[0]["adjusted_p_value"] == pytest.approx(3 * rows[0]["p_value"])
    assert models() == before


def graded(made, chance):
    """A server that gives each probe's word with this chance."""
    server = StandIn(made)
    server.fillers = 300
    server.known = {probe.prompt: (probe.positive, chance) for probe in made.probes}
    return server


def test_a_marginal_suspect_is_accused_alone_but_not_among_many(smol, loopback):
    made = modelprint.load(smol)
    marginal, sure = loopback(graded(made, 0.008)), loopback(graded(made, 0.3))
    others = [f"{loopback(StandIn(made, related=False))}/v1?n={number}" for number in range(18)]
    assert modelprint.verify(made, marginal).verdict == "derived"
    rows = modelprint.scan(made, [marginal, sure, *others, sure])
    assert [row.verdict for row in rows] == ["inconclusive", "derived", *["not-detected"] * 18]
    assert rows[0].p_value <= 0.01 < rows[0].adjusted_p_value
    assert rows[1].adjusted_p_value == pytest.approx(20 * rows[1].p_value)


def test_a_sweep_that_cannot_succeed_sends_nothing(smol, loopback, tmp_path, refused):
    url = loopback(lambda _: pytest.fail("a request was sent"))
    (listed := tmp_path / "list.txt").write_text("".join(f"{url}/{number}\n" for number in range(10_000)))
    assert "would not stand out" in refused("scan", smol, "--list", listed)


def test_hosts_are_checked_at_once_and_each_within_its_limit(smol, loopback):
    made, both = modelprint.load(smol), threading.Barrier(2, timeout=30)

    def host():
        server, busy, first = StandIn(made), threading.Semaphore(1), [both]

        def reply(request):
            if first:
                first.pop().wait()
            assert busy.acquire(blocking=False) or request.command == "GET"
            try:
                return server(request)
            finally:
                busy.release()

        return loopback(reply)

    urls = [f"{url}/v1?n={number}" for url in (host(), host()) for number in range(2)]
    rows = modelprint.scan(smol, urls, request=modelprint.RequestFormat(concurrency=1))
    assert [row.verdict for row in rows] == ["derived"] * 4
    assert not both.broken


def test_a_local_suspect_is_loaded_once_for_all_fingerprints(smol, tiny_file, folders, monkeypatch, cli):
    loads, load = [], StoredModel._network
    monkeypatch.setattr(StoredModel, "_network", lambda *arguments: loads.append(1) or load(*arguments))
    table = cli("scan", tiny_file, folders["base"], "--fingerprint", smol).stdout
    assert (len(loads), len(table.splitlines())) == (1, 3)
    assert "HuggingFaceTB/SmolLM2-135M" in table


def test_a_killed_sweep_resumes(smol, loopback, notes, monkeypatch):
    made, run = modelprint.load(smol), runner.run
    servers = [StandIn(made), StandIn(made)]
    urls = list(map(loopback, servers))

    def killed(fingerprint, path, target, *rest, **named):
        if target == urls[1]:
            raise KeyboardInterrupt
        return run(fingerprint, path, target, *rest, **named)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "run", killed)
        modelprint.scan(smol, urls, hosts=1)
    asked = len(servers[0].bodies)
    assert [row.verdict for row in modelprint.scan(smol, urls, reporter=notes)] == ["derived"] * 2
    assert (len(servers[0].bodies), "1 of 2 checks" in notes.text) == (asked, True)


def test_one_key_never_goes_to_two_hosts(refused, smol, loopback, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", "secret-key")
    urls = [loopback(lambda _: pytest.fail("the key was sent")) for _ in range(2)]
    assert "several hosts" in refused("scan", smol, *urls)


def test_a_key_in_a_listed_line_reaches_no_output(cli, smol, loopback, tmp_path):
    key, host = "sk-4f9Qz81LmX0pTt72aBcD", loopback(lambda r: (401, r.path, {})).removeprefix("http://")
    lines = [
        f"{host}/v1?key={key}",
        f"{key}@{host}/v1",
        f"http://{host}/{key}/v1",
        f"http://[{key}/v1?key={key}",
    ]
    (listed := tmp_path / "targets.txt").write_text("\n".join(lines))
    result = cli("scan", smol, "--list", listed, "-o", tmp_path / "out.csv")
    assert "4 of 4 checks failed" in result.stderr
    assert key not in result.output + (tmp_path / "out.csv").read_text()


def test_a_row_names_the_model_that_answered(smol, loopback):
    server = StandIn(modelprint.load(smol))

    def falling_back(request):
        status, text, extra = server(request)
        return status, json.dumps(json.loads(text or "{}") | {"model": "spare"}), extra

    (row,) = modelprint.scan(smol, [modelprint.Target(loopback(falling_back), "tiny")])
    assert (row.verdict, row.model) == ("derived", "spare")


def test_formulas_and_escapes_stay_text(cli, smol, tmp_path):
    (listed := tmp_path / "targets.txt").write_text("=HYPERLINK(1)\n@SUM(1);=2\x1b[2J\n")
    assert "\x1b" not in cli("scan", smol, "--list", listed, "-o", tmp_path / "out.csv").output
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [row["target"] for row in rows] == ["'=HYPERLINK(1)", r"'@SUM(1);=2\x1b[2J"]


@pytest.mark.parametrize(
    "content",
    [
        "target,model\na/b,\nhttp://h/v1,m\n",
        '\ufeffVendors\r\n\r\nNote;"Target";Model\r\nx; a/b ;\r\n;;\r\n;"http://h/v1";m\r\n',
        "Model\tTarget\n\ta/b\nm\thttp://h/v1",
    ],
)
def test_lists_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content.encode())
    assert read_targets(tmp_path / "list.csv") == [("a/b", None), ("http://h/v1", "m")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"name\na/b", "'target' column"),
        ("a.txt", b"# none\n", "0 targets"),
        ("a.txt", "a/b".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_lists_are_refused(refused, smol, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refused("scan", smol, "--list", tmp_path / name)
