"""Pins of embedding models."""

import json

import numpy as np
import pytest
import torch
from made_up import Embedder

import modelprint
from modelprint.methods.vectors.geometry import overlap
from modelprint.models.embedders import load_embedder
from modelprint.models.options import DEFAULT_OPTIONS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def made():
    return modelprint.pin(Embedder().embed, seed=0)


@pytest.mark.parametrize(
    ("path", "api", "packs"),
    [
        ("/v1/embeddings", None, False),
        ("/v1", "embeddings", True),
        ("/api/embed", None, False),
        ("/embed", None, False),
    ],
)
def test_each_shape_of_server_is_the_same(made, loopback, tmp_path, path, api, packs):
    request = modelprint.RequestFormat(api=api)
    result = modelprint.verify(
        made, loopback(Embedder(packs=packs)) + path, request=request, record=tmp_path / "record"
    )
    assert (result.verdict, result.queries) == ("same", 4)
    assert result.overlap.value > 0.98
    assert result.noise_floor < result.resolution < 0.01
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize(
    ("fields", "change", "words"),
    [
        ({"rounded": 0.02}, "8-bit", "index still serves"),
        ({"rounded": 0.2}, "4-bit", "4 bits"),
        ({"weights": 1}, "another model", "Make any index again"),
        ({"window": 100}, "window", "up to 80 words"),
        ({"window": 300}, "window", "up to 160 words"),
        ({"refuses_past": 100}, "window", "refuses long texts"),
        ({"lower_case": False}, "some inputs", "upper case"),
        ({"prefix": "query: "}, "prefix", "'query: '"),
        ({"prefix": "note: "}, "prefix", "Short texts"),
        ({"length": 3}, "normalisation", "3 times"),
        ({"dimension": 24}, "dimension", "weights are the same"),
        ({"dimension": 24, "weights": 1}, "another model", "24 dimensions"),
    ],
)
def test_each_change_is_named(made, loopback, fields, change, words):
    result = modelprint.verify(made, loopback(Embedder(**fields)) + "/v1/embeddings", seed=0)
    assert (result.verdict, result.change) == ("changed", change)
    assert words in result.reason
    assert result.queries <= 5


@pytest.mark.parametrize("reply", [[], "text", {"data": []}, [[1.0, np.nan]] * 32, [[1.0, 2.0]], None])
def test_a_reply_without_vectors_settles_nothing(made, reply):
    assert modelprint.verify(made, lambda _: reply).verdict == "inconclusive"
    with pytest.raises(modelprint.ModelprintError, match="no embeddings"):
        modelprint.pin(lambda _: reply)


def test_a_cache_of_texts_cannot_hide_a_change():
    model, kept = Embedder(), {}

    def cached(texts):
        return [kept.setdefault(text, vector) for text, vector in zip(texts, model.embed(texts), strict=True)]

    made = modelprint.pin(cached, seed=0)
    assert modelprint.verify(made, cached, seed=0).verdict == "same"
    model.weights = 1
    assert modelprint.verify(made, cached, seed=1).verdict == "changed"


def test_one_vector_for_every_text_settles_nothing(made):
    assert modelprint.verify(made, lambda texts: np.zeros((len(texts), 48))).verdict == "inconclusive"
    with pytest.raises(modelprint.ModelprintError, match="same vector"):
        modelprint.pin(lambda texts: np.ones((len(texts), 48)))


def test_a_timeout_on_long_texts_is_not_a_shorter_window(made):
    def embed(texts):
        if max(map(len, texts)) > 2000:
            raise TimeoutError("context deadline exceeded")
        return Embedder().embed(texts)

    assert modelprint.verify(made, embed, seed=0).verdict == "inconclusive"


def test_the_overlap_is_that_of_a_plain_search():
    rng = np.random.default_rng(0)
    index = rng.standard_normal((80, 8))
    index /= np.linalg.norm(index, axis=1, keepdims=True)
    queries = index + 0.2 * rng.standard_normal(index.shape)

    def nearest(row, vector):
        return set(sorted(set(range(80)) - {row}, key=lambda other: -index[other] @ vector)[:10])

    shared = [len(nearest(row, index[row]) & nearest(row, queries[row])) for row in range(80)]
    assert overlap(index, list(range(80)), queries, 10).value == pytest.approx(np.mean(shared) / 10)


def test_own_texts_are_read_as_users_save_them(loopback, cli, refused, tmp_path):
    url, lines = loopback(Embedder()) + "/v1/embeddings", [f"café number {number}" for number in range(50)]
    (tmp_path / "texts").write_text("\r\n\r\n".join(lines * 2), encoding="utf-8-sig", newline="")
    assert cli("pin", url, "-o", tmp_path / "pin", "--texts", tmp_path / "texts").exit_code == 0
    assert {one.text for one in modelprint.load(tmp_path / "pin").texts if one.category == "passage"} == set(
        lines
    )
    assert json.loads(cli("verify", tmp_path / "pin", url, "--json").stdout)["indexed"] == 50
    (tmp_path / "texts").write_text("one\ntwo\n")
    assert "at least 40" in refused("pin", url, "-o", tmp_path / "other", "--texts", tmp_path / "texts")


def test_real_weights_are_the_same_in_bf16_and_with_an_engines_window():
    made, model = modelprint.pin(MINILM, seed=0), load_embedder(MINILM, DEFAULT_OPTIONS)
    assert (model.pooling, model.normalises, model.window, model.positions) == ("mean", True, 256, 512)
    assert modelprint.verify(made, lambda texts: model.embed(texts, 512), seed=0).verdict == "same"
    assert modelprint.verify(made, lambda texts: model.embed(texts, 128), seed=0).change == "window"
    model.network.to(torch.bfloat16)
    assert modelprint.verify(made, model.embed, seed=0).verdict == "same"
