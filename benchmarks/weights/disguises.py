"""Ways to hide where a Llama or a GPT-2 comes from. The first four leave its outputs as they were."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast


@dataclass(frozen=True)
class Names:
    """Within a layer. Matrices are [outputs, inputs] here, whatever the file has."""

    layers: str
    embedding: str
    final_norm: str
    readers: dict[str, list[str]]  # each norm, with the matrices that read it
    mixer: str  # the attention's output
    up: list[str]
    down: str
    neurons: str  # in the config


LLAMA = Names(
    "model.layers",
    "model.embed_tokens.weight",
    "model.norm",
    {
        "input_layernorm": [f"self_attn.{one}_proj" for one in "qkv"],
        "post_attention_layernorm": ["mlp.gate_proj", "mlp.up_proj"],
    },
    "self_attn.o_proj",
    ["mlp.gate_proj", "mlp.up_proj"],
    "mlp.down_proj",
    "intermediate_size",
)
GPT2 = Names(
    "transformer.h",
    "transformer.wte.weight",
    "transformer.ln_f",
    {"ln_1": ["attn.c_attn"], "ln_2": ["mlp.c_fc"]},
    "attn.c_proj",
    ["mlp.c_fc"],
    "mlp.c_proj",
    "n_inner",
)
HEAD, POSITIONS = "lm_head.weight", "transformer.wpe.weight"


class Disguised:
    def __init__(self, network, tokenizer, seed: int = 0) -> None:
        self.config = network.config.to_dict() | {"tie_word_embeddings": False}
        self.names = GPT2 if network.config.model_type == "gpt2" else LLAMA
        self.tokenizer, self.generator = tokenizer, torch.Generator().manual_seed(seed)
        state = {key: self._turned(key, one).float().clone() for key, one in network.state_dict().items()}
        self.outer = {key: one for key, one in state.items() if not key.startswith(self.names.layers)}
        self.layers = [
            {key.removeprefix(prefix): one for key, one in state.items() if key.startswith(prefix)}
            for prefix in (f"{self.names.layers}.{n}." for n in range(network.config.num_hidden_layers))
        ]

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> str:
        state = self.outer | {
            f"{self.names.layers}.{n}.{key}": one
            for n, layer in enumerate(self.layers)
            for key, one in layer.items()
        }
        depth = {"n_layer" if self.names is GPT2 else "num_hidden_layers": len(self.layers)}
        AutoConfig.for_model(**self.config | depth).save_pretrained(folder)
        tensors = {
            key: self._turned(key, one).to(dtype, copy=True).contiguous() for key, one in state.items()
        }
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        self.tokenizer.save_pretrained(folder)
        return str(folder)

    def with_neurons_permuted(self):
        for layer in self.layers:
            self._keep_neurons(layer, self._order(len(layer[f"{self.names.up[0]}.weight"])))
        return self

    def permuted(self):
        """Its neurons, its heads and its residual channels."""
        for layer in self.with_neurons_permuted().layers:
            self._keep_heads(layer, self._order(self._heads))
        return self._keep_channels(self._order(self._width))

    def rescaled(self):
        """With sign flips: between each norm and its readers, and through Llama's gated neurons."""
        for layer in self.layers:
            for norm, readers in self.names.readers.items():
                self._scale(layer, norm, [f"{one}.weight" for one in readers], self._factors(self._width))
            if self.names is LLAMA:
                factors = self._factors(len(layer["mlp.up_proj.weight"]))
                layer["mlp.up_proj.weight"] *= factors[:, None]
                layer["mlp.down_proj.weight"] /= factors
        return self

    def rotated(self):
        """Its residual stream. The rotation keeps the direction of all ones, which a LayerNorm removes."""
        ones = torch.ones(self._width, 1)
        first, second = (
            torch.linalg.qr(torch.cat([ones, self._noise(self._width, self._width - 1)], 1)).Q
            for _ in range(2)
        )
        rotation = first @ second.T
        groups = [(self.outer, self.names.final_norm, ["lm_head"])]
        groups += [(layer, *pair) for layer in self.layers for pair in self.names.readers.items()]
        for holder, norm, readers in groups:
            self._scale(holder, norm, [f"{one}.weight" for one in readers], 1 / holder[f"{norm}.weight"])
        return self._map_channels(lambda tensor: tensor @ rotation, gains=False)

    def with_reordered_vocabulary(self):
        order = self._order(len(self.outer[HEAD]))
        new_place, spec = order.argsort().tolist(), json.loads(self.tokenizer.backend_tokenizer.to_str())
        spec["model"]["vocab"] = {token: new_place[at] for token, at in spec["model"]["vocab"].items()}
        spec["added_tokens"] = [one | {"id": new_place[one["id"]]} for one in spec["added_tokens"]]
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(spec)))
        self.outer |= {key: self.outer[key][order] for key in (self.names.embedding, HEAD)}
        return self

    def with_vocabulary_of(self, other):
        """Each new token starts as the mean of its old pieces, with noise in place of further training."""
        other = AutoTokenizer.from_pretrained(other) if isinstance(other, str) else other
        texts = other.batch_decode([[token] for token in range(len(other))])
        pieces = [ids or [0] for ids in self.tokenizer(texts, add_special_tokens=False)["input_ids"]]
        starts = torch.tensor([0, *map(len, pieces[:-1])]).cumsum(0)
        flat = torch.tensor([token for ids in pieces for token in ids])
        for key in (self.names.embedding, HEAD):
            table = torch.nn.functional.embedding_bag(flat, self.outer[key], starts)
            self.outer[key] = table + 0.3 * table.std(1, keepdim=True) * self._noise(*table.shape)
        self.tokenizer, self.config["vocab_size"] = other, len(other)
        return self

    def with_random_embeddings(self):
        for key in (self.names.embedding, HEAD):
            self.outer[key] = self.outer[key].std() * self._noise(*self.outer[key].shape)
        return self

    def with_layers_dropped(self):
        """A quarter of them, from the later half."""
        count = len(self.layers)
        del self.layers[count // 2 : count // 2 + max(1, count // 4)]
        return self

    def with_layers_repeated(self):
        count = len(self.layers)
        again = self.layers[count // 3 : max(count // 2, count // 3 + 1)]
        self.layers[count // 2 : count // 2] = [
            {key: one.clone() for key, one in layer.items()} for layer in again
        ]
        return self

    def narrowed(self):
        """To three quarters of its neurons, and about as many of its heads and channels."""
        neurons, heads = len(self.layers[0][f"{self.names.up[0]}.weight"]), self._heads
        kept = max(1, round(0.75 * heads))
        for layer in self.layers:
            self._keep_neurons(layer, self._order(neurons)[: neurons * 3 // 4].sort().values)
            self._keep_heads(layer, self._order(heads)[:kept].sort().values)
        width = self._width * kept // heads
        self._keep_channels(self._order(self._width)[:width].sort().values)
        sizes = {"n_embd": width, "n_head": kept}
        if self.names is LLAMA:
            queries = self.config["num_attention_heads"] * kept // heads
            sizes = {"hidden_size": width, "num_key_value_heads": kept, "num_attention_heads": queries}
        self.config |= sizes | {self.names.neurons: neurons * 3 // 4}
        return self

    def upcycled(self):
        """A Llama to a Mixtral of three experts, each a noisy copy in an order of its own."""
        for layer in self.layers * (self.names is LLAMA):
            dense = [layer.pop(f"mlp.{name}_proj.weight") for name in ("gate", "down", "up")]
            layer["block_sparse_moe.gate.weight"] = 0.02 * self._noise(3, self._width)
            for expert in range(3):
                order = self._order(len(dense[0]))
                for number, one in enumerate((dense[0][order], dense[1][:, order], dense[2][order]), 1):
                    noisy = one + 0.1 * one.std() * self._noise(*one.shape)
                    layer[f"block_sparse_moe.experts.{expert}.w{number}.weight"] = noisy
        if self.names is LLAMA:
            self.config |= {"model_type": "mixtral", "num_local_experts": 3, "architectures": None}
        return self

    def in_every_way(self, other):
        changed = self.with_layers_dropped().with_layers_repeated().narrowed().with_vocabulary_of(other)
        return changed.with_reordered_vocabulary().rotated().rescaled().permuted().upcycled()

    @property
    def _width(self) -> int:
        return self.outer[HEAD].shape[1]

    @property
    def _heads(self) -> int:
        """Groups of heads that share their keys."""
        return self.config["n_head" if self.names is GPT2 else "num_key_value_heads"]

    def _keep_neurons(self, layer: dict, kept) -> None:
        layer |= {key: one[kept] for key, one in layer.items() if key.rpartition(".")[0] in self.names.up}
        layer[f"{self.names.down}.weight"] = layer[f"{self.names.down}.weight"][:, kept]

    def _keep_heads(self, layer: dict, kept) -> None:
        fused, readers = 3 if self.names is GPT2 else 1, next(iter(self.names.readers.values()))
        for key in [key for key in layer if key.rpartition(".")[0] in readers]:
            layer[key] = layer[key].unflatten(0, (fused, self._heads, -1))[:, kept].flatten(0, 2)
        mixer = f"{self.names.mixer}.weight"
        layer[mixer] = layer[mixer].unflatten(1, (self._heads, -1))[:, kept].flatten(1)

    def _keep_channels(self, kept):
        return self._map_channels(lambda tensor: tensor[..., kept], gains=True)

    def _map_channels(self, change, *, gains: bool):
        """`change` acts on the last axis."""
        readers, norms = (
            sum(self.names.readers.values(), ["lm_head"]),
            [*self.names.readers, self.names.final_norm],
        )
        for holder in (self.outer, *self.layers):
            for key, one in holder.items():
                owner, _, part = key.rpartition(".")
                if owner in (self.names.mixer, self.names.down):
                    holder[key] = change(one.T).T if part == "weight" else change(one)
                elif owner in norms:
                    holder[key] = change(one) if gains or part == "bias" else one
                elif key in (self.names.embedding, POSITIONS) or (owner in readers and part == "weight"):
                    holder[key] = change(one)
        return self

    @staticmethod
    def _scale(holder: dict, norm: str, readers: list[str], factors) -> None:
        holder |= {key: one * factors for key, one in holder.items() if key.rpartition(".")[0] == norm}
        holder |= {key: holder[key] / factors for key in readers}

    def _factors(self, count: int):
        return self._noise(count).sign() * self._noise(count).exp()

    def _order(self, count: int):
        return torch.randperm(count, generator=self.generator)

    def _noise(self, *shape: int):
        return torch.randn(shape, generator=self.generator)

    @staticmethod
    def _turned(key: str, tensor):
        """GPT-2 stores its projections as [inputs, outputs]."""
        return tensor.T if re.search(r"\.c_\w+\.weight", key) else tensor


DISGUISES = {
    "permuted": Disguised.permuted,
    "rescaled": Disguised.rescaled,
    "rotated": Disguised.rotated,
    "vocabulary reordered": Disguised.with_reordered_vocabulary,
    "random embeddings, permuted neurons": lambda one: one.with_neurons_permuted().with_random_embeddings(),
    "layers dropped": Disguised.with_layers_dropped,
    "layers repeated": Disguised.with_layers_repeated,
    "narrower": Disguised.narrowed,
    "upcycled": Disguised.upcycled,
}
WITH_ANOTHER_TOKENIZER = {
    "vocabulary replaced": Disguised.with_vocabulary_of,
    "all together": Disguised.in_every_way,
}
