import base64
import json
import socket

import numpy as np
import pytest
import simulated
from hypothesis import given
from hypothesis import strategies as st

import modelprint
from modelprint.errors import RequestFailedError
from modelprint.methods.twins.uploads import loose_files
from modelprint.targets.answers import read

MADE = simulated.fingerprint()
ANSWER = simulated.application(simulated.EXACT, 0)
KEY = "secret-key-123"


@pytest.fixture
def file(tmp_path):
    modelprint.save(MADE, tmp_path / "twins.mpf")
    return tmp_path / "twins.mpf"


@pytest.fixture
def serve(loopback):
    """`reply(headers, body)` gives (status, text, extra headers)."""
    return lambda reply: loopback(lambda request: reply(request.headers, request.body)) + "/"


@pytest.mark.parametrize(
    ("flags", "unpack"),
    [
        ([], lambda body: body),
        (["--send=base64", "--field=image"], lambda body: base64.b64decode(json.loads(body)["image"])),
        (["--send=multipart"], lambda body: body.split(b"\r\n\r\n", 1)[1].rsplit(b"\r\n--", 1)[0]),
    ],
)
def test_each_way_of_sending(cli, file, serve, flags, unpack, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)

    def reply(headers, body):
        allowed = (headers["Authorization"], headers["X-Executor"]) == (f"Bearer {KEY}", "audit")
        return 200 if allowed else 401, json.dumps({"data": [{"top": ANSWER(unpack(body))}]}), {}

    result = cli(
        "verify", file, serve(reply), "--select=data[0].top", "--header=X-Executor: audit", "--json", *flags
    )
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "intact")


def test_busy_replies_are_retried(serve):
    calls = []

    def reply(_, body):
        calls.append(body)
        return (200, ANSWER(body), {}) if len(calls) % 2 == 0 else (429, "slow down", {"Retry-After": "0"})

    result = modelprint.verify(MADE, serve(reply))
    assert (result.verdict, result.failures) == ("intact", 0)


@pytest.mark.parametrize("text", [f"<!DOCTYPE html><p>login {KEY}", "[" * 99999, "cat 93.1"], ids=len)
def test_an_unreadable_reply_is_shown_in_an_error(refused, file, serve, text, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    line = refused("verify", file, serve(lambda *_: (200, text, {})))
    assert text[:8] in line
    assert "--select" in line
    assert KEY not in line


def test_extra_fields_go_beside_the_file(cli, refused, file, serve):
    def reply(_, body):
        fields = json.loads(body)
        return 200 if fields["top"] == 1 else 400, ANSWER(base64.b64decode(fields["inputs"])), {}

    assert cli("verify", file, serve(reply), "--send=base64", '--body={"top": 1}').exit_code == 0
    assert "--send" in refused("verify", file, serve(reply), '--body={"top": 1}')


@pytest.mark.parametrize("text", [json.dumps({"error": f"bad key {KEY}"}), "null"])
def test_useless_replies_are_inconclusive_and_leak_no_key(cli, file, serve, text, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    result = cli("verify", file, serve(lambda *_: (200, text, {})) + f"?key={KEY}")
    assert result.exit_code == 3
    assert KEY not in result.output


def test_other_services_keys_and_redirects_go_nowhere(refused, file, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    seen = []
    elsewhere = serve(lambda *_: pytest.fail("the redirect was followed"))
    url = serve(lambda headers, _: seen.append(str(headers)) or (307, "", {"Location": elsewhere}))
    assert "HTTP 307" in refused("verify", file, url)
    assert KEY not in seen[0]


def test_a_wrong_key_or_a_dead_port_is_an_error(refused, file, serve):
    assert "check the key" in refused("verify", file, serve(lambda *_: (401, "", {})))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot connect" in refused("verify", file, f"http://127.0.0.1:{unused.getsockname()[1]}/")


def test_a_python_function_by_name(cli, refused, file, tmp_path, monkeypatch):
    (tmp_path / "own_app.py").write_text(
        "import simulated\nclassify = simulated.application(simulated.SWAPPED, 0)\n"
    )
    monkeypatch.chdir(tmp_path)
    assert cli("verify", file, "py:own_app:classify", "--seed=0").exit_code == 1
    assert "could not be imported" in refused("verify", file, "py:own_app:missing")


@pytest.mark.parametrize(
    "layout",
    ["file,answer\n{rows}", "\ufeffAudit\n\nFile;Answer;Notes\r\n{rows};;\r\n", '"file"\t"answer"\n{rows}'],
)
def test_an_answer_sheet_as_spreadsheets_save_it(cli, file, tmp_path, layout):
    assert cli("export", file, "-o", tmp_path / "out").exit_code == 0
    delimiter = next(mark for mark in ";\t," if mark in layout)
    pictures = list((tmp_path / "out").glob("*.png"))
    assert len(pictures) == len(loose_files(MADE))
    rows = "".join(f'{path.name}{delimiter} "{ANSWER(path.read_bytes())}, é"\n' for path in pictures)
    sheet = tmp_path / "out" / "answers.csv"
    sheet.write_bytes(layout.format(rows=rows).encode())
    assert cli("verify", file, sheet).exit_code == 0


def test_bad_sheets_are_refused(cli, refused, file, tmp_path):
    sheet = modelprint.export(file, tmp_path / "out")
    assert "no answers" in refused("verify", file, sheet)
    assert "already exists" in refused("export", file, "-o", sheet.parent)
    for content, message in [
        (b"file,answer\nother.png,cat", "not from this"),
        (b"file,answer\n\xe9", "UTF-8"),
        (b"a,b", "columns"),
    ]:
        sheet.write_bytes(content)
        assert message in refused("verify", file, sheet)


@pytest.mark.parametrize(
    ("reply", "text", "values"),
    [
        ([[{"label": "a", "score": 0.2}, {"label": "b", "score": 0.7}]], "b", {"a": 0.2, "b": 0.7}),
        ({"text": " hello "}, "hello", {}),
        ({"a": 0.9, "b": 0.1}, "a", {"a": 0.9, "b": 0.1}),
        (np.array([[1.5, -2.0]]), None, {"0": 1.5, "1": -2.0}),
        (np.int64(0), "0", {}),
    ],
)
def test_usual_replies(reply, text, values):
    assert (read(reply).text, read(reply).values) == (text, values)


keys = st.sampled_from(["label", "score", "text", "error", "embedding", "x"])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)


@given(
    st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
    )
)
def test_any_json_is_an_answer_or_a_failure(reply):
    try:
        answer = read(reply)
    except RequestFailedError:
        return
    assert answer.text or answer.values
