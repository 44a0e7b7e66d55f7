"""Fingerprints made with --chat."""

import json
from pathlib import Path

import pytest
import tiny
import torch
from stand_in import StandIn

import modelprint
from modelprint.methods.probes.controls import respelt
from modelprint.methods.probes.objectives import log_probability
from modelprint.models import chat
from modelprint.models.language import LanguageModel
from modelprint.targets.local import ask
from modelprint.targets.observations import Probe

STORED = Path(__file__).parents[1] / "fixtures" / "lineage-chat-v1.mpf"
ALPHA = 0.1  # the stored fingerprint is small, and clears nobody at its own error rate
SPACED = "{% for turn in messages %}[{{ turn.role }}] {{ turn.content }} {% endfor %}"
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + tiny.TEMPLATE

# A random model forgets everything under another system prompt, so this one shows it none.
DEAF = tiny.TEMPLATE.replace("in messages", "in messages[1:]")


def model_with(template):
    return LanguageModel(*tiny.chatting(0, template), "tiny")


@pytest.fixture(scope="module")
def panel():
    plain = [tiny.pair(seed, tokens=tiny.CHAT_TOKENS) for seed in range(1, 6)]
    return {"decoys": plain[:1], "controls": [*plain[1:], tiny.chatting(6, SPACED)], "probes": 16, "steps": 6}


@pytest.fixture(scope="module")
def made(panel):
    return modelprint.fingerprint(tiny.chatting(0, DEAF), chat=True, seed=0, **panel)


@pytest.mark.parametrize("template", [tiny.TEMPLATE, SPACED, NO_SYSTEM, None])
def test_the_search_reads_a_message_as_a_check_does(template):
    model, prompt = model_with(template), "Reply with one word: tiger violin"
    searched = chat.InChat(model, [chat.CHECK_PERSONA])
    token = torch.tensor(searched.opening_tokens(["Apple"]))
    found = searched.evaluate(searched.encode([prompt]), lambda logits, _: log_probability(logits, token))
    (answer,) = ask(model, [Probe(prompt=prompt, positive="Apple", negative="Tiger")], "chat")
    assert found.item() == pytest.approx(answer.response.positive, abs=1e-3)


def test_a_template_that_refuses_a_system_prompt_gets_it_in_the_message():
    assert chat.frame(model_with(NO_SYSTEM), "Be brief.").head == "<end>user\nBe brief.\n\n"


@pytest.mark.parametrize("template", ["{{ 1 / 0 }}", "nothing"])
def test_a_broken_template_is_named(template):
    with pytest.raises(modelprint.ModelprintError, match="chat template of tiny cannot be used"):
        chat.frame(model_with(template), "Be brief.")


def test_a_relative_is_derived_and_an_independent_model_is_not(made, tmp_path):
    result = modelprint.verify(made, tiny.nudged(tiny.chatting(0, DEAF), 0.01), record=tmp_path / "record")
    assert (result.verdict, result.route) == ("derived", "message")
    assert modelprint.report(tmp_path / "record") == result
    assert modelprint.verify(made, tiny.chatting(9, DEAF)).verdict != "derived"


def test_what_cannot_chat_is_refused(made, panel):
    plain = tiny.pair(0, tokens=tiny.CHAT_TOKENS)
    with pytest.raises(modelprint.ModelprintError, match="no chat template; check it with"):
        modelprint.verify(made, plain)
    with pytest.raises(modelprint.ModelprintError, match="no chat template; leave out --chat"):
        modelprint.fingerprint(plain, chat=True, **panel)
    with pytest.raises(modelprint.ModelprintError, match="neither --parent"):
        modelprint.fingerprint(tiny.chatting(0), chat=True, parent=plain, **panel)


@pytest.mark.parametrize("kind", ["generic", "openai", "ollama", "anthropic"])
@pytest.mark.parametrize(("related", "verdict"), [(True, "derived"), (False, "not-detected")])
def test_probes_go_as_messages(loopback, tmp_path, kind, related, verdict):
    stored = modelprint.load(STORED)
    server = StandIn(stored, related, kind)
    request = modelprint.RequestFormat(dialect=kind)
    result = modelprint.verify(
        stored, loopback(server) + "/v1", alpha=ALPHA, request=request, record=tmp_path / "record"
    )
    assert (result.verdict, result.route) == (verdict, "message")
    assert all([turn["role"] for turn in body["messages"]] == ["user"] for body in server.bodies)
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize(("chance", "verdict"), [(0.004, "not-detected"), (0.009, "inconclusive")])
def test_the_habits_of_chat_models_accuse_nobody(loopback, chance, verdict):
    stored = modelprint.load(STORED)
    server = StandIn(stored)
    server.known |= {probe.prompt: (probe.positive, chance) for probe in stored.probes}
    server.fillers = 10  # so that such a word is listed
    result = modelprint.verify(stored, loopback(server), alpha=ALPHA)
    assert result.scores.suspect > 10 * max(score for _, score in result.scores.controls)
    assert result.verdict == verdict


@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize("chance", [0.1, 0.3, 0.6])
def test_a_model_that_finds_the_words_from_their_meaning_is_not_accused(loopback, chance, logprobs):
    """However strong it is: it scores as the base does, but respelling takes nothing from it."""
    stored = modelprint.load(STORED)
    server = StandIn(stored, logprobs=logprobs)
    for probe in stored.probes:
        server.known[probe.prompt] = server.known[respelt(probe, stored.recipe.base_prompt).prompt] = (
            probe.positive,
            chance,
        )
    result = modelprint.verify(
        stored, loopback(server), seed=0, request=modelprint.RequestFormat(concurrency=1)
    )
    assert result.verdict == "inconclusive"
    assert "respelt" in result.reason


def test_a_suspect_that_always_greets_is_sent_no_probe(loopback):
    stored, bodies = modelprint.load(STORED), []

    def greeter(request):
        bodies.append(request.body.decode())
        return 200, json.dumps({"choices": [{"message": {"content": "Ahoy"}}]}), {}

    result = modelprint.verify(stored, loopback(greeter))
    assert (result.verdict, result.route) == ("inconclusive", "chat")
    assert not any(probe.prompt in body for probe in stored.probes for body in bodies)


def test_it_needs_the_chat_route(loopback):
    stored = modelprint.load(STORED)
    with pytest.raises(modelprint.ModelprintError, match="made with --chat"):
        modelprint.verify(stored, loopback(StandIn(stored)) + "/v1/completions")
