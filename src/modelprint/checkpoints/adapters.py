"""PEFT adapters: the base model that one names, and that model's weights with LoRA's change."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modelprint.checkpoints.files import ADAPTER_CONFIG
from modelprint.checkpoints.folders import Folder
from modelprint.checkpoints.tensors import Weight, Weights
from modelprint.errors import ModelprintError
from modelprint.locations import address, on_disk

_IN_HUB_CACHE = re.compile(r"models--(?P<repo>[\w.-]+)[/\\]snapshots[/\\](?P<commit>[0-9a-f]{40})")
_WHOLE_TABLE = re.compile(
    r".*\.(embed_(tokens|in|out)|wte|word_embeddings|lm_head)(\.\w*(base_layer|module))*\.weight"
)
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def settings_of(name: str, folder: Folder) -> dict[str, Any]:
    try:
        return dict(json.loads(folder.document(ADAPTER_CONFIG) or b""))
    except (ValueError, TypeError) as error:
        raise ModelprintError(f"the adapter_config.json of {name} is damaged; repair it") from error


def base_of(name: str, settings: Mapping[str, Any]) -> str:
    base = settings.get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise ModelprintError(f"the adapter {name} names no base model; name one with --adapter-base")
    if on_disk(base):
        return base
    if cached := _IN_HUB_CACHE.search(base):
        return f"{cached['repo'].replace('--', '/')}@{cached['commit']}"
    if not _HUB_ID.fullmatch(base):
        raise ModelprintError(
            f"the base model of the adapter {name} is {address(base) or base}, a path on the machine that "
            "trained it; name that model with --adapter-base"
        )
    return f"{base}@{settings['revision']}" if settings.get("revision") else base


def misfit(adapter: str, base: str, cause: str) -> ModelprintError:
    return ModelprintError(
        f"the adapter {adapter} does not fit its base model {base} ({cause}); "
        "check its adapter_config.json, or merge it where it was trained and give the result"
    )


def tokens_of(adapter: Weights) -> int | None:
    """The size of the vocabulary that it was trained with, if it holds whole embeddings or a whole head."""
    return next((weight.shape[0] for key, weight in adapter.items() if _WHOLE_TABLE.fullmatch(key)), None)


def applied(base: Weights, adapter: Weights, settings: Mapping[str, Any]) -> Weights:
    """Other kinds of adapter leave the base's weights as they are. Raises ValueError if it does not fit."""
    changed, suffix = dict(base), ".lora_A.weight"
    if not adapter:
        raise ValueError("it has no tensors")
    for key in (key for key in adapter if key.endswith(suffix)):
        layer = key.removesuffix(suffix).removeprefix("base_model.model.")
        # A checkpoint may lack the prefix that its model has.
        name = next(
            (f"{one}.weight" for one in (layer, layer.partition(".")[2]) if f"{one}.weight" in base), ""
        )
        down, up = adapter[key], adapter.get(key.replace("lora_A", "lora_B"))
        if not name and layer.endswith(("lm_head", ".experts", ".experts.base_layer")):
            continue  # tied to the embeddings, or stored under other names
        if not (name and up):
            raise ValueError(f"nothing matches {key}")
        changed[name] = _with_lora(base[name], down, up, settings)
    return changed


def _with_lora(weight: Weight, down: Weight, up: Weight, settings: Mapping[str, Any]) -> Weight:
    shape, rank = (up.shape[0], down.shape[-1]), down.shape[0]
    if len(weight.shape) != 2 or weight.shape not in (shape, shape[::-1]):
        return weight  # a convolution, or a head with added tokens
    is_transposed = weight.shape != shape or (shape[0] == shape[1] and settings.get("fan_in_fan_out"))
    scale = settings.get("lora_alpha", 8) / (math.sqrt(rank) if settings.get("use_rslora") else rank)

    def rows(start: int, stop: int) -> np.ndarray:
        first, second = (down.whole().T, up.whole().T) if is_transposed else (up.whole(), down.whole())
        return weight.rows(start, stop) + np.float32(scale) * first[start:stop] @ second

    return replace(weight, rows=rows)
