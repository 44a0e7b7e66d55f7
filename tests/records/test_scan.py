import csv
import gc
import io
import json

import pytest
import transformers
from stand_in import StandIn

import modelprint
from modelprint.core import runner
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


def test_alpha_is_shared_among_all_checks(smol, tiny_file, loopback, monkeypatch):
    made, alphas, run = modelprint.load(smol), [], runner.run
    monkeypatch.setattr(
        runner, "run", lambda *arguments: alphas.append(arguments[3].alpha) or run(*arguments)
    )
    urls = [loopback(StandIn(made, related)) for related in (True, False)]
    rows = modelprint.scan([smol, made], [*urls, urls[0]])
    assert [row.verdict for row in rows] == ["derived"] * 2 + ["not-detected"] * 2
    assert alphas == [0.01 / 4] * 4


def test_a_killed_sweep_resumes(smol, loopback, notes, monkeypatch):
    made, run = modelprint.load(smol), runner.run
    servers = [StandIn(made), StandIn(made)]
    urls = list(map(loopback, servers))

    def killed(fingerprint, path, target, *rest):
        if target == urls[1]:
            raise KeyboardInterrupt
        return run(fingerprint, path, target, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "run", killed)
        modelprint.scan(smol, urls)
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
