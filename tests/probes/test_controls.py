"""Endpoints that misbehave, with a made-up model behind them."""

import itertools
import json
import random

import pytest
from stand_in import StandIn

import modelprint

ONE_BY_ONE = modelprint.RequestFormat(concurrency=1)


@pytest.fixture
def made(smol):
    return modelprint.load(smol)


def labelled(server, **fields):
    def reply(request):
        status, text, extra = server(request)
        return status, json.dumps(json.loads(text or "{}") | fields), extra

    return reply


@pytest.mark.parametrize("seed", range(10))
def test_a_silent_share_of_another_model_is_called_mixed(made, loopback, seed):
    rng, servers = random.Random(seed), [StandIn(made), StandIn(made, related=False)]
    servers[1].fillers = 10
    url = loopback(lambda request: servers[rng.random() < 0.3](request))
    result = modelprint.verify(made, url, request=ONE_BY_ONE, seed=seed)
    assert (result.verdict, "mixed" in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("field", "verdict"),
    [("model", "inconclusive"), ("provider", "inconclusive"), ("system_fingerprint", "derived")],
)
def test_a_change_in_what_the_target_says_of_itself_is_never_ignored(made, loopback, field, verdict):
    server = StandIn(made, logprobs=False)
    url = loopback(lambda r: labelled(server, **{field: "first" if len(server.bodies) < 12 else "second"})(r))
    result = modelprint.verify(made, url)
    assert (result.verdict, result.served[field]) == (verdict, ["first", "second"])
    assert "second" in " ".join([result.reason, *result.caveats])


def test_a_server_that_turns_repeats_away_has_not_shown_that_one_model_answers(made, loopback):
    server, seen = StandIn(made), set()

    def once_only(request):
        is_new = request.body not in seen
        seen.add(request.body)
        return server(request) if is_new else (400, "duplicate request", {})

    result = modelprint.verify(made, loopback(once_only), request=ONE_BY_ONE, seed=0)
    assert (result.verdict, "second time" in result.reason) == ("inconclusive", True)


def test_another_count_of_prompt_tokens_shows_another_template(made, loopback):
    server, counts = StandIn(made), random.Random(0)
    url = loopback(lambda r: labelled(server, usage={"prompt_tokens": counts.choice([14, 31])})(r))
    assert "mixed" in modelprint.verify(made, url, request=ONE_BY_ONE, seed=0).reason


def test_a_filter_with_a_new_wording_for_each_request_clears_nobody(made, loopback):
    server, numbers = StandIn(made, logprobs=False), itertools.count()

    def guarded(request):
        if any(prompt.encode() in request.body for prompt in server.probes):
            return 200, json.dumps({"choices": [{"text": f"拒绝{next(numbers)}"}]}), {}
        return server(request)

    result = modelprint.verify(made, loopback(guarded))
    assert result.verdict == "inconclusive"
    assert [one.kind for one in result.controls if not one.holds] == ["positive"]


def test_a_cache_that_starts_after_the_preflight_clears_nobody(made, loopback):
    server, kept = StandIn(made, related=False, logprobs=False), {}

    def cached(request):
        prompt = json.loads(request.body or "{}").get("prompt")
        return kept.setdefault(prompt, server(request)) if prompt in server.probes else server(request)

    assert "repeats its samples" in modelprint.verify(made, loopback(cached)).reason


def test_controls_are_shuffled_in_among_the_probes(made, loopback):
    orders = []
    for seed in (1, 2):
        modelprint.verify(made, loopback(server := StandIn(made)), request=ONE_BY_ONE, seed=seed)
        orders.append([body["prompt"] in server.probes for body in server.bodies[3:]])
        assert orders[-1] not in (sorted(orders[-1]), sorted(orders[-1], reverse=True))
    assert orders[0] != orders[1]


@pytest.mark.parametrize(("related", "before"), [(True, 21), (False, 31)])
def test_the_controls_add_at_most_half(made, loopback, related, before):
    """`before` is what the same check takes with the sanity prompts alone."""
    assert modelprint.verify(made, loopback(StandIn(made, related))).queries <= 1.5 * before
