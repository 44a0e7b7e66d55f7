"""Gateways and hosted APIs, checked as a user would."""

import json
from pathlib import Path

import gateways
import pytest

import modelprint
from benchmarks.servers import llama_server
from modelprint import RequestFormat

CHAT = Path(__file__).parents[1] / "fixtures" / "lineage-chat-v1.mpf"
ALPHA = 0.1  # that fingerprint is small, and clears nobody at its own error rate
VERDICTS = {True: "derived", False: "not-detected"}
OPENROUTER = {"dialect": "openrouter", "model": gateways.OpenRouter.name}

either = pytest.mark.parametrize("related", VERDICTS, ids=VERDICTS.values())


@pytest.fixture
def raw(smol):
    return modelprint.load(smol)


@pytest.fixture
def chat():
    return modelprint.load(CHAT)


@pytest.fixture
def check(loopback, notes, tmp_path):
    """Verify a mock, and see that its record replays to the same result."""

    def run(fingerprint, server, path="/v1", access=None, **request):
        alpha, record = ALPHA if fingerprint.prompt_mode == "chat" else None, tmp_path / "record"
        result = modelprint.verify(
            fingerprint, loopback(server) + path, alpha=alpha, access=access,
            request=RequestFormat(**request), reporter=notes, record=record,
        )  # fmt: skip
        assert modelprint.report(record) == result
        return result

    return run


def probes_sent(server):
    sent = [body for body in server.bodies if server.is_probe(body)]
    assert sent
    return sent


@pytest.mark.parametrize("aliases", ["mine", "mine,smol,gpt-4o"])
def test_aliases_of_llama_server_are_one_model(gguf_files, smol, aliases):
    with llama_server(gguf_files["Q8_0"], "--alias", aliases) as url:
        result = modelprint.verify(smol, url)
    assert result.verdict == "derived"
    assert any(alias in result.target for alias in aliases.split(","))


@either
@pytest.mark.parametrize("kind", [gateways.StreamsByDefault, gateways.AlwaysStreams])
@pytest.mark.parametrize("path", ["/v1", "/v1/chat/completions"])
def test_a_gateway_that_streams_shows_its_lists(check, raw, kind, path, related):
    result = check(raw, kind(raw, related), path)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], "top-k")


@either
@pytest.mark.parametrize("path", ["/v1", "/v1/chat/completions"])
def test_streamed_samples_are_kept_apart(check, raw, path, related):
    result = check(raw, gateways.AlwaysStreams(raw, related), path, access="samples")
    assert result.verdict == VERDICTS[related]


@either
def test_openrouter_with_no_provider_of_log_probabilities(check, raw, related):
    server = gateways.OpenRouter(raw, [related], logprobs=False)
    result = check(raw, server, "/api/v1", **OPENROUTER)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], "samples")
    # Without this, a provider may drop the sampler's settings.
    assert all(body["provider"]["require_parameters"] for body in probes_sent(server))


@either
def test_openrouter_is_held_to_one_provider_which_is_named(check, raw, notes, related):
    server = gateways.OpenRouter(raw, [related, not related])
    result = check(raw, server, "/api/v1", **OPENROUTER)
    (provider,) = {provider for provider, body in server.served if server.is_probe(body)}
    assert result.verdict == VERDICTS[related == (provider == server.NAMES[0])]
    assert provider.lower() in (notes.text + result.model_dump_json()).lower()


@either
@pytest.mark.parametrize("field", ["only", "order"])
def test_the_user_chooses_openrouters_provider(check, raw, field, related):
    server = gateways.OpenRouter(raw, [not related, related])
    result = check(raw, server, "/api/v1", body={"provider": {field: ["together"]}}, **OPENROUTER)
    assert result.verdict == VERDICTS[related]
    assert {provider for provider, _ in server.served} == {"Together"}


@either
@pytest.mark.parametrize("phase", range(7))
def test_an_occasional_reply_without_log_probabilities_is_no_filter(check, raw, notes, phase, related):
    server = gateways.OpenRouter(raw, [related], drops=lambda number: number % 7 == phase)
    result = check(raw, server, "/api/v1", concurrency=1, **OPENROUTER)
    assert result.verdict == VERDICTS[related]
    assert "blocks unlikely text" not in notes.text + result.model_dump_json()


@either
@pytest.mark.parametrize("path", ["/api/chat/completions", "/api"])
def test_open_webui_is_not_taken_for_ollama(check, raw, path, related):
    server = gateways.OpenWebUI(raw, related)
    result = check(raw, server, path)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], "top-k")
    assert all(route.endswith("/chat/completions") for route, body in server.posts if server.is_probe(body))


@either
@pytest.mark.parametrize(("logprobs", "access"), [(True, "top-k"), (False, "samples")])
def test_the_responses_api(check, chat, logprobs, access, related):
    server = gateways.Responses(chat, related, logprobs)
    result = check(chat, server, "/v1/responses", model=gateways.MODEL)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], access)
    assert all(body["max_output_tokens"] == server.LEAST for body in probes_sent(server))
    # By default it keeps each request, and probes are secret.
    assert all(body.get("store") is False for body in probes_sent(server))


@either
@pytest.mark.parametrize("swallows", [False, True])
@pytest.mark.parametrize(
    "kind", [gateways.ThinkingVllm, gateways.ThinkingLlamaCpp, gateways.ThinkingOllama, gateways.DeepSeek]
)
def test_a_thinking_model_is_told_not_to(check, chat, kind, swallows, related):
    server = kind(chat, related, swallows)
    result = check(chat, server)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], "top-k")
    assert not any(map(server.thinks, probes_sent(server)))


@either
def test_an_extra_field_in_python(check, raw, related):
    server = gateways.NeedsAField(raw, related)
    assert check(raw, server, body={server.FIELD: server.VALUE}).verdict == VERDICTS[related]
    assert all(body[server.FIELD] == server.VALUE for body in server.bodies)


@either
def test_an_extra_field_on_the_command_line(cli, loopback, smol, raw, related):
    server = gateways.NeedsAField(raw, related)
    result = cli(
        "verify", smol, loopback(server), "--json", "--body", json.dumps({server.FIELD: server.VALUE})
    )
    assert result.exit_code == (0 if related else 1), result.output
    assert json.loads(result.stdout)["verdict"] == VERDICTS[related]


def test_without_the_field_the_servers_complaint_is_shown(refused, loopback, smol, raw):
    server = gateways.NeedsAField(raw)
    assert f"{server.FIELD} must be set" in refused("verify", smol, loopback(server))
    assert not any(map(server.is_probe, server.bodies))


@pytest.mark.parametrize("body", ["routing=1", "[1]"])
def test_a_body_that_is_no_object_is_refused(refused, loopback, smol, raw, body):
    server = gateways.NeedsAField(raw)
    line = refused("verify", smol, loopback(server), "--body", body)
    assert "--body" in line
    assert "JSON" in line
    assert not server.posts


@either
@pytest.mark.parametrize(
    ("path", "trims_text"), [("/v1", False), ("/v1", True), ("/v1/chat/completions", False)]
)
def test_tokens_that_lose_their_spaces(check, raw, path, trims_text, related):
    result = check(raw, gateways.SpacelessVllm(raw, related, trims_text), path)
    assert (result.verdict, result.access.kind) == (VERDICTS[related], "top-k")
