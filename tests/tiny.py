"""Small random models of real architectures, with a real tokenizer."""

import copy
import string
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from modelprint.methods.probes.words import CATEGORIES
from modelprint.models.language import LanguageModel

WORDS = [word for words in CATEGORIES.values() for word in words]
WINDOW = 12
CHAT_TOKENS = 6000
TEMPLATE = "{% for turn in messages %}<end>{{ turn.role }}\n{{ turn.content }}{% endfor %}"

_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
_GPT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ARCHITECTURES = {
    "llama": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "phi": _LLAMA,
    "phi3": _LLAMA,
    "gemma": _LLAMA,
    "gemma2": _LLAMA | {"sliding_window": WINDOW, "final_logit_softcapping": 5.0},
    "gemma3_text": _LLAMA | {"sliding_window": WINDOW},
    "mistral": _LLAMA | {"sliding_window": WINDOW},
    "mixtral": _LLAMA | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": _LLAMA | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "gpt2": _GPT,
    "gpt_neox": _GPT | {"intermediate_size": 64},
    "gpt_neo": _GPT | {"attention_types": [[["global", "local"], 1]], "window_size": WINDOW},
    "opt": _GPT | {"ffn_dim": 64, "word_embed_proj_dim": 32},
    "bloom": _GPT,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


@cache
def tokenizer(size=2000):
    """Byte-level BPE. At full size every category word is one token; at 257 none is."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    replies = [f"{space}{word.capitalize()}" for word in WORDS for space in ("", " ") if size == CHAT_TOKENS]
    backend.train_from_iterator([" " + " ".join([*WORDS, *string.ascii_lowercase]), *replies], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", bos_token="<end>")


def pair(seed, architecture="llama", tokens=2000, **changes):
    """(model, tokenizer). Large weights make it opinionated, as a trained model is."""
    settings = {"vocab_size": len(tokenizer(tokens)), "initializer_range": 0.4, "tie_word_embeddings": False}
    settings |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(seed)
    config = AutoConfig.for_model(architecture, **ARCHITECTURES[architecture] | settings | changes)
    return AutoModelForCausalLM.from_config(config).eval(), tokenizer(tokens)


def chatting(seed, template=TEMPLATE):
    """A pair whose tokenizer has the template, and the capitalised words that open a reply."""
    words = copy.deepcopy(tokenizer(CHAT_TOKENS))
    words.chat_template = template
    return pair(seed, tokens=CHAT_TOKENS)[0], words


def language_model(seed, architecture="llama", **changes):
    network, words = pair(seed, architecture, **changes)
    return LanguageModel(network.requires_grad_(False), words, architecture)


@torch.no_grad()
def nudged(model, size, seed=0):
    """A derivative: the same weights, plus noise of this relative size."""
    network, generator = copy.deepcopy(model[0]), torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        weight += size * weight.std() * torch.randn(weight.shape, generator=generator)
    return network, model[1]


def saved(model, folder):
    for part in model:
        part.save_pretrained(folder)
    return str(folder)
