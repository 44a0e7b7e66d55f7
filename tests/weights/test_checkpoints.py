"""Checkpoints as people publish them. Each holds the base, so `compare` and the probes must both find it."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import peft
import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import modelprint
from benchmarks.lineage import gguf_export
from benchmarks.weights.hosting import COMMIT, hosting
from modelprint.checkpoints import packed, safetensors
from modelprint.checkpoints.folders import LocalBlob

# One layer, as packed and unpacked by bitsandbytes 0.51, MLX 0.32, AutoGPTQ 0.7, AutoAWQ 0.2 and
# compressed-tensors 0.21.
PACKED = Path(__file__).parents[1] / "fixtures" / "packed-layers.safetensors"
CONFIGS = safe_open(PACKED, "np").metadata()


@pytest.fixture
def copy(folders, tmp_path):
    return Path(shutil.copytree(folders["base"], tmp_path / "copy"))


@pytest.fixture
def finds(tiny_print, folders):
    def check(suspect, **options):
        options = modelprint.LoadOptions(**options)
        assert modelprint.verify(tiny_print, suspect, access="full", options=options).verdict == "derived"
        result = modelprint.compare(folders["base"], suspect, options=options, seed=0)
        assert (result.verdict, result.guarantee) == ("derived", "exact")
        return result

    return check


def rewrite(folder, change, **config):
    tensors = {key: one.clone() for key, one in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))


@pytest.mark.parametrize("layer", sorted(CONFIGS))
def test_packed_layers_unpack_as_their_own_packages_do(layer):
    stored = safetensors.read(LocalBlob(PACKED))
    own = {key: one for key, one in stored.items() if key.startswith(f"{layer}.")}
    (weight,), expected = (
        packed.unpacked(own, json.loads(CONFIGS[layer])).values(),
        stored[f"expected.{layer}"].whole(),
    )
    np.testing.assert_allclose(weight.whole(), expected, atol=1e-2, rtol=2e-3)
    np.testing.assert_array_equal(weight.rows(5, 19), weight.whole()[5:19])
    assert weight.whole().dtype == np.float32


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float16])
def test_narrow_floats_read_as_pytorch_reads_them(tmp_path, dtype):
    values = torch.arange(1 << 16).short().view(torch.uint8).view(dtype)
    save_file({"all": values}, tmp_path / "values")
    read, finite = safetensors.read(LocalBlob(tmp_path / "values"))["all"].whole(), values.float().isfinite()
    np.testing.assert_array_equal(read[finite], values.float()[finite])


def in_eight_bits(tensors, names):
    """Each inner matrix as bytes, with a scale for each row."""
    for key in [key for key in tensors if key.endswith("proj.weight")]:
        weight = tensors.pop(key)
        scale = weight.abs().amax(1, keepdim=True) / 127
        parts = names((weight / scale).round(), scale)
        tensors |= {key.removesuffix("weight") + part: one.contiguous() for part, one in parts.items()}
    return tensors


def words(values):
    return (values + 128).to(torch.uint8).contiguous().view(torch.int32)


PACKINGS = {
    "mlx": lambda q, s: {"weight": words(q).view(torch.uint32), "scales": s, "biases": -128 * s},
    "bitsandbytes": lambda q, s: {"weight": q.char(), "SCB": 127 * s[:, 0]},
    "compressed-tensors": lambda q, s: {"weight": q.char(), "weight_scale": s},
    "fp8": lambda q, s: {"weight": q.to(torch.float8_e4m3fn), "weight_scale_inv": s},
    "gptq": lambda q, s: {"qweight": words(q).T, "qzeros": words(-torch.ones(1, len(q))), "scales": s.T},
}


@pytest.mark.parametrize("method", PACKINGS)
def test_a_quantised_checkpoint_needs_no_package(copy, finds, method):
    settings = {"bits": 8} | ({} if method == "mlx" else {"quant_method": method})
    rewrite(copy, lambda tensors: in_eight_bits(tensors, PACKINGS[method]), quantization_config=settings)
    assert finds(copy).changes == ["quantisation"]


def test_an_unknown_quantisation_is_named(copy, folders, tiny_file, refused):
    settings = {"quant_method": "aqlm"}
    rewrite(
        copy, lambda tensors: in_eight_bits(tensors, PACKINGS["bitsandbytes"]), quantization_config=settings
    )
    assert "quantised by aqlm" in refused("compare", folders["base"], copy)
    assert "aqlm" in refused("verify", tiny_file, copy)


@pytest.mark.parametrize(
    "rename",
    [
        lambda key: f"_orig_mod.{key}",
        lambda key: f"module._orig_mod.{key}",
        lambda key: f"policy.net.{key}",
        lambda key: f"model.{key}",
        lambda key: key.replace(".mlp.", "._checkpoint_wrapped_module.mlp."),
    ],
)
def test_a_trainers_wrappers_are_taken_off(copy, finds, rename):
    rewrite(copy, lambda tensors: {rename(key): one for key, one in tensors.items()})
    assert finds(copy).changes == ["copy"]


def test_files_are_known_by_their_content(copy, finds, tmp_path):
    (copy / "model.safetensors").rename(copy / "weights.00")
    finds(copy)
    finds(copy / "weights.00")
    (tmp_path / "blobs").mkdir()
    gguf_export.export(*tiny.pair(0), tmp_path / "blobs" / "sha256-0a1b")
    finds(tmp_path / "blobs" / "sha256-0a1b")
    finds(tmp_path / "blobs")


def test_one_shard_stands_for_all(finds, tmp_path):
    tiny.saved(tiny.pair(0), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    tiny.pair(0)[0].save_pretrained(tmp_path, max_shard_size="100KB")
    finds(min(tmp_path.glob("model-*")))


@pytest.mark.skipif(not shutil.which("llama-gguf-split"), reason="llama.cpp is not on the PATH")
def test_a_gguf_file_in_shards(finds, folders, tmp_path, refused):
    gguf_export.export(*tiny.pair(0), whole := tmp_path / "whole.gguf")
    split = ["llama-gguf-split", "--split-max-tensors", "8", whole, tmp_path / "part"]
    subprocess.run(split, check=True, capture_output=True)
    first, second, *_ = sorted(tmp_path.glob("part-*"))
    assert finds(second).changes == ["copy"]
    assert "holds 2 models" in refused("compare", folders["base"], tmp_path)
    second.unlink()
    assert f"lacks its file {second.name}" in refused("compare", folders["base"], first)


def test_a_pickle_is_read_only_when_asked(copy, folders, finds, refused):
    (copy / "model.safetensors").unlink()
    torch.save(tiny.pair(0)[0].state_dict(), copy / "pytorch_model.bin")
    for name in (copy, copy / "pytorch_model.bin"):
        assert "--allow-pickle" in refused("compare", folders["base"], name)
    finds(copy, allow_pickle=True)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!doctype html><title>Sign in</title>", "web page"),
        (b"", "empty"),
        (b"\x1f\x8b\x08" + bytes(40), "gzip"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
    ],
)
def test_what_cannot_be_read_is_named(copy, folders, tiny_file, refused, content, named):
    (copy / "model.safetensors").write_bytes(content)
    assert named in refused("compare", folders["base"], copy)
    assert named in refused("verify", tiny_file, copy)


def test_a_fingerprint_is_no_model(folders, tiny_file, refused):
    assert "is a fingerprint" in refused("compare", tiny_file, folders["base"])


@pytest.fixture(scope="module")
def small_files(folders, tmp_path_factory):
    folder = Path(shutil.copytree(folders["base"], tmp_path_factory.mktemp("damaged") / "model"))
    gguf_export.export(*tiny.pair(0, tokens=257), folder / "model.gguf")
    return {path: path.read_bytes() for path in (folder / "model.gguf", folder / "model.safetensors")}


@given(which=st.integers(0, 1), place=st.integers(0, 6000), byte=st.integers(0, 255), cut=st.booleans())
def test_a_damaged_header_gives_a_verdict_or_our_own_error(small_files, folders, which, place, byte, cut):
    path, content = list(small_files.items())[which]
    path.write_bytes(content[:place] + bytes([byte]) + content[place + 1 :] * (not cut))
    try:
        assert modelprint.compare(folders["independent"], path, seed=0).verdict != "derived"
    except modelprint.ModelprintError as error:
        assert ";" in str(error)


def adapter(folder, base, added=0, **settings):
    network = tiny.pair(0)[0]
    network.resize_token_embeddings(network.config.vocab_size + added, mean_resizing=False)
    tuned = peft.get_peft_model(network, peft.LoraConfig(target_modules="all-linear", **settings))
    with torch.no_grad():
        for name, weight in tuned.named_parameters():
            weight += 0.02 * torch.randn_like(weight) * ("lora_B" in name)
    tuned.peft_config["default"].base_model_name_or_path = base
    tuned.save_pretrained(folder, save_embedding_layers=bool(added) and "modules_to_save" not in settings)
    return tuned


def test_an_adapter_is_its_merged_model(folders, finds, tmp_path):
    merged = adapter(tmp_path, folders["base"], lora_alpha=32).merge_and_unload()
    assert finds(tmp_path).distance > 0.01
    assert modelprint.compare((merged, tiny.tokenizer()), tmp_path).distance < 0.002


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
@pytest.mark.parametrize("settings", [{}, {"modules_to_save": ["embed_tokens", "lm_head"]}])
def test_an_adapter_with_added_tokens(folders, finds, tmp_path, settings):
    adapter(tmp_path, folders["base"], added=3, **settings)
    finds(tmp_path)


def test_an_adapter_whose_base_is_on_another_machine(folders, finds, tmp_path, tiny_file, refused):
    adapter(tmp_path, "/scratch/runs/base")
    for command in (("compare", folders["base"]), ("verify", tiny_file)):
        assert "--adapter-base" in refused(*command, tmp_path)
    finds(tmp_path, adapter_base=folders["base"])


def test_an_adapter_that_fits_nothing_lends_no_lineage(folders, tmp_path, refused):
    adapter(tmp_path, folders["base"])
    path = tmp_path / "adapter_model.safetensors"
    save_file({key.replace("layers", "blocks"): one.clone() for key, one in load_file(path).items()}, path)
    assert "does not fit" in refused("compare", folders["base"], tmp_path)


_EYES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
_QWEN_EYES = {"hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "depth": 1, "out_hidden_size": 32}
WRAPPERS = {
    "llava": ("llama", _EYES | {"model_type": "clip_vision_model"}),
    "mistral3": ("mistral", _EYES | {"model_type": "pixtral"}),
    "qwen2_5_vl": ("qwen2", _QWEN_EYES),
    "qwen3_vl": ("qwen3", _QWEN_EYES | {"deepstack_visual_indexes": [0]}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_vision_language_model_is_its_language_model(tiny_print, tmp_path, wrapper):
    family, eyes = WRAPPERS[wrapper]
    base, words = tiny.pair(0, family)
    text = base.config.to_dict()
    if "qwen" in wrapper:
        del text["model_type"]
        text["rope_parameters"] |= {"mrope_section": [2, 1, 1]}
    config = transformers.AutoConfig.for_model(
        wrapper, text_config=text, vision_config=eyes, tie_word_embeddings=False
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(base.model.state_dict())
    whole.lm_head.load_state_dict(base.lm_head.state_dict())
    folder = tiny.saved((whole, words), tmp_path)
    assert modelprint.compare((base, words), folder).changes == ["copy"]
    wrapped, alone = (
        modelprint.verify(tiny_print, one, access="full", seed=0) for one in (folder, (base, words))
    )
    assert wrapped.verdict == alone.verdict
    assert [one.suspect for one in wrapped.probes] == pytest.approx(
        [one.suspect for one in alone.probes], abs=0.01
    )


@pytest.fixture
def hub(tmp_path, monkeypatch):
    tiny.saved(tiny.pair(0, hidden_size=128, intermediate_size=2048), tmp_path / "owner" / "base")
    tuned = tiny.nudged(tiny.pair(0, hidden_size=128, intermediate_size=2048), 0.1)
    tiny.saved(tuned, tmp_path / "owner" / "tuned")
    gguf_export.export(*tuned, tmp_path / "owner" / "tuned" / "f16.gguf")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    with hosting(tmp_path) as host:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", host.url)
        yield host


@pytest.mark.parametrize("suspect", ["owner/tuned", "owner/tuned/f16.gguf"])
def test_the_hub_is_read_by_range_at_one_commit(hub, suspect):
    result = modelprint.compare("owner/base", suspect)
    assert (result.verdict, result.revisions) == ("derived", (COMMIT, COMMIT))
    assert sum(hub.sent) < 0.2 * (hub.root / "owner/base/model.safetensors").stat().st_size
    assert sum("/main/" in path for path, _ in hub.requests) == 2
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer hf_secret"}


def test_a_url_gets_no_token_and_its_key_is_not_shown(hub):
    result = modelprint.compare(f"{hub.url}/owner/base", f"{hub.url}/owner/tuned/f16.gguf?sig=hunter2")
    assert result.verdict == "derived"
    assert "hunter2" not in result.model_dump_json()
    assert not any("Authorization" in headers for _, headers in hub.requests)


def test_faults_of_a_server_are_named(hub, refused):
    assert "spelling" in refused("compare", "owner/base", "nobody/nothing")
    assert "serves no model" in refused("compare", "owner/base", f"{hub.url}/v1")
    hub.takes_ranges = False
    assert "ignores ranges" in refused("compare", "owner/base", "owner/tuned")
