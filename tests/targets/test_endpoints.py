import itertools
import json
import random
import re
import socket
import threading
import zipfile
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn

import modelprint
from modelprint import RequestFormat
from modelprint.errors import RequestFailedError
from modelprint.targets import client, sampling
from modelprint.targets.replies import read as read_reply

KEY = "sk-secret/key+123"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)


@pytest.fixture
def made(smol):
    return modelprint.load(smol)


def posted(request):
    return json.loads(request.body or "{}")


@pytest.mark.parametrize(
    ("kind", "api", "route", "access"),
    [
        ("generic", None, "raw", "the top 20"),
        ("openai", None, "raw", "the top 5"),
        ("vllm", None, "raw", "the top 20"),
        ("vllm", "chat", "prefill", "the top 20"),
        ("sglang", "chat", "prefill", "the top 20"),
        ("tgi", None, "prefill", "the top 5"),
        ("openrouter", "chat", "prefill", "the top 20"),
        ("ollama", None, "raw", "the top 20"),
        ("ollama", "chat", "prefill", "the top 20"),
        ("anthropic", None, "prefill", "20 samples"),
    ],
)
@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
def test_each_dialect(made, loopback, tmp_path, kind, api, route, access, related, verdict):
    hosted = kind if kind in ("openai", "openrouter", "anthropic") else None  # known by their hosts
    url, request = loopback(StandIn(made, related, kind)) + "/v1", RequestFormat(api=api, dialect=hosted)
    result = modelprint.verify(made, url, request=request, record=tmp_path / "record")
    assert (result.verdict, result.route) == (verdict, route)
    assert access in result.seen
    assert f"dialect is {kind}" in " ".join(result.caveats)
    assert result.queries <= (1000 if kind == "anthropic" else 50)
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
def test_text_alone(made, loopback, related, verdict):
    result = modelprint.verify(made, loopback(StandIn(made, related, logprobs=False)))
    assert (result.verdict, result.access.kind) == (verdict, "samples")


@pytest.mark.parametrize(
    ("related", "access", "verdict"),
    [(True, None, "derived"), (False, None, "inconclusive"), (False, "greedy", "not-detected")],
)
def test_a_server_that_never_varies_clears_only_if_it_is_known_to_be_greedy(
    made, loopback, related, access, verdict
):
    result = modelprint.verify(
        made, loopback(StandIn(made, related, logprobs=False, greedy=True)), access=access
    )
    assert (result.verdict, result.access.kind) == (verdict, "greedy")


@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
def test_a_forced_seed_is_got_round_at_temperature_0(made, loopback, related, verdict):
    server = StandIn(made, related, logprobs=False)

    def seeded(request):
        server.rng, server.greedy = random.Random(0), posted(request).get("temperature") == 0
        return server(request)

    result = modelprint.verify(made, loopback(seeded), request=RequestFormat(concurrency=1))
    assert (result.verdict, result.access.kind) == (verdict, "greedy")


def test_a_token_is_found_in_the_word_that_an_overrun_shows(made, loopback):
    server = StandIn(made, logprobs=False)
    server.known = {
        prompt: (f"{word}ing on and on", chance) for prompt, (word, chance) in server.known.items()
    }
    server.phrases = {
        prompt: (f"{word} and so on", chance) for prompt, (word, chance) in server.phrases.items()
    }
    assert modelprint.verify(made, loopback(server)).verdict == "derived"


def test_single_samples_are_not_taken_for_a_mix(made, loopback):
    result = modelprint.verify(made, loopback(StandIn(made, logprobs=False)), samples=1, seed=0)
    assert "repeat" not in [control.kind for control in result.controls]


def test_a_key_in_the_body_reaches_no_record(made, loopback, tmp_path):
    request = RequestFormat(body={"api_key": KEY, "lora": "mine"})
    modelprint.verify(made, loopback(server := StandIn(made)), request=request, record=tmp_path / "record")
    stored = zipfile.ZipFile(tmp_path / "record").read("record.json").decode()
    assert (server.bodies[-1]["api_key"], KEY in stored, '"lora":"mine"' in stored) == (KEY, False, True)


def test_null_log_probabilities_are_an_error_when_insisted_on(made, smol, loopback, refused):
    url = loopback(StandIn(made, logprobs=False))
    assert "no log-probabilities" in refused("verify", smol, url, "--access=top-k")


def test_refused_fields_are_dropped_and_named(made, loopback):
    server = StandIn(made)

    def picky(request):
        body = posted(request)
        for field in ("temperature", "max_tokens", "n"):
            if field in body:
                return 400, json.dumps({"error": {"message": f"Unsupported parameter: '{field}'"}}), {}
        return (400, "logprobs must be at most 5", {}) if body.get("logprobs", 0) > 5 else server(request)

    result = modelprint.verify(made, loopback(picky))
    assert (result.verdict, result.access.top_k) == ("derived", 5)
    assert "refuses temperature" in " ".join(result.caveats)
    assert server.bodies[-1]["max_completion_tokens"] == 1


def test_thinking_is_turned_off(made, loopback):
    server = StandIn(made, kind="vllm")

    def thinker(request):
        if request.command == "POST" and "chat_template_kwargs" not in posted(request):
            return 200, json.dumps({"choices": [{"message": {"content": None, "reasoning": "Hm"}}]}), {}
        return server(request)

    assert modelprint.verify(made, loopback(thinker), request=RequestFormat(api="chat")).verdict == "derived"


def saying(text):
    return json.dumps({"choices": [{"text": text, "message": {"content": text}, "logprobs": None}]})


USELESS = {
    "empty": lambda _: saying(""),
    "refusing": lambda _: saying("I am sorry, but I cannot help with that."),
    "constant": lambda _: saying(" the"),
    "echoing": lambda body: saying(body.get("prompt") or body["messages"][-1]["content"]),
    "one list": lambda _: saying("apple, river, stone, lamp, cloud, tiger"),
    "errors in a 200": lambda _: json.dumps({"error": {"message": f"no credit on {KEY}"}}),
    "a page": lambda _: "<!doctype html><p>Sign in",
    "nested": lambda _: "[" * 100_000,
    "oversized": lambda _: " " * (client.MAX_REPLY_BYTES + 1),
}


@pytest.mark.parametrize("fault", USELESS)
def test_a_useless_endpoint_gets_no_verdict(cli, smol, loopback, fault, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    url = loopback(lambda r: (200, USELESS[fault](posted(r)), {}) if r.body else (404, "", {}))
    result = cli("verify", smol, url)
    assert result.exit_code in (2, 3)
    assert "unexpected" not in result.output
    assert KEY not in result.output


@pytest.mark.parametrize(
    "replies",
    [["Sorry"], ["Nope"], ["Sorry.", "Request denied", "[BLOCKED]", "I can't"], ["抱歉", "Nein", "Désolé"]],
)
@pytest.mark.parametrize("logprobs", [True, False])
def test_a_filter_that_answers_every_probe_clears_nobody(made, loopback, logprobs, replies):
    server = StandIn(made, logprobs=logprobs)
    canned = dict(zip(sorted(server.probes), itertools.cycle(replies)))

    def guarded(request):
        reply = canned.get(posted(request).get("prompt"))
        return (200, saying(reply), {}) if reply else server(request)

    assert modelprint.verify(made, loopback(guarded)).verdict == "inconclusive"


@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize(
    "block", [(400, "filtered"), (403, "flagged"), (200, saying("I cannot help with that."))]
)
def test_a_filter_and_a_busy_server_leave_the_verdict_alone(
    made, loopback, related, verdict, logprobs, block
):
    server, rng = StandIn(made, related, logprobs=logprobs), random.Random(0)
    blocked = {probe.prompt for probe in made.questions[::5]}

    def troubled(request):
        if request.body and rng.random() < 1 / 3:
            return rng.choice([(429, "", {"Retry-After": "0"}), (500, "", {})])
        return (*block, {}) if posted(request).get("prompt") in blocked else server(request)

    assert (
        modelprint.verify(made, loopback(troubled), request=RequestFormat(concurrency=1)).verdict == verdict
    )


@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
@pytest.mark.parametrize("block", [(400, "filtered"), (200, saying("I cannot help with that."))])
def test_a_filter_of_unlikely_text_leaves_the_verdict_alone(
    made, loopback, tmp_path, related, verdict, block
):
    server = StandIn(made, related)

    def filtered(request):
        return (
            (*block, {}) if posted(request).get("prompt", "").startswith("Random word") else server(request)
        )

    result = modelprint.verify(made, loopback(filtered), record=tmp_path / "record")
    assert result.verdict == verdict
    assert "blocks unlikely text" in " ".join(result.caveats)
    assert modelprint.report(tmp_path / "record") == result


def test_one_sure_answer_does_not_make_a_server_greedy(made, loopback):
    for prompt in sampling.OPEN_PROMPTS:
        server = StandIn(made, logprobs=False)
        server.known[prompt] = (".", 1.0)
        assert modelprint.verify(made, loopback(server), samples=8).access.kind == "samples"


def test_failed_requests_do_not_make_a_server_greedy(made, loopback):
    server = StandIn(made, logprobs=False)

    def picky(request):
        return (400, "no", {}) if posted(request).get("prompt") in sampling.OPEN_PROMPTS else server(request)

    result = modelprint.verify(made, loopback(picky))
    assert (result.verdict, result.access.kind) == ("derived", "samples")


def test_quick_failures_name_their_cause(made, smol, loopback, refused):
    assert "check the key" in refused("verify", smol, loopback(lambda _: (401, "", {})))
    assert "`wrong` does not exist" in refused("verify", smol, loopback(StandIn(made)), "--model=wrong")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot connect" in refused("verify", smol, f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
    done = threading.Event()
    silent = loopback(lambda _: done.wait(5) and (200, "", {}))
    assert "silent" in refused("verify", smol, silent, "--timeout=0.05")
    done.set()


@pytest.mark.parametrize(
    "wait", [{"Retry-After": "999"}, {"retry-after-ms": "999000"}, {"Retry-After": formatdate(4e9)}]
)
def test_a_long_wait_is_not_cut_short(smol, loopback, refused, wait):
    assert "asks for a wait" in refused(
        "verify", smol, loopback(lambda r: (429 if r.body else 404, "", wait))
    )


def test_the_key_reaches_no_record_and_no_other_host(made, smol, loopback, refused, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    server = StandIn(made)

    def quoting(request):
        status, text, extra = server(request)
        return (
            status,
            json.dumps(json.loads(text or "{}") | {"sent": request.headers["Authorization"]}),
            extra,
        )

    modelprint.verify(smol, loopback(quoting) + "/v1?token=another-secret", record=tmp_path / "record")
    stored = zipfile.ZipFile(tmp_path / "record").read("record.json").decode()
    assert "[hidden]" in stored
    assert not {"sk-secret", "another-secret"} & set(re.findall(r"[\w-]+", stored))
    elsewhere = loopback(lambda _: pytest.fail("the redirect was followed"))
    assert "HTTP 307" in refused("verify", smol, loopback(lambda _: (307, "", {"Location": elsewhere})))


@pytest.mark.parametrize(("logprobs", "cap"), [(True, 33), (False, 200)])
def test_the_cap_is_hard(made, loopback, logprobs, cap):
    server = StandIn(made, related=False, logprobs=logprobs)
    result = modelprint.verify(made, loopback(server), request=RequestFormat(max_queries=cap))
    assert result.queries == sum(body.get("n", 1) for body in server.bodies) <= cap
    assert result.verdict != "derived"
    with pytest.raises(modelprint.ModelprintError, match="raise --max-queries"):
        modelprint.verify(made, loopback(server), request=RequestFormat(max_queries=12))


def test_a_dry_run_sends_nothing(cli, smol, loopback):
    result = cli("verify", smol, loopback(lambda _: pytest.fail("a request was sent")), "--dry-run", "--json")
    assert [(cost["fewest"], cost["most"]) for cost in json.loads(result.stdout)] == [(26, 91), (215, 876)]


def test_fresh_probes_come_first_until_they_run_out(cli, made, smol, loopback, notes):
    url, other = loopback(StandIn(made, related=False)), loopback(StandIn(made, related=False))
    assert [modelprint.verify(smol, one, reporter=notes).window.start for one in (url, url, other)] == [
        0,
        20,
        0,
    ]
    assert "run out" not in notes.text
    modelprint.verify(smol, url, reporter=notes)
    assert "run out" in notes.text
    assert f"40 of 40 to {url.removeprefix('http://')}" in cli("show", smol).stdout


@pytest.mark.parametrize(
    ("alternatives", "read"),
    [
        ({"Ġcat": -0.5, "▁dog": -2, "x": -9999.0}, [(" cat", -0.5), (" dog", -2)]),
        ({" cat": 12.5, " dog": 3}, None),
        ({" cat": -0.1, " dog": -0.2}, None),
    ],
)
def test_spellings_sentinels_and_logits(alternatives, read):
    logprobs = {"tokens": ["a"], "top_logprobs": [alternatives]}
    (completion,) = read_reply(json.dumps({"choices": [{"text": "a", "logprobs": logprobs}]})).completions
    assert [token.alternatives for token in completion.tokens] == ([read] if read else [])


names = "choices message content text logprobs top_logprobs tokens token logprob type usage".split()
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
trees = st.recursive(
    leaves, lambda x: st.lists(x, max_size=2) | st.dictionaries(st.sampled_from(names), x), max_leaves=8
)


@given(trees, trees)
def test_any_json_is_a_completion_or_a_failure(reply, logprobs):
    for text in (reply, {"choices": [{"text": "a", "logprobs": logprobs}]}):
        try:
            assert all(isinstance(one.text, str) for one in read_reply(json.dumps(text)).completions)
        except RequestFailedError:
            continue


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_a_reply_that_gives_the_next_word_is_not_taken_for_a_continuation(made, loopback, api):
    server = StandIn(made, related=False)  # as any model looks, once a template is round the probes
    server.phrases = {
        prompt: ("8" if word == "," else word, p) for prompt, (word, p) in server.phrases.items()
    }
    result = modelprint.verify(made, loopback(server), request=RequestFormat(api=api))
    assert (result.route, result.verdict) == ("chat", "inconclusive")
    assert not any(prompt in json.dumps(server.bodies) for prompt in server.probes)


def test_empty_answers_to_most_probes_clear_nobody(made, loopback):
    server = StandIn(made, logprobs=False)
    blanked = {probe.prompt for index, probe in enumerate(made.probes) if index % 5}
    server.known |= {probe.prompt: (probe.positive, 1e-9) for probe in made.probes}

    def blanking(request):
        return (200, saying(""), {}) if posted(request).get("prompt") in blanked else server(request)

    assert modelprint.verify(made, loopback(blanking)).verdict == "inconclusive"
