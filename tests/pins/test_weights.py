"""Pins of weights: of tiny models, and of a real one against a real llama-server."""

import copy

import pytest
import tiny
import torch

import modelprint
from benchmarks.servers import llama_server
from modelprint.methods.pins import from_weights
from modelprint.models.copies import running_as

GENTLE = {"initializer_range": 0.15}


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mixtral"])
def test_a_local_model_is_the_same_in_any_16_bits(architecture):
    model, words = tiny.pair(0, architecture, **GENTLE)
    before = copy.deepcopy(model.state_dict())
    made = modelprint.pin((model, words), seed=0)
    assert all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())
    for dtype in (torch.float32, torch.bfloat16):
        assert modelprint.verify(made, (copy.deepcopy(model).to(dtype), words), seed=0).verdict == "same"
    assert modelprint.verify(made, tiny.nudged((model, words), 0.1), seed=0).verdict == "changed"


@pytest.mark.parametrize("access", [None, "greedy"])
def test_its_chat_prompts_serve_too(access):
    model = tiny.chatting(0)
    made = modelprint.pin(model, seed=0)
    assert list(made.references) == ["raw", "message"]
    assert modelprint.verify(made, model, access=access, seed=0).verdict == "same"
    assert modelprint.verify(made, tiny.chatting(1), access=access, seed=0).change == "another model"


def test_a_template_that_holds_the_date_is_not_pinned(notes):
    model = tiny.chatting(0, "{{ strftime_now('%d') }}" + tiny.TEMPLATE)
    assert list(modelprint.pin(model, seed=0, reporter=notes).references) == ["raw"]
    assert "date" in notes.text


def test_the_8_bit_copy_is_ggufs_q8_0():
    import gguf

    layer = torch.nn.Linear(64, 5, bias=False).requires_grad_(False)
    kind = gguf.GGMLQuantizationType.Q8_0
    theirs = gguf.dequantize(gguf.quantize(layer.weight.numpy(), kind), kind)
    with running_as("8-bit", layer):
        assert torch.allclose(layer(torch.eye(64)).T, torch.tensor(theirs), atol=1e-7)


def test_a_real_model_against_a_real_server(gguf_files, monkeypatch):
    for name, count in {"SCREENED": 64, "CHUNK": 64, "KEPT": 40, "FOR_NOISE": 32, "FOR_SIZE": 8}.items():
        monkeypatch.setattr(from_weights, name, count)
    monkeypatch.setattr(from_weights, "_ways", lambda *_: {"raw": None})
    made = modelprint.pin("HuggingFaceTB/SmolLM2-135M-Instruct", seed=0)
    for recipe, change, most in (("Q8_0", "8-bit", 20), ("Q4_K_M", "4-bit", 10)):
        with llama_server(gguf_files[recipe]) as url:
            result = modelprint.verify(made, url, seed=0)
        assert (result.verdict, result.change) == ("changed", change)
        assert result.queries <= most
