import json
import shutil
from pathlib import Path

import peft
import pytest
import tiny
import torch
from huggingface_hub.errors import GatedRepoError
from transformers import BertConfig, BertForMaskedLM, BertModel, ViTConfig, ViTModel

import modelprint
from modelprint.models import files


@pytest.fixture
def copy(folders, tmp_path):
    return Path(shutil.copytree(folders["base"], tmp_path / "copy"))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("config", [peft.LoraConfig, peft.IA3Config])
def test_an_adapter_is_applied_to_its_base(folders, tiny_print, tmp_path, config):
    network = peft.get_peft_model(tiny.pair(0)[0], config(task_type="CAUSAL_LM"))
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.05 * torch.randn_like(weight) * weight.requires_grad
    network.peft_config["default"].base_model_name_or_path = folders["base"]
    network.save_pretrained(tmp_path)
    result = modelprint.verify(tiny_print, tmp_path)
    assert result.verdict == "derived"
    assert result.scores.suspect == pytest.approx(
        modelprint.verify(tiny_print, (network, tiny.tokenizer())).scores.suspect, abs=1e-3
    )
    assert result.scores.suspect != pytest.approx(result.scores.base, abs=1e-3)


def test_a_suspects_code_runs_only_when_asked(copy, tiny_file, tmp_path, refused, cli, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    marker = tmp_path / "ran"
    (copy / "own.py").write_text(
        f"open({str(marker)!r}, 'w').close()\n"
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    edit_config(
        copy, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    )
    assert "--trust-remote-code" in refused("verify", tiny_file, copy)
    assert not marker.exists()
    assert cli("verify", tiny_file, copy, "--trust-remote-code").exit_code == 0
    assert marker.exists()


def test_a_config_cannot_choose_a_kernel(copy, tiny_print):
    edit_config(copy, attn_implementation="no/such-kernel", _attn_implementation="no/such-kernel")
    assert modelprint.verify(tiny_print, copy).verdict == "derived"


def test_pickled_weights_are_read_only_when_asked(copy, tiny_file, refused, cli):
    (copy / "model.safetensors").unlink()
    torch.save(tiny.pair(0)[0].state_dict(), copy / "pytorch_model.bin")
    assert "--allow-pickle" in refused("verify", tiny_file, copy)
    assert cli("verify", tiny_file, copy, "--allow-pickle").exit_code == 0


def test_a_pickle_cannot_hide_behind_a_safetensors_index(copy, tiny_file, refused):
    weights = tiny.pair(0)[0].state_dict()
    (copy / "model.safetensors").rename(copy / "unused.safetensors")
    torch.save(weights, copy / "shard.bin")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "shard.bin")}
    (copy / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "--allow-pickle" in refused("verify", tiny_file, copy)


@pytest.mark.parametrize(
    ("model", "config"), [(BertForMaskedLM, BertConfig), (BertModel, BertConfig), (ViTModel, ViTConfig)]
)
def test_an_encoder_is_refused(model, config, tiny_file, tmp_path, refused):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    tiny.saved((model(config(vocab_size=2000, **sizes)), tiny.tokenizer()), tmp_path / "encoder")
    assert "causal language model" in refused("verify", tiny_file, tmp_path / "encoder")
    assert "causal language model" in refused("fingerprint", tmp_path / "encoder", "-o", tmp_path / "x.mpf")


def test_a_folder_without_its_tokenizer_is_refused(copy, tiny_file, refused):
    for path in copy.glob("tokenizer*"):
        path.unlink()
    assert "tokenizer" in refused("verify", tiny_file, copy)


def test_missing_layers_are_not_filled_with_noise(copy, tiny_file, refused):
    edit_config(copy, num_hidden_layers=3)
    assert "weights are missing" in refused("verify", tiny_file, copy)


@pytest.mark.parametrize("name", ["model.safetensors", "broken.gguf"])
def test_truncated_weights_are_refused(copy, tiny_file, refused, name):
    (copy / name).write_bytes((copy / "model.safetensors").read_bytes()[:3000])
    target = copy / name if name.endswith(".gguf") else copy
    assert "could not be loaded" in refused("verify", tiny_file, target)


@pytest.mark.parametrize(
    "name", ["./no/such/folder", "missing.gguf", "two words", "", "HuggingFaceTB/SmolLM2-135N"]
)
def test_a_misspelt_model_is_named(tiny_file, refused, name):
    line = refused("verify", tiny_file, name)
    assert name in line
    assert "spelling" in line


def test_a_gated_model_says_how_to_get_access(monkeypatch, tmp_path, refused):
    def gated(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(files.hub, "snapshot_download", gated)
    assert "is gated; accept its terms" in refused("fingerprint", "owner/model", "-o", tmp_path / "x.mpf")


def test_a_loaded_model_is_left_as_it_was(quick):
    network, tokenizer = tiny.pair(0)
    network.train().model.norm.eval().requires_grad_(False)

    def state():
        modules = [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in network.modules()]
        weights = [(w.requires_grad, w.grad, w.dtype, w.tolist()) for w in network.parameters()]
        return (
            modules,
            weights,
            network.config.to_dict(),
            tokenizer.backend_tokenizer.to_str(),
            tokenizer.chat_template,
        )

    before = state()
    made = modelprint.fingerprint((network, tokenizer), **quick)
    assert modelprint.verify(made, (network, tokenizer)).verdict == "derived"
    assert state() == before
