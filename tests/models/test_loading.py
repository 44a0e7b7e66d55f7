import json
import shutil
from pathlib import Path

import peft
import pytest
import tiny
import torch
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertForMaskedLM, BertModel, ViTConfig, ViTModel

import modelprint
from benchmarks.lineage import gguf_export
from modelprint.checkpoints import files
from modelprint.core.request import is_url
from modelprint.models.loading import resolve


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


def save_adapter(folder, base, **settings):
    """One that changes the model beyond recognition."""
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_alpha=200, **settings)
    network = peft.get_peft_model(tiny.pair(0)[0], config)
    network.peft_config["default"].base_model_name_or_path = base
    network.save_pretrained(folder)


def edit_tensors(path, change):
    save_file(change({key: value.clone() for key, value in load_file(path).items()}), path, {"format": "pt"})


def logits(location):
    with resolve(location, modelprint.LoadOptions("cpu", "float32")).open() as model:
        return model.network(torch.tensor(model.encode(["The quick brown fox"]))).logits


@pytest.mark.parametrize("config_alone", [False, True])
@pytest.mark.parametrize("sharded", [False, True])
def test_whole_weights_come_before_an_adapter_beside_them(copy, folders, tiny_print, sharded, config_alone):
    if sharded:
        (copy / "model.safetensors").unlink()
        tiny.pair(0)[0].save_pretrained(copy, max_shard_size="100KB")
    alone, digest = logits(copy), files.locate(str(copy)).digest()
    save_adapter(copy, folders["independent"])
    if config_alone:
        (copy / "adapter_model.safetensors").unlink()
    assert torch.equal(logits(copy), alone)
    assert files.locate(str(copy)).digest() == digest
    assert modelprint.verify(tiny_print, copy).verdict == "derived"


def test_whole_weights_without_a_config_are_not_passed_over(copy, folders, tiny_file, refused):
    save_adapter(copy, folders["independent"])
    (copy / "config.json").unlink()
    assert "could not be loaded" in refused("verify", tiny_file, copy)


MISFITS = {
    "another prefix": lambda tensors: {f"wrapper.{key}": value for key, value in tensors.items()},
    "other layers": lambda tensors: {k.replace("layers.", "blocks."): v for k, v in tensors.items()},
    "one renamed": lambda tensors: {k.replace("layers.1.", "layers.7."): v for k, v in tensors.items()},
    "one missing": lambda tensors: dict(list(tensors.items())[1:]),
    "one too many": lambda tensors: (
        tensors | {"base_model.model.model.layers.0.mlp.up_proj.lora_A.weight": torch.ones(8, 32)}
    ),
    "none": lambda _: {},
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_an_adapter_that_does_not_fit_is_refused(folders, tiny_file, tmp_path, refused, misfit):
    save_adapter(tmp_path, folders["base"])
    edit_tensors(tmp_path / "adapter_model.safetensors", MISFITS[misfit])
    assert "does not fit its base" in refused("verify", tiny_file, tmp_path)


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
@pytest.mark.parametrize(
    "settings",
    [
        {"use_dora": True},
        {"modules_to_save": ["lm_head"]},
        {"target_modules": ["embed_tokens", "q_proj"]},
        {"layers_to_transform": [1], "bias": "all"},
    ],
)
def test_adapters_of_other_shapes_still_fit(folders, tmp_path, settings):
    save_adapter(tmp_path, folders["base"], **settings)
    assert not torch.allclose(logits(tmp_path), logits(folders["base"]))


@pytest.mark.parametrize("beside_a_model", [False, True])
def test_a_gguf_file_is_read_alone(folders, tmp_path, beside_a_model):
    gguf_export.export(*tiny.pair(0), tmp_path / "model.gguf")
    alone = logits(tmp_path / "model.gguf")
    save_adapter(tmp_path, folders["independent"])
    if beside_a_model:
        tiny.saved(tiny.pair(1, "gpt2", tokens=300), tmp_path)
    assert torch.equal(logits(tmp_path / "model.gguf"), alone)


@pytest.mark.parametrize(
    ("architecture", "key"),
    [
        ("llama", "model.layers.0.mlp.up_proj.weight_scale"),
        ("llama", "model.layers.1.self_attn.q_proj.SCB"),
        ("llama", "model.layers.1.self_attn.q_proj.bias"),
        ("llama", "model.layers.0.mlp.up_proj.quantizer.step"),
        ("llama", "model.layers.0.mlp.up_proj_scale"),
        ("llama", "model.layers.0.self_attn.q_norm.weight"),
        ("llama", "model.layers.2.mlp.up_proj.weight"),
        ("llama", "model.embed_tokens.weight_scale"),
        ("llama", "lm_head.weight_scale"),
        ("llama", "logit_scale"),
        ("gpt2", "h.0.mlp.c_fc.weight_scale"),
        ("gpt_neox", "embed_out.weight_scale"),
        ("mixtral", "model.layers.0.block_sparse_moe.experts.0.w1.weight_scale"),
    ],
)
def test_tensors_that_matter_are_not_dropped(tiny_file, tmp_path, refused, architecture, key):
    folder = tiny.saved(tiny.pair(0, architecture), tmp_path)
    edit_tensors(tmp_path / "model.safetensors", lambda tensors: tensors | {key: torch.ones(32)})
    assert "would ignore" in refused("verify", tiny_file, folder)


@pytest.mark.parametrize(
    ("architecture", "keys"),
    [
        (
            "llama",
            "model.layers.0.self_attn.rotary_emb.inv_freq model.layers.0.self_attn.rotary_emb.cos_cached",
        ),
        ("llama", "v_head.summary.weight v_head.summary.bias score.weight"),
        ("llama", "mtp.layers.0.mlp.up_proj.weight model.mtp_layers.0.input_proj.weight"),
        ("llama", "model.layers.2.eh_proj.weight model.layers.2.mlp.up_proj.weight"),
        ("gpt2", "transformer.h.0.attn.bias h.1.attn.masked_bias"),
        ("gpt_neox", "gpt_neox.layers.0.attention.bias gpt_neox.layers.0.attention.masked_bias"),
        ("gpt_neo", "transformer.h.0.attn.attention.bias transformer.h.0.attn.attention.masked_bias"),
    ],
)
def test_harmless_leftovers_still_load(tmp_path, architecture, keys):
    folder = tiny.saved(tiny.pair(0, architecture), tmp_path)
    before = logits(folder)
    extra = {key: torch.ones(4) for key in keys.split()}
    edit_tensors(tmp_path / "model.safetensors", lambda tensors: tensors | extra)
    assert torch.allclose(logits(folder), before, atol=1e-4)


@pytest.fixture
def downloads(copy, monkeypatch):
    """A Hub on which every model is the base, and what it was asked for."""
    asked = []

    def download(repo, *, revision, allow_patterns, **_):
        asked.append((repo, revision, next((name for name in allow_patterns if ".gguf" in name), None)))
        return copy

    (copy / "q4").mkdir()
    (copy / "q4" / "a b.gguf").touch()
    monkeypatch.setattr(files.hub, "snapshot_download", download)
    monkeypatch.delenv("MODELPRINT_API_KEY", raising=False)
    monkeypatch.setattr("httpx.AsyncClient.send", lambda *_, **__: pytest.fail("a request was sent"))
    return asked


@pytest.mark.parametrize(
    ("page", "model"),
    [
        ("https://huggingface.co/owner/model", ("owner/model", None, None)),
        ("http://WWW.huggingface.co/owner/model/?library=transformers#usage", ("owner/model", None, None)),
        ("hf.co/owner/model/discussions/3", ("owner/model", None, None)),
        ("https://huggingface.co/gpt2/tree/main", ("gpt2", "main", None)),
        ("https://hf.co/owner/model/tree/v1.0", ("owner/model", "v1.0", None)),
        ("https://hf.co/owner/model/tree/refs%2Fpr%2F1", ("owner/model", "refs/pr/1", None)),
        ("https://hf.co/owner/model/blob/abc/model.safetensors", ("owner/model", "abc", None)),
        ("https://hf.co/owner/model/blob/main/q4/a%20b.gguf", ("owner/model", "main", "q4/a b.gguf")),
        (
            "https://hf.co/owner/m/resolve/main/q4/a%20b.gguf?download=true",
            ("owner/m", "main", "q4/a b.gguf"),
        ),
        ("https://hf.co/owner/model?show_file_info=q4/a+b.gguf", ("owner/model", None, "q4/a b.gguf")),
    ],
)
def test_a_hub_page_is_the_model(downloads, page, model):
    assert not is_url(page)
    files.locate(page)
    assert downloads == [model]


def test_a_hub_page_gets_a_verdict_in_the_models_name(downloads, cli, tiny_file):
    result = cli("verify", tiny_file, "https://me:hunter2@huggingface.co/owner/model?token=hunter2")
    assert result.exit_code == 0
    assert "owner/model" in result.stdout
    assert "hunter2" not in result.output


@pytest.mark.parametrize("page", ["", "/spaces/owner/app", "/datasets/name", "/owner/model/tree/main/step-9"])
def test_other_hub_pages_are_refused(downloads, refused, tiny_file, page):
    assert "not the page of a model" in refused("verify", tiny_file, f"https://huggingface.co{page}")
    assert not downloads


@pytest.mark.parametrize(
    "host",
    [
        "router.huggingface.co",
        "api-inference.huggingface.co",
        "abc.us-east-1.aws.endpoints.huggingface.cloud",
        "owner-app.hf.space",
        "huggingface.co.example.com",
        "huggingface.co@example.com",
    ],
)
def test_inference_hosts_stay_urls(host):
    assert is_url(f"https://{host}/owner/model")
