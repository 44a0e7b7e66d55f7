import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from scipy.stats import kstest

import modelprint
from benchmarks.lineage import derivatives
from benchmarks.weights.disguises import DISGUISES, WITH_ANOTHER_TOKENIZER, Disguised

WIDE = {"hidden_size": 96, "num_hidden_layers": 4, "initializer_range": 0.1}
SHAPES = {"llama": WIDE | {"intermediate_size": 128, "num_key_value_heads": 4, "head_dim": 24}, "gpt2": WIDE}


def trained_like(seed, architecture="llama"):
    """With gains and biases of its own, which a disguise can trade with the weights."""
    network, words = tiny.pair(seed, architecture, **SHAPES[architecture])
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.2 * torch.randn_like(weight) * (weight.ndim == 1)
    return network, words


def disguised(pair, name, folder):
    if name in DISGUISES:
        return DISGUISES[name](Disguised(*pair)).save(folder)
    return WITH_ANOTHER_TOKENIZER[name](Disguised(*pair), tiny.tokenizer(1500)).save(folder)


@pytest.mark.parametrize("architecture", SHAPES)
@pytest.mark.parametrize("name", [*DISGUISES, *WITH_ANOTHER_TOKENIZER])
def test_a_disguised_fine_tune_is_found_and_a_disguised_stranger_is_not(tmp_path, architecture, name):
    base = trained_like(0, architecture)
    relative = disguised(tiny.nudged(base, 0.1), name, tmp_path / "relative")
    other = disguised(trained_like(1, architecture), name, tmp_path / "other")
    assert modelprint.compare(base, relative, seed=0).verdict == "derived"
    assert modelprint.compare(relative, base, seed=0).verdict == "derived"
    assert modelprint.compare(base, other, seed=0).verdict == "not-detected"


@pytest.mark.parametrize("architecture", SHAPES)
def test_the_disguises_are_real(tmp_path, architecture):
    base = trained_like(0, architecture)
    folder = Disguised(*base).rotated().rescaled().permuted().save(tmp_path / "same")
    ids, load = torch.arange(20)[None], transformers.AutoModelForCausalLM.from_pretrained
    assert torch.allclose(load(folder)(ids).logits, base[0](ids).logits, atol=2e-3)
    result = modelprint.compare(base, folder, seed=0)
    assert (result.test, result.guarantee, result.changes) == ("search", "modelled", ["disguise"])
    assert result.present == 1
    _, report = load(disguised(base, "all together", tmp_path / "all"), output_loading_info=True)
    assert not any(report.values())


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_each_architecture_on_disk_and_in_memory(tmp_path, architecture):
    base = tiny.pair(0, architecture)
    folder = tiny.saved(tiny.nudged(base, 0.1), tmp_path)
    result = modelprint.compare(base, folder, seed=0)
    assert (result.verdict, result.guarantee, result.changes) == ("derived", "exact", ["fine-tune"])
    assert result.exact_p_value < 1e-24
    assert [(one.layer, one.base_layer) for one in result.layers] == [(0, 0), (1, 1)]
    assert 0.05 < result.distance < 0.2
    assert modelprint.compare(tiny.pair(1, architecture), folder, seed=0).verdict == "not-detected"


_LAYERS = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
_WHISPER = {"d_model": 64, "encoder_ffn_dim": 96, "decoder_ffn_dim": 96, "vocab_size": 300}
_WHISPER |= {f"{side}coder_{name}": 2 for side in ("en", "de") for name in ("layers", "attention_heads")}
ENCODERS = {
    "vit": _LAYERS | {"image_size": 32},
    "dinov2": _LAYERS | {"image_size": 28, "use_swiglu_ffn": True},
    "clip_vision_model": _LAYERS | {"image_size": 32, "patch_size": 16},
    "swin": {"embed_dim": 48, "depths": [1, 1], "num_heads": [2, 2], "image_size": 32},
    "convnext": {"hidden_sizes": [48, 64], "depths": [1, 1], "num_stages": 2},
    "resnet": {"embedding_size": 32, "hidden_sizes": [32, 64], "depths": [1, 1]},
    "wav2vec2": _LAYERS | {"conv_dim": [64] * 7, "num_conv_pos_embedding_groups": 4},
    "whisper": _WHISPER
    | dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0),
    "bert": _LAYERS | {"vocab_size": 300},
    "t5": {"d_model": 64, "d_ff": 96, "num_layers": 2, "num_heads": 2, "vocab_size": 300},
}


@pytest.mark.parametrize("family", ENCODERS)
def test_an_encoder_is_found_with_every_axis_shuffled(tmp_path, family):
    def encoder(seed):
        torch.manual_seed(seed)
        return transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(family, **ENCODERS[family])
        )

    base, shuffled = encoder(0), encoder(0)
    hidden = {32, 64} if family == "resnet" else {48, 64, 96, 176, 192, 256, 352, 384}
    orders = {size: torch.randperm(size) for size in hidden}
    with torch.no_grad():
        for name, weight in shuffled.named_parameters():
            is_input = "feature_projection.projection" in name or "encoder.conv2" in name
            for axis, size in enumerate(weight.shape[: 1 if is_input else 2]):
                weight.copy_(weight.index_select(axis, orders.get(size, torch.arange(size))))
    for name, network in {"base": base, "shuffled": shuffled, "other": encoder(1)}.items():
        network.save_pretrained(tmp_path / name)
    found = {
        name: modelprint.compare(tmp_path / "base", tmp_path / name, seed=0)
        for name in ("base", "shuffled", "other")
    }
    assert (found["base"].test, found["base"].changes) == ("order", ["copy"])
    assert (found["shuffled"].verdict, found["shuffled"].test) == ("derived", "search")
    assert found["other"].verdict == "not-detected"


def only_attention(network):
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight += 0.01 * torch.randn_like(weight) * ("q_proj" in name)
    return network


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda network: network, ["copy"]),
        (lambda network: network.bfloat16(), ["copy"]),
        (lambda network: derivatives.quantise(network, 4, 32), ["quantisation"]),
        (lambda network: derivatives.quantise(network, 6, 32), ["quantisation"]),
        (lambda network: derivatives.prune(network, 0.3), ["pruning"]),
        (lambda network: tiny.nudged((network, None), 0.02)[0], ["fine-tune"]),
        (lambda network: tiny.nudged((network, None), 0.002)[0], ["fine-tune"]),
        (only_attention, ["fine-tune"]),
    ],
)
def test_the_change_is_named(change, named):
    base = trained_like(0)
    assert modelprint.compare(base, (change(copy.deepcopy(base[0])), base[1]), seed=0).changes == named


def test_the_layer_map_shows_dropped_and_repeated_layers(tmp_path, cli):
    base = trained_like(0)
    folder = Disguised(*base).with_layers_dropped().with_layers_repeated().save(tmp_path / "stack")
    result = modelprint.compare(base, folder, seed=0)
    assert [one.base_layer for one in result.layers] == [0, 1, 1, 3]
    assert (result.present, result.changes) == (0.75, ["pruning", "merge"])
    assert len(result.evidence.ranks) == 3  # a repeated layer is no new evidence
    assert (
        "0-1 from 0-1, 2 from 1, 3 from 3"
        in cli("compare", tiny.saved(base, tmp_path / "base"), folder).stdout
    )


def test_exact_p_values_are_uniform_and_nobody_is_accused():
    models = [tiny.pair(seed, tokens=300) for seed in range(18)]
    results = [modelprint.compare(one, other, seed=n) for n, one in enumerate(models) for other in models[:n]]
    assert kstest([result.exact_p_value for result in results], "uniform").pvalue > 0.01
    assert {result.verdict for result in results} == {"not-detected"}


def test_one_odd_neuron_does_not_stand_for_a_whole_layer():
    base, other = trained_like(0), trained_like(1)
    with torch.no_grad():
        for ours, theirs in zip(base[0].model.layers, other[0].model.layers, strict=True):
            ours.post_attention_layernorm.weight[5] = 100
            theirs.mlp.gate_proj.weight[7, 5] = 100
    assert modelprint.compare(base, other, seed=0).verdict == "not-detected"


def test_a_mere_trace_of_a_common_start_is_no_accusation():
    base = tiny.pair(0, **SHAPES["llama"] | {"hidden_size": 256, "num_hidden_layers": 8})
    far = copy.deepcopy(base[0])
    with torch.no_grad():
        for weight in far.parameters():
            weight += 9 * weight.std() * torch.randn_like(weight)
    result = modelprint.compare(base, (far, base[1]), seed=0)
    assert result.verdict == "inconclusive"
    assert "initialisation" in result.reason


def test_a_rotated_copy_with_scrambled_embeddings_is_not_cleared(tmp_path):
    base = trained_like(0)
    with torch.no_grad():
        for layer in base[0].model.layers:  # training makes a layer's neurons alike
            layer.mlp.gate_proj.weight += 0.05 * torch.randn(96)
    folder = Disguised(*base).rotated().permuted().with_random_embeddings().save(tmp_path)
    assert modelprint.compare(base, folder, seed=0).verdict == "inconclusive"


@pytest.mark.parametrize("value", [0, 1, float("nan")])
def test_constant_weights_match_nothing(value):
    flat = tiny.pair(0)
    with torch.no_grad():
        for weight in flat[0].parameters():
            weight.fill_(value)
    for pair in ((flat, flat), (flat, tiny.pair(0)), (tiny.pair(0), flat)):
        assert modelprint.compare(*pair, seed=0).verdict != "derived"


def test_the_command_needs_neither_pytorch_nor_tokenizers(folders, tmp_path):
    bare = Path(Disguised(*tiny.pair(0)).rotated().permuted().save(tmp_path))
    for path in bare.glob("tokenizer*"):
        path.unlink()
    code = "import sys; sys.modules['torch'] = None; from modelprint.cli.main import main; main()"
    ran = subprocess.run(
        [sys.executable, "-c", code, "compare", folders["base"], bare, "--json"], capture_output=True
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["guarantee"] == "modelled"


def test_exit_codes(folders, cli, refused):
    base, other = folders["base"], folders["independent"]
    assert [cli("compare", base, one).exit_code for one in (base, other)] == [0, 1]
    assert [cli("compare", base, one, "--expect", "not-detected").exit_code for one in (base, other)] == [
        1,
        0,
    ]
    assert "--expect takes" in refused("compare", base, base, "--expect", "intact")
    assert "alpha" in refused("compare", base, base, "--alpha", "0.7")


def test_a_result_is_no_bool_and_renders_as_text(folders, tmp_path):
    result = modelprint.compare(folders["base"], shutil.copytree(folders["base"], tmp_path / "<b>\x1b"))
    with pytest.raises(TypeError, match="verdict"):
        bool(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "\x1b" not in str(result) + result._repr_html_()


def test_real_models():
    distilled = modelprint.compare("openai-community/gpt2", "distilbert/distilgpt2")
    assert [one.base_layer for one in distilled.layers] == [0, 2, 4, 7, 9, 11]
    tuned, other = (
        modelprint.compare("HuggingFaceTB/SmolLM2-135M", f"HuggingFaceTB/{name}", seed=0)
        for name in ("SmolLM2-135M-Instruct", "SmolLM-135M")
    )
    assert (tuned.changes, other.verdict) == (["fine-tune"], "not-detected")
    assert np.log10(tuned.p_value) < -30
