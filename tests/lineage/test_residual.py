"""The residual test, on tiny models whose lists are served as chat replies."""

import dataclasses
import json
import random
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import special

import modelprint
from modelprint.lineage import chats, residual
from modelprint.lineage.vocabulary import WHOLE_WORD, spellings
from modelprint.models.loading import resolve
from modelprint.stats.choice import fit
from modelprint.store.record import PanelScores, Share

CHAT = modelprint.RequestFormat(api="chat", prefill=False, concurrency=1)


def lister(model, logprobs=True, items=14):
    """It writes the commas itself, as a tiny model would not."""
    words, rng = spellings(model, WHOLE_WORD), random.Random(0)

    def reply(request):
        if not request.body:
            return 404, "", {}
        given = json.loads(request.body)["messages"][-1]["content"].removeprefix(chats.REQUEST)
        text, tokens = "", []
        for _ in range(items):
            context = model.encode([f"{chats.CONTEXT}{given},{text}"])
            log_p = model.evaluate(context, lambda logits, _: logits[:, list(words.values())].log_softmax(1))[
                0
            ]
            (word,) = rng.choices(list(words), log_p.exp().tolist())
            top = [{"token": list(words)[i], "logprob": log_p[i].item()} for i in log_p.topk(20).indices]
            tokens += [{"token": word, "top_logprobs": top}, {"token": ",", "top_logprobs": top}]
            text += f"{word},"
        choice = {"message": {"content": text}, "logprobs": {"content": tokens} if logprobs else None}
        return 200, json.dumps({"choices": [choice]}), {}

    return reply


@pytest.mark.parametrize(
    ("name", "logprobs", "verdict"),
    [
        ("base", True, "derived"),
        ("base", False, "derived"),
        ("c1", True, "not-detected"),
        ("stranger", True, "inconclusive"),  # untrained, so noise to every known model
    ],
)
def test_a_chat_only_endpoint(
    tiny_print, folders, loopback, notes, tmp_path, monkeypatch, name, verdict, logprobs
):
    monkeypatch.setattr(chats, "WITH_LISTS", 24)
    monkeypatch.setattr(chats, "TEXT_ALONE", 50)
    with resolve(folders[name], modelprint.LoadOptions()).open(exact=True) as model, torch.no_grad():
        url = loopback(lister(model, logprobs))
        result = modelprint.verify(tiny_print, url, request=CHAT, reporter=notes, record=tmp_path / "record")
    assert (result.verdict, result.route) == (verdict, "chat")
    assert str(folders["c1"]) in notes.text
    assert (result.queries > 3 * 24) == (verdict == "inconclusive") or not logprobs  # only doubt asks more
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize(
    ("dialect", "loops_at", "temperatures"),
    [("generic", 1, {1: 4, 2: 26}), ("generic", 2, {1: 26, 2: 4}), ("llama.cpp", None, {1: 30})],
)
def test_a_truncating_server_is_asked_at_the_temperature_that_gives_more_words(
    tiny_print, loopback, monkeypatch, dialect, loops_at, temperatures
):
    monkeypatch.setattr(chats, "TEXT_ALONE", 10)
    asked = Counter()

    def reply(request):
        if not request.body:
            return 404, "", {}
        body = json.loads(request.body)
        asked[body["temperature"]] += body["max_tokens"] == chats.TOKENS
        last = "moss" if body["temperature"] == loops_at else "fern"
        return 200, json.dumps({"choices": [{"message": {"content": f"moss, {last}, {asked.total()}"}}]}), {}

    modelprint.verify(tiny_print, loopback(reply), request=dataclasses.replace(CHAT, dialect=dialect))
    assert asked == temperatures


def test_a_model_with_other_weights_is_refused(tiny_print, folders, loopback, tmp_path):
    moved = tiny_print.base.model.model_copy(
        update={"name": str(shutil.copytree(folders["c1"], tmp_path / "m"))}
    )
    made = tiny_print.model_copy(update={"base": tiny_print.base.model_copy(update={"model": moved})})
    with (
        resolve(folders["base"], modelprint.LoadOptions()).open() as model,
        pytest.raises(modelprint.ModelprintError, match="no longer has the weights"),
    ):
        modelprint.verify(made, loopback(lister(model, items=4)), request=CHAT)


@pytest.mark.parametrize("cap", [None, 30, 60])
def test_the_looks_together_keep_to_the_error_rate(cap):
    looks, rng, accused = residual.schedule(True, cap), np.random.default_rng(0), 0
    assert sum(share for _, share in looks) == pytest.approx(1)
    assert looks[-1][0] == (cap or 132)
    for _ in range(2000):
        stranger = rng.normal(residual.STRANGER_SHARE, residual.STRANGER_SPREAD)
        replies = rng.normal(stranger, 0.45, looks[-1][0])
        shares = [(Share(estimate=replies[:n].mean(), error=0.45 / n**0.5), share) for n, share in looks]
        verdicts = (residual.weigh(PanelScores(suspect=s, runs=[0.1], spends=x), 0.05) for s, x in shares)
        accused += next((one for one in verdicts if one != "inconclusive"), None) == "derived"
    assert 0.03 < accused / 2000 < 0.06


def test_the_choice_model_finds_its_weights_within_its_errors():
    truth, misses = np.array([0.8, 0.2, 0.0]), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        features, offered = rng.normal(0, 2, (400, 12, 3)), rng.random((400, 12)) < 0.9
        chances = special.softmax(np.where(offered, features @ truth, -np.inf), axis=1)
        weights, covariance = fit(
            features, offered, rng.multinomial(1, chances).astype(float), np.arange(400) // 10
        )
        misses.append((weights - truth) / np.sqrt(covariance.diagonal()))
    assert np.mean(misses) == pytest.approx(0, abs=0.3)
    assert np.std(misses) == pytest.approx(1, abs=0.2)
