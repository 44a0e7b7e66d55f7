"""The test from transcripts, on a tiny wav2vec 2.0 with a CTC head."""

import copy
import io
import json
import string

import numpy as np
import pytest
import soundfile
import torch
import transformers as hf

import modelprint
from modelprint.methods.twins.spoken import placing
from modelprint.models.precision import round_weights

RATE = 16000


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("recogniser"), np.random.default_rng(0)
    letters = ["<pad>", "<unk>", "|", *string.ascii_uppercase[:9]]
    (folder / "vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    torch.manual_seed(0)
    config = hf.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        vocab_size=len(letters),
        conv_dim=[16, 16],
        conv_stride=[20, 16],
        conv_kernel=[40, 16],
        num_conv_pos_embedding_groups=2,
        num_conv_pos_embeddings=4,
        initializer_range=0.5,
    )
    model, words = hf.Wav2Vec2ForCTC(config).eval(), hf.Wav2Vec2CTCTokenizer(folder / "vocab.json")
    for part in (model, words, hf.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(folder)
    (folder / "clips").mkdir()
    for number in range(20):
        soundfile.write(folder / "clips" / f"{number}.wav", rng.normal(0, 0.1, 4000), RATE)
    short = modelprint.Preprocessing(seconds=0.15)
    return (
        modelprint.twins(folder, folder / "clips", preprocessing=short, pairs=3, steps=1, seed=0),
        model,
        words,
    )


def application(published, change=lambda model: None, path=lambda wave: wave):
    _, model, words = published
    with torch.no_grad():
        change(model := copy.deepcopy(model))

    @torch.no_grad()
    def transcribe(content):
        wave = path(soundfile.read(io.BytesIO(content), dtype="float32")[0])
        values = hf.Wav2Vec2FeatureExtractor()(wave, sampling_rate=RATE, return_tensors="pt").input_values
        return words.decode(model(values.to(model.dtype)).logits[0].argmax(1))

    return transcribe


def quantise(model):
    for layer in model.wav2vec2.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.copy_(round_weights(layer.weight, 7, 16))


def change_the_head(model):
    noise = torch.randn(model.lm_head.weight.shape, generator=torch.Generator().manual_seed(0))
    model.lm_head.weight += 0.02 * model.lm_head.weight.std() * noise


def test_the_published_recogniser_is_intact_in_eight_queries(published, tmp_path):
    result = modelprint.verify(published[0], application(published), seed=0, record=tmp_path / "record")
    assert (result.verdict, result.queries, result.resolution) == ("intact", 8, 0.005)
    assert modelprint.report(tmp_path / "record", tmp_path / "page.html") == result


def test_quantised_weights_are_tampered(published, tmp_path):
    result = modelprint.verify(
        published[0], application(published, quantise), seed=0, record=tmp_path / "record"
    )
    assert result.verdict == "tampered"
    assert modelprint.report(tmp_path / "record", tmp_path / "page.html") == result


def test_a_changed_head_leaves_the_encoder_intact(published):
    result = modelprint.verify(published[0], application(published, change_the_head), seed=0)
    assert result.verdict == "intact"
    assert "its head" in result.reason


@pytest.mark.parametrize(
    "changes",
    [
        {"change": lambda model: model.bfloat16()},
        {"path": lambda wave: np.convolve(wave, [0.2, 0.6, 0.2], "same")},
        {"path": lambda wave: wave - wave.mean()},
    ],
)
def test_precision_and_filters_are_never_accused(published, changes):
    assert modelprint.verify(published[0], application(published, **changes), seed=0).verdict != "tampered"


def test_without_the_encoder_it_says_what_a_finer_test_needs(published):
    moved = published[0].encoder.model_copy(update={"name": "./no/such/folder"})
    result = modelprint.verify(
        published[0].model_copy(update={"encoder": moved}), application(published), seed=0
    )
    assert result.verdict == "inconclusive"
    assert "--encoder" in result.reason


def test_rounding_cancels_along_the_gradient():
    wave, gradient = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    rounded = placing._rounded(100 * wave, gradient)
    assert torch.equal(rounded, rounded.round())
    assert (rounded - 100 * wave).abs().max() < 0.6
    assert abs((rounded - 100 * wave) @ gradient) < gradient.abs().max()


def test_an_exhaustive_check_uses_every_blend(published):
    brief, whole = (
        modelprint.verify(published[0], application(published), seed=0, exhaustive=one)
        for one in (False, True)
    )
    assert (brief.verdict, whole.verdict) == ("intact", "intact")
    assert len(whole.boundaries) > 2 * len(brief.boundaries)
