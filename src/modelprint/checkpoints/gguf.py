"""The GGUF format. The `gguf` package's own reader needs the whole file, and seconds for its vocabulary."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from modelprint.checkpoints.folders import MAX_DOCUMENT_BYTES, Blob
from modelprint.checkpoints.tensors import Weight, Weights

CHUNK = 1 << 20
COPY_CHUNK = 1 << 26
_STRING, _ARRAY = gguf.GGUFValueType.STRING, gguf.GGUFValueType.ARRAY
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # by GGUFValueType


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: gguf.GGMLQuantizationType
    offset: int  # from the start of the data

    @property
    def row_bytes(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.kind]
        return self.shape[-1] // values * size

    @property
    def size(self) -> int:
        return math.prod(self.shape[:-1]) * self.row_bytes


@dataclass
class _Cursor:
    blob: Blob
    held: bytes = b""
    at: int = 0

    def take(self, count: int) -> bytes:
        start, self.at = self.at, self.at + count
        if self.at > len(self.held):
            if self.at > min(self.blob.size, MAX_DOCUMENT_BYTES):
                raise ValueError("its header is cut short")
            self.held += self.blob.read(len(self.held), self.at + max(CHUNK, len(self.held) // 8))
        return self.held[start : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self) -> str:
        return self.take(self.number(8)).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            return struct.unpack(f"<{_SCALARS[kind]}", self.take(struct.calcsize(_SCALARS[kind])))[0]
        kind, count = self.number(4), self.number(8)
        if kind == _STRING:
            return [self.text() for _ in range(count)]
        return self.take(count * struct.calcsize(_SCALARS[kind]))  # nothing here reads these


class File:
    def __init__(self, blob: Blob) -> None:
        self.blob, cursor = blob, _Cursor(blob, at=4)
        if cursor.number(4) not in (2, 3):
            raise ValueError("it is a GGUF file of an old version, or big-endian")
        tensors, fields = cursor.number(8), cursor.number(8)
        self.fields = {cursor.text(): cursor.value(cursor.number(4)) for _ in range(fields)}
        self.fields_end = cursor.at
        self.entries = [self._entry(cursor) for _ in range(tensors)]
        self.alignment = max(1, int(self.fields.get("general.alignment", gguf.GGUF_DEFAULT_ALIGNMENT)))
        self.data = cursor.at + -cursor.at % self.alignment
        if any(self.data + entry.offset + entry.size > blob.size for entry in self.entries):
            raise ValueError("it is cut short")

    @property
    def weights(self) -> Weights:
        return {entry.name: self._weight(entry) for entry in self.entries}

    def _weight(self, entry: _Entry) -> Weight:
        def rows(start: int, stop: int) -> np.ndarray:
            stored = self.blob.read(
                *(self.data + entry.offset + row * entry.row_bytes for row in (start, stop))
            )
            return gguf.dequantize(np.frombuffer(stored, np.uint8).reshape(stop - start, -1), entry.kind)

        return Weight(entry.shape, entry.kind.name, rows)

    @staticmethod
    def _entry(cursor: _Cursor) -> _Entry:
        name, axes = cursor.text(), cursor.number(4)
        if not 1 <= axes <= 4:
            raise ValueError("its header contradicts itself")
        shape = tuple(reversed([cursor.number(8) for _ in range(axes)]))
        return _Entry(name, shape, gguf.GGMLQuantizationType(cursor.number(4)), cursor.number(8))


def join(shards: Sequence[File], path: Path) -> None:
    """Write a model's shards as one file, with the first one's fields."""
    first, entries = shards[0], [(shard, entry) for shard in shards for entry in shard.entries]
    with path.open("wb") as out:
        out.write(
            first.blob.read(0, 8) + struct.pack("<Q", len(entries)) + first.blob.read(16, first.fields_end)
        )
        offset = 0
        for _, entry in entries:
            name, axes = entry.name.encode(), entry.shape[::-1]
            out.write(struct.pack("<Q", len(name)) + name)
            out.write(struct.pack(f"<I{len(axes)}QIQ", len(axes), *axes, entry.kind, offset))
            offset += entry.size + -entry.size % first.alignment
        for shard, entry in entries:
            out.write(bytes(-out.tell() % first.alignment))
            start = shard.data + entry.offset
            for at in range(start, start + entry.size, COPY_CHUNK):
                out.write(shard.blob.read(at, min(at + COPY_CHUNK, start + entry.size)))
