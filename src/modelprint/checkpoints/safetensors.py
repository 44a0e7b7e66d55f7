"""The safetensors format: eight bytes of length, a header in JSON, and the data."""

import json
import math
from collections.abc import Callable

import numpy as np

from modelprint.checkpoints.folders import MAX_DOCUMENT_BYTES, Blob
from modelprint.checkpoints.tensors import Weight, Weights


def _eight_bit_values(exponent_bits: int) -> np.ndarray:
    """Of each byte. NumPy has no such types, and ml_dtypes takes longer to import than a comparison does."""
    octets, fraction_bits = np.arange(256), 7 - exponent_bits
    exponent, fraction = (octets & 127) >> fraction_bits, octets % 2**fraction_bits / 2**fraction_bits
    size = (fraction + (exponent > 0)) * 2.0 ** (exponent.clip(1) + 1 - 2 ** (exponent_bits - 1))
    return np.where(octets > 127, -size, size).astype(np.float32)


_INTEGERS = {f"{sign}{8 * size}": f"<{sign.lower()}{size}" for sign in "IU" for size in (1, 2, 4, 8)}
# How each type is held, and how it becomes float32.
_TYPES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    **{name: (dtype, np.asarray) for name, dtype in (_INTEGERS | {"BOOL": "?"}).items()},
    **{f"F{8 * size}": (f"<f{size}", lambda held: held.astype(np.float32, copy=False)) for size in (2, 4, 8)},
    "BF16": ("<u2", lambda held: np.left_shift(held, 16, dtype=np.uint32).view(np.float32)),
    "F8_E4M3": ("u1", _eight_bit_values(4).take),
    "F8_E5M2": ("u1", _eight_bit_values(5).take),
    "F8_E8M0": ("u1", lambda held: np.exp2(held.astype(np.float32) - 127)),
}


def read(blob: Blob) -> Weights:
    length = int.from_bytes(blob.read(0, 8), "little")
    if length > min(MAX_DOCUMENT_BYTES, blob.size - 8):
        raise ValueError("its header is cut short")
    header = json.loads(blob.read(8, 8 + length))
    return {
        name: _weight(blob, 8 + length, entry) for name, entry in header.items() if name != "__metadata__"
    }


def _weight(blob: Blob, data: int, entry: dict[str, list[int]]) -> Weight:
    kind, shape = str(entry["dtype"]), tuple(map(int, entry["shape"]))
    if kind not in _TYPES:
        raise ValueError(f"it has numbers of the type {kind:.20}, which modelprint cannot read")
    dtype, widen, (first, end) = np.dtype(_TYPES[kind][0]), _TYPES[kind][1], entry["data_offsets"]
    if min((first, *shape)) < 0 or end - first != math.prod(shape) * dtype.itemsize:
        raise ValueError("its header contradicts itself")
    if data + end > blob.size:
        raise ValueError("it is cut short")
    width = shape[-1] if shape else 1

    def rows(start: int, stop: int) -> np.ndarray:
        stored = blob.read(*(data + first + row * width * dtype.itemsize for row in (start, stop)))
        return widen(np.frombuffer(stored, dtype).reshape(stop - start, width))

    return Weight(shape, kind, rows)
