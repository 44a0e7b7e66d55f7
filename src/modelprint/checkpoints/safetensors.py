"""The safetensors format: eight bytes of length, a header in JSON, and the data."""

import json
import math

import ml_dtypes
import numpy as np

from modelprint.checkpoints.folders import MAX_DOCUMENT_BYTES, Blob
from modelprint.checkpoints.tensors import Weight, Weights

_FLOATS = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E5M2": ml_dtypes.float8_e5m2, "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}  # fmt: skip
_INTEGERS = {f"{sign}{8 * size}": f"<{sign.lower()}{size}" for sign in "IU" for size in (1, 2, 4, 8)}
_TYPES = _FLOATS | _INTEGERS | {"BOOL": "?"}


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
    dtype, (first, end) = np.dtype(_TYPES[kind]), entry["data_offsets"]
    if min((first, *shape)) < 0 or end - first != math.prod(shape) * dtype.itemsize:
        raise ValueError("its header contradicts itself")
    if data + end > blob.size:
        raise ValueError("it is cut short")
    width = shape[-1] if shape else 1

    def rows(start: int, stop: int) -> np.ndarray:
        stored = blob.read(*(data + first + row * width * dtype.itemsize for row in (start, stop)))
        values = np.frombuffer(stored, dtype).reshape(stop - start, width)
        return values.astype(np.float32) if kind in _FLOATS else values

    return Weight(shape, kind, rows)
