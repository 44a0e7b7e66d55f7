"""A stored fingerprint of SmolLM2-135M, against public models. The first run downloads them."""

from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import modelprint

FIXTURE = Path(__file__).parents[1] / "fixtures" / "lineage-v1.mpf"
INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), AutoTokenizer.from_pretrained(
        name
    )


@pytest.mark.parametrize("access", ["full", "top-k", "samples"])
@pytest.mark.parametrize(
    ("name", "verdict"), [(INSTRUCT, "derived"), ("HuggingFaceTB/SmolLM2-360M-Instruct", "not-detected")]
)
def test_a_fine_tune_and_an_independent_model_with_the_same_data(name, verdict, access):
    assert modelprint.verify(FIXTURE, name, access=access, seed=0).verdict == verdict


def test_a_real_gguf_file(gguf_files):
    assert modelprint.verify(FIXTURE, gguf_files["Q4_K_M"]).verdict == "derived"


@pytest.mark.parametrize("method", ["default", "paper"])
def test_an_untrained_model_is_inconclusive(method):
    network, tokenizer = load("EleutherAI/pythia-70m")
    torch.manual_seed(0)
    noise = AutoModelForCausalLM.from_config(network.config)
    assert modelprint.verify(FIXTURE, (noise, tokenizer), method=method).verdict == "inconclusive"


def test_a_new_fingerprint_of_gpt2(notes):
    made = modelprint.fingerprint(
        "openai-community/gpt2",
        controls=[
            "distilbert/distilgpt2",
            "EleutherAI/pythia-70m",
            "EleutherAI/pythia-160m",
            "HuggingFaceTB/SmolLM2-135M",
        ],
        decoys=["EleutherAI/gpt-neo-125m"],
        alpha=0.02,
        probes=8,
        steps=8,
        seed=0,
        reporter=notes,
    )
    assert [dropped.name for dropped in made.dropped] == ["distilbert/distilgpt2"]
    assert modelprint.verify(made, "openai-community/gpt2").verdict == "derived"
    assert modelprint.verify(made, INSTRUCT).verdict != "derived"
