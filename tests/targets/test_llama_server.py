"""Against a real llama-server, which adds a system prompt of its own."""

from pathlib import Path

import pytest

import modelprint
from benchmarks.servers import llama_server

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEY = "test-key-123"


@pytest.fixture(scope="module")
def server(gguf_files):
    with llama_server(gguf_files["Q8_0"], "--api-key", KEY) as url:
        yield url


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    return server


@pytest.mark.parametrize(
    ("api", "access", "route"),
    [(None, None, "raw"), ("chat", None, "prefill"), ("chat", "samples", "prefill")],
)
def test_a_quantised_fine_tune_is_derived(url, smol, tmp_path, api, access, route):
    request = modelprint.RequestFormat(api=api)
    result = modelprint.verify(smol, url, access=access, seed=0, request=request, record=tmp_path / "record")
    assert (result.verdict, result.route) == ("derived", route)
    assert result.queries <= (1000 if access else 50)
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_it_is_independent_of_its_larger_sibling(url, api):
    made = modelprint.load(FIXTURES / "lineage-360m-v1.mpf")
    result = modelprint.verify(made, url, request=modelprint.RequestFormat(api=api, model="other"))
    assert result.verdict == "not-detected"
    assert result.target.endswith("(Q8_0.gguf)")  # the server answers to any name


@pytest.mark.parametrize("access", [None, "samples"])
def test_chat_probes_find_it_without_a_prefill(url, access):
    made = modelprint.load(FIXTURES / "lineage-chat-v1.mpf")
    result = modelprint.verify(made, url, access=access, seed=0)
    assert (result.verdict, result.route) == ("derived", "message")


def test_a_server_that_only_chats_is_pointed_to_chat_probes(url, smol):
    result = modelprint.verify(smol, url, request=modelprint.RequestFormat(api="chat", prefill=False))
    assert (result.verdict, result.route) == ("inconclusive", "chat")
    assert "--chat" in result.reason


def test_a_wrong_key_is_named(server, smol, refused, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", "not-the-key")
    assert "check the key" in refused("verify", smol, server)
