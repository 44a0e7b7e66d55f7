"""Quantised layers in safetensors files, as the plain weights that they stand for.

Each reader takes the tensors of one layer, by what follows the layer's name, and removes those that it uses.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from modelprint.checkpoints.tensors import Weight, Weights

Settings = Mapping[str, Any]
_AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]  # of the eight values in a word


def method_of(config: Settings) -> str | None:
    """MLX has a field of its own, and names no method."""
    stated = config.get("quantization_config") or config.get("quantization")
    return str(stated.get("quant_method", "mlx" if "bits" in stated else "bitsandbytes")) if stated else None


def unpacked(weights: Weights, config: Settings) -> Weights:
    """A layer in any other packing stays as it is."""
    if not (reader := _READERS.get(method_of(config) or "")):
        return weights
    settings, layers = (
        config.get("quantization") or config["quantization_config"],
        defaultdict[str, Weights](dict),
    )
    for name, weight in weights.items():
        layer, marker, rest = name.partition(".weight.")  # bitsandbytes nests its state
        layer, part = (layer, f"weight.{rest}") if marker else name.rpartition(".")[::2]
        layers[layer][part] = weight
    for layer, parts in layers.items():
        if plain := reader(
            parts, settings | own if isinstance(own := settings.get(layer), dict) else settings
        ):
            parts["weight"] = plain
    return {
        f"{layer}.{part}".lstrip("."): one for layer, parts in layers.items() for part, one in parts.items()
    }


def _integers(words: np.ndarray, bits: int, count: int | None = None) -> np.ndarray:
    """Along the last axis, which is one stream of bits, with the lowest first."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    if 8 % bits == 0:
        values = (octets[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8(2**bits - 1)
    else:
        stream = np.unpackbits(octets, axis=-1, bitorder="little")
        stream = stream[..., : stream.shape[-1] // bits * bits].reshape(len(words), -1, bits)
        values = np.packbits(stream, axis=-1, bitorder="little")
    return values.reshape(len(words), -1)[:, :count].astype(np.float32)


def _spread(groups: np.ndarray, width: int, size: int | None = None) -> np.ndarray:
    """From a value for each group of a row to one for each weight."""
    return groups.repeat(size or math.ceil(width / groups.shape[1]), axis=1)[:, :width]


def _mlx(parts: Weights, settings: Settings) -> Weight | None:
    if not parts.keys() >= {"weight", "scales", "biases"}:
        return None
    packed, scales, biases = (parts.pop(name) for name in ("weight", "scales", "biases"))
    bits, width = int(settings["bits"]), 32 * packed.shape[-1] // int(settings["bits"])

    def rows(*span: int) -> np.ndarray:
        scale, bias = (_spread(one.rows(*span), width) for one in (scales, biases))
        return _integers(packed.rows(*span), bits) * scale + bias

    return Weight((*packed.shape[:-1], width), f"MLX {bits}-bit", rows)


def _gptq(parts: Weights, settings: Settings) -> Weight | None:
    """Its matrices are [inputs, outputs], so any row takes the whole layer."""
    layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    if not parts.keys() >= {"qweight", "qzeros", "scales"} or layout not in ("gptq", "gptq_v2"):
        return None
    packed, zeros, scales, groups = (
        parts.pop(name, None) for name in ("qweight", "qzeros", "scales", "g_idx")
    )
    assert packed and zeros and scales
    bits, width = int(settings["bits"]), 32 * packed.shape[0] // int(settings["bits"])

    def rows(start: int, stop: int) -> np.ndarray:
        group = groups.whole() if groups else np.arange(width) // math.ceil(width / scales.shape[0])
        zero = (
            _integers(zeros.whole(), bits) + (layout == "gptq")
        ) % 2**bits  # its first format stores one less
        zero, scale = (one.T[start:stop, group] for one in (zero, scales.whole()))
        return (_integers(packed.whole().T[start:stop], bits) - zero) * scale

    return Weight((packed.shape[1], width), f"GPTQ {bits}-bit", rows)


def _awq(parts: Weights, settings: Settings) -> Weight | None:
    is_gemm = str(settings.get("version", "gemm")).lower() == "gemm" and settings.get("bits", 4) == 4
    if not (parts.keys() >= {"qweight", "qzeros", "scales"} and is_gemm):
        return None
    packed, zeros, scales = (parts.pop(name) for name in ("qweight", "qzeros", "scales"))
    width = packed.shape[0]

    def rows(start: int, stop: int) -> np.ndarray:
        def outputs(words: Weight) -> np.ndarray:
            values = _integers(words.whole()[:, start // 8 : math.ceil(stop / 8)], 4)
            ordered = values.reshape(len(values), -1, 8)[..., _AWQ_ORDER].reshape(values.shape)
            return ordered.T[start % 8 :][: stop - start]

        return (outputs(packed) - _spread(outputs(zeros), width)) * _spread(
            scales.whole().T[start:stop], width
        )

    return Weight((scales.shape[1], width), "AWQ 4-bit", rows)


def _bitsandbytes(parts: Weights, _: Settings) -> Weight | None:
    if parts.keys() >= {"weight", "SCB"}:
        octets, maxima = parts.pop("weight"), parts.pop("SCB")
        parts.pop("weight_format", None)
        return Weight(
            octets.shape,
            "LLM.int8",
            lambda a, b: octets.rows(a, b) * maxima.whole()[a:b, None] / np.float32(127),
        )
    if not (key := next((name for name in parts if name.startswith("weight.quant_state.")), None)):
        return None
    state, packed = json.loads(parts.pop(key).whole().tobytes()), parts.pop("weight")
    own = {
        name.removeprefix("weight."): parts.pop(name) for name in list(parts) if name.startswith("weight.")
    }
    if packed.kind != "U8" or packed.shape[1:] != (1,):
        raise ValueError("its 4-bit weights are stored in another type than bytes")
    width = state["shape"][-1]

    def rows(start: int, stop: int) -> np.ndarray:
        maxima = own["absmax"].whole()
        if "nested_absmax" in own:
            scales = own["nested_absmax"].whole().repeat(state["nested_blocksize"])[: len(maxima)]
            maxima = own["nested_quant_map"].whole()[maxima] * scales + np.float32(state["nested_offset"])
        places = np.arange(start * width, stop * width)
        octets = packed.rows(places[0] // 2, places[-1] // 2 + 1)
        codes = np.hstack([octets >> 4, octets & 15]).ravel()[places[0] % 2 :][: len(places)]
        return (own["quant_map"].whole()[codes] * maxima[places // state["blocksize"]]).reshape(-1, width)

    return Weight(tuple(state["shape"]), str(state["quant_type"]).upper(), rows)


def _scaled(parts: Weights, settings: Settings) -> Weight | None:
    """compressed-tensors, and FP8: a scale for the layer, for each row or group, or for each block."""
    name = next((name for name in ("weight_scale", "weight_scale_inv") if name in parts), None)
    stored = parts.get("weight_packed") or parts.get("weight")
    is_packed = bool(stored and stored.kind == "I32" and "weight_shape" in parts)
    if not (name and stored and (is_packed or stored.kind in ("I8", "F8_E4M3", "F8_E5M2"))):
        return None
    shape = tuple(parts.pop("weight_shape").whole().tolist()) if is_packed else stored.shape
    if len(shape) != 2:
        return None
    scales, zeros, groups = (parts.pop(one, None) for one in (name, "weight_zero_point", "weight_g_idx"))
    for unused in ("weight_packed", "input_scale", "input_zero_point"):  # activations stay in full precision
        parts.pop(unused, None)
    (height, width), block = shape, settings.get("weight_block_size") or (None, None)
    bits = 32 * stored.shape[1] // width

    @cache
    def grid(one: Weight) -> np.ndarray:
        """[rows, groups]"""
        values = one.whole().reshape(one.shape[0] if one.shape else 1, -1)
        if one.kind == "I32":  # packed down the rows
            values = _integers(values.T, bits, height).T - 2 ** (bits - 1)
        return _spread(values.T, height, block[0]).T

    def rows(start: int, stop: int) -> np.ndarray:
        def each(one: Weight | None) -> np.ndarray | int:
            if not one:
                return 0
            part = grid(one)[start:stop]
            return part[:, groups.whole()] if groups else _spread(part, width, block[1])

        values = stored.rows(start, stop)
        values = _integers(values, bits, width) - 2 ** (bits - 1) if is_packed else values.astype(np.float32)
        return (values - each(zeros)) * each(scales)

    return Weight(shape, f"packed {bits}-bit" if is_packed else f"scaled {stored.kind}", rows)


_READERS: dict[str, Callable[[Weights, Settings], Weight | None]] = {
    "mlx": _mlx,
    "gptq": _gptq,
    "awq": _awq,
    "bitsandbytes": _bitsandbytes,
    **dict.fromkeys(("compressed-tensors", "fp8", "fbgemm_fp8"), _scaled),
}
