"""Find a checkpoint's MLP neurons, and the inputs that they can be shown, from the tensors' names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from modelprint.checkpoints.checkpoint import Checkpoint, naming_faults
from modelprint.checkpoints.packed import method_of
from modelprint.checkpoints.tensors import Weight
from modelprint.errors import ModelprintError

LEAST_NEURONS = 8
READ_THROUGH = 1 << 14  # values between two wanted rows, below which one read takes both

# The matrix that feeds an MLP's neurons. Of a gated MLP's two, the first kind that it has is used.
_GATES = r"gate_proj|w1|wi_0|w_0|ffn_gate(_shexp|_exps|\.\d+)?|proj_up_gate"
_FUSED = r"gate_up_proj|input_linear|ffn_gate_up_exps|w12|weights_in|Wi"
_PLAIN = (
    r"up_proj|fc1|c_fc|dense_h_to_4h|fc_in|wi|lin1|linear1|pwconv1|intermediate([._]dense)?|linear_fc1"
    r"|ffn_up(_shexp|_exps|\.\d+)?|ffn(\.0)?|ff\.layer_1|feed_forward\.key|channel_mix_key"
)
_MLP = re.compile(
    rf"(?P<owner>(.*\.)?\d+\.(.*?\.)??)((?P<gate>{_GATES})|(?P<fused>{_FUSED})|{_PLAIN})(\.weight)?"
)
_MIXER = re.compile(r"(?P<owner>.*\d+\.)(mixer\.in_proj|ssm_in)\.weight")  # Mamba has no MLP
_ATTENTION = re.compile(r"att(n|ention)|norm|router|adapter", re.IGNORECASE)
_LAYER = re.compile(r".*?(?<![^.])\d+\.((layers?|blocks)\.\d+\.)?")
_OTHER_TOWER = re.compile(r"vision|visual|audio_(tower|encoder|embed)|^v\.")
_TOKENS = re.compile(
    r"(.*\.)?(embed_tokens|wte|embed_in|word_embeddings|token_embd|tok_embeddings|token_embeddings?|shared"
    r"|embeddings?|word_embedding|tokens_embed|input_embedding|w)\.weight"
)
_PATCHES = re.compile(
    r".*(patch_embed\w*(\.proj\w*)?|(feature_projection|convolution_embeddings)\.projection|conv2)\.weight"
)
_WIDENING = re.compile(r".*(embeddings_project|embedding_hidden_mapping_in|project_in)\.weight")
# The norm that an MLP reads, by priority. Its gain can trade places with the MLP's own weights.
_NORMS = (
    "pre_feedforward_layernorm ffn_norm post_attention_layernorm ln_2 layernorm_after norm2 layer_norm2 "
    "final_layer_norm pre_ff_layernorm norm_2 ln2 ln_mlp mlp_norm input_layernorm ln_1 attn_norm layer_norm "
    "norm"
).split()
_GAIN_LESS_ONE = re.compile(r"(recurrent_|vault|t5|pali)?gemma[23]?(_text)?|nemotron|qwen(3_next|3_5|4).*")


@dataclass(frozen=True, eq=False)
class Block:
    """The neurons of one MLP, or of one expert."""

    name: str
    layer: int
    weight: Weight
    count: int
    width: int
    norm: Weight | None
    gain_offset: int
    first_row: int = 0
    stride: int = 0  # not 0 if the neurons are columns, at every so many

    def stored(self, places: np.ndarray) -> np.ndarray:
        """[places, width]. They are in order, and all between them is read too."""
        if self.stride:
            return self.weight.rows(self.first_row, self.first_row + self.width).T[self.stride * places]
        each = self.width // self.weight.shape[-1]  # a convolution has several rows for each neuron
        start, stop = int(places[0]), int(places[-1]) + 1
        rows = self.weight.rows(self.first_row + each * start, self.first_row + each * stop).reshape(
            -1, self.width
        )
        return rows if len(rows) == len(places) else rows[places - start]

    def rows(self, places: np.ndarray) -> np.ndarray:
        """[places, width], with the norm's gain. A LayerNorm hides each row's mean, so that goes."""
        with naming_faults(self.name), np.errstate(all="ignore"):
            rows = self.stored(places) * self._gain
            means = rows.mean(1, keepdims=True)
            rows -= means
        rows[~np.isfinite(means[:, 0])] = 0
        return rows

    @cached_property
    def _gain(self) -> np.ndarray:
        return self.norm.whole() + self.gain_offset if self.norm else np.ones(1, np.float32)


@dataclass(frozen=True, eq=False)
class Tower:
    """A stack of layers. Its anchors are inputs with a name: tokens, or the pixels of a patch."""

    checkpoint: Checkpoint
    blocks: list[Block]
    inputs: Weight | None
    is_text: bool
    is_named: bool  # False if its blocks are just all its matrices, as in a convolutional network
    widening: Weight | None = None  # between narrow embeddings and the layers
    _embedded: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def layers(self) -> int:
        return self.blocks[-1].layer + 1

    @cached_property
    def width(self) -> int:
        """Of the anchors."""
        if self.widening or not self.inputs:
            return self.widening.shape[0] if self.widening else 0
        return self.inputs.shape[-1 if self.is_text else 0]

    @cached_property
    def anchor_count(self) -> int:
        """0 if no neuron reads them."""
        if not self.inputs or all(block.width != self.width for block in self.blocks):
            return 0
        return math.prod(self.inputs.shape) // self.inputs.shape[-1 if self.is_text else 0]

    @cached_property
    def anchors(self) -> dict[str, int]:
        """Empty for a language model without its tokenizer."""
        if not (self.is_text and self.anchor_count):
            return {f"input {index} of {self.anchor_count}": index for index in range(self.anchor_count)}
        return {token: at for token, at in self.checkpoint.vocabulary.items() if 0 <= at < self.anchor_count}

    def embed(self, places: Sequence[int]) -> np.ndarray:
        """[anchors, width]"""
        if wanted := sorted(set(places) - self._embedded.keys()):
            with naming_faults(self.checkpoint.name):
                rows = np.nan_to_num(self._read(np.array(wanted)), posinf=0, neginf=0)
            self._embedded.update(zip(wanted, rows, strict=True))
        return np.array([self._embedded[place] for place in places])

    def _read(self, wanted: np.ndarray) -> np.ndarray:
        inputs = self.inputs
        assert inputs
        if not self.is_text:
            return inputs.whole().reshape(self.width, -1).T[wanted]
        runs = np.split(wanted, 1 + np.flatnonzero(np.diff(wanted) > 1 + READ_THROUGH // self.width))
        parts = self.checkpoint.map(
            lambda run: inputs.rows(int(run[0]), int(run[-1]) + 1)[run - run[0]], runs
        )
        return np.concatenate(parts) @ self.widening.whole().T if self.widening else np.concatenate(parts)


def towers(checkpoint: Checkpoint) -> list[Tower]:
    """The language model first, if it has a vision tower beside it."""
    names = sorted(checkpoint.weights, key=_natural)
    others = [name for name in names if _OTHER_TOWER.search(name)]
    groups = [[name for name in names if not _OTHER_TOWER.search(name)], others]
    found = [tower for group in groups if (tower := _tower(checkpoint, group, by_name=True))]
    found = found or list(filter(None, [_tower(checkpoint, names, by_name=False)]))
    used = (one for tower in found[:1] for one in (tower.inputs, *(block.weight for block in tower.blocks)))
    if not found or any(weight and weight.is_integer for weight in used):
        method = method_of(checkpoint.config)
        raise ModelprintError(
            f"{checkpoint.name} is quantised by {method:.30}, in a layout that modelprint cannot read; give "
            "a copy that is not quantised"
            if method
            else f"{checkpoint.name} has no layers of floating-point weights; give the whole model, with its "
            "config.json"
        )
    return found


def _tower(checkpoint: Checkpoint, names: list[str], *, by_name: bool) -> Tower | None:
    weights = checkpoint.weights
    matrices = [name for name in names if len(weights[name].shape) > 1]
    tokens = next((name for name in matrices if _TOKENS.fullmatch(name) and "patch" not in name), None)
    inputs = tokens or next(filter(_PATCHES.fullmatch, matrices), None)
    if by_name:
        chosen = _mlp_matrices(matrices)
    else:  # a convolutional network, or names that we do not know
        inner = (name for name in matrices if name != inputs and not weights[name].is_integer)
        chosen = [
            name for name in inner if not re.search("att(n|ention)|embed(ding)?s?.weight|lm_head", name)
        ]
    token_width, blocks = weights[tokens].shape[-1] if tokens else 0, list[Block]()
    for prefix, members in groupby(chosen, _layer_of if by_name else str):
        layer = blocks[-1].layer + 1 if blocks else 0
        blocks += [one for name in members for one in _blocks(checkpoint, name, prefix, layer, token_width)]
    widening = next(filter(_WIDENING.fullmatch, matrices), "")
    tower = Tower(checkpoint, blocks, weights.get(inputs or ""), bool(tokens), by_name, weights.get(widening))
    return tower if blocks else None


def _mlp_matrices(names: list[str]) -> list[str]:
    found = [one for one in map(_MLP.fullmatch, names) if one and not _ATTENTION.search(one["owner"])]
    gated = {one["owner"] for one in found if one["gate"]}
    chosen = [one[0] for one in found if one["gate"] or one["owner"] not in gated]
    return chosen or list(filter(_MIXER.fullmatch, names))


def _blocks(checkpoint: Checkpoint, name: str, prefix: str, layer: int, token_width: int) -> list[Block]:
    weight, config = checkpoint.weights[name], checkpoint.config
    family = str((config.get("text_config") or config).get("model_type"))
    match, norm = _MLP.fullmatch(name), _norm(checkpoint, prefix)
    if len(weight.shape) > 2 + bool(match):
        experts, count, width, stride = 1, weight.shape[0], math.prod(weight.shape[1:]), 0
    else:
        experts, count, width = (1, *weight.shape)[-3:]
        # GPT-2 and some experts are stored as [inputs, neurons].
        stride = int(count == token_width and (width != count or family == "gpt2"))
        count, width = (width, count) if stride else (count, width)
    size = weight.height // max(1, experts)
    down = checkpoint.weights.get(name.replace("ffn_up", "ffn_down")) if "ffn_up" in name else None
    if (match and match["fused"]) or (down and 2 * down.shape[-1] == count):  # llama.cpp leaves Phi-3's fused
        count, stride = count // 2, 2 * stride if family == "gpt_oss" else stride  # which alternates the two
    norm = norm if norm and norm.shape == (width,) else None
    offset = int(bool(_GAIN_LESS_ONE.fullmatch(family)) and not _OTHER_TOWER.search(name))
    return [
        Block(
            f"{name} of {checkpoint.name}", layer, weight, count, width, norm, offset, expert * size, stride
        )
        for expert in range(experts * (min(count, width) >= LEAST_NEURONS))
    ]


def _norm(checkpoint: Checkpoint, prefix: str) -> Weight | None:
    def own(name: str) -> Weight | None:
        found = checkpoint.weights.get(f"{prefix}{name}.weight")
        return found if found and len(found.shape) == 1 else None

    if (own("post_feedforward_layernorm") or own("post_ffw_norm")) and not any(map(own, _NORMS[:2])):
        return None  # as in OLMo 2, whose norms follow their layers
    return next(filter(None, map(own, _NORMS)), None)


def _layer_of(name: str) -> str:
    return found[0] if (found := _LAYER.match(name)) else ""


def _natural(name: str) -> tuple[bool, list[tuple[int, str]]]:
    parts = [
        (int(part), "") if part.isdecimal() and len(part) < 9 else (-1, part) for part in name.split(".")
    ]
    return "decoder" in name, parts
