"""Write Llama and GPT-2 models with byte-level BPE tokenizers as GGUF, for llama.cpp to quantise."""

import json
import subprocess
from pathlib import Path

import gguf
import torch


def export(model, tokenizer, path: Path) -> None:
    config = model.config
    is_llama = config.model_type == "llama"
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    _describe_network(writer, config, is_llama)
    _describe_tokenizer(writer, tokenizer, "smollm" if is_llama else "gpt-2")
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        weight = _llama_layout(name, weight, config) if is_llama else _gpt2_layout(name, weight)
        dtype = torch.float16 if weight.ndim == 2 and "wpe" not in name else torch.float32
        stored = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(stored, weight.detach().to(dtype).contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(source: Path, destination: Path, recipe: str) -> None:
    subprocess.run(["llama-quantize", source, destination, recipe], check=True, capture_output=True)


def _describe_network(writer: gguf.GGUFWriter, config, is_llama: bool) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_vocab_size(config.vocab_size)
    if is_llama:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_dimension_count(config.head_dim)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    else:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)


def _describe_tokenizer(writer: gguf.GGUFWriter, tokenizer, splitter: str) -> None:
    kinds = dict.fromkeys(tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    writer.add_token_types([kinds.get(i, gguf.TokenType.NORMAL) for i in range(len(tokenizer))])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def _llama_layout(name: str, weight: torch.Tensor, config) -> torch.Tensor:
    """llama.cpp rotates neighbouring channels of a head; transformers rotates its two halves."""
    if "q_proj" not in name and "k_proj" not in name:
        return weight
    return weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)


def _gpt2_layout(name: str, weight: torch.Tensor) -> torch.Tensor:
    """GPT-2 stores its projections as [in, out]."""
    return weight.T if weight.ndim == 2 and ".c_" in name else weight
