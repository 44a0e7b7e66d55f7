"""A model's weights, config and vocabulary, wherever and however they are stored."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from modelprint.checkpoints import adapters, packed, safetensors, vocabulary
from modelprint.checkpoints.folders import Blob, Folder, LocalBlob
from modelprint.checkpoints.formats import format_of, unreadable
from modelprint.checkpoints.tensors import Weights
from modelprint.checkpoints.vocabulary import Vocabulary
from modelprint.errors import ModelprintError, first_line

T = TypeVar("T")
U = TypeVar("U")
CONNECTIONS = 16
# What torch.compile, DDP, FSDP, activation checkpointing and Lightning leave in a tensor's name.
_WRAPPERS = re.compile(r"(?<![^.])(_orig_mod|_\w+_module|^module)\.")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    name: str
    weights: Weights = field(repr=False)
    config: Mapping[str, Any] = field(repr=False)  # empty for a GGUF file
    read_vocabulary: Callable[[], Vocabulary] = field(repr=False)
    revision: str | None = None
    is_remote: bool = False
    is_adapted: bool = False
    is_restated: bool = False  # its files spell some weights otherwise: packed, or under a wrapper's names

    @cached_property
    def vocabulary(self) -> Vocabulary:
        with naming_faults(f"the tokenizer of {self.name}"):
            return self.read_vocabulary()

    def map(self, read: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return _map(read, items, self.is_remote)

    def with_adapter(self, adapter: "Checkpoint", settings: Mapping[str, Any]) -> "Checkpoint":
        try:
            weights = adapters.applied(self.weights, adapter.weights, settings)
        except ValueError as error:
            raise adapters.misfit(adapter.name, self.name, str(error)) from error
        return replace(self, name=adapter.name, weights=weights, revision=adapter.revision, is_adapted=True)


def read(name: str, folder: Folder, files: Sequence[str], *, allow_pickle: bool) -> Checkpoint:
    """Only the headers are read now."""

    def opened(file: str) -> Blob:
        if not (blob := folder.file(file)):
            raise ModelprintError(f"{name} lacks its file {file}; download it again")
        if not (kind := format_of(blob)):
            raise unreadable(name if name.endswith(file) else f"{file} of {name}", blob)
        if kind == "pickle" and not (allow_pickle and isinstance(blob, LocalBlob)):
            raise ModelprintError(f"{name} is a pickle; download it, and pass --allow-pickle if you trust it")
        return blob

    blobs = _map(opened, files, folder.is_remote)
    place: dict[str, Any] = {"revision": folder.revision}
    place["is_remote"] = not all(isinstance(blob, LocalBlob) for blob in blobs)
    with naming_faults(name):
        if format_of(blobs[0]) == "gguf":
            from modelprint.checkpoints import gguf

            shards = _map(gguf.File, blobs, folder.is_remote)
            weights = {key: one for shard in shards for key, one in shard.weights.items()}
            tokens = shards[0].fields.get("tokenizer.ggml.tokens", [])
            return Checkpoint(name, weights, {}, lambda: vocabulary.listed(tokens), **place)
        stored = {key: one for part in _map(_weights, blobs, folder.is_remote) for key, one in part.items()}
        config = dict(json.loads(folder.document("config.json") or b"{}"))
        weights = packed.unpacked(unwrapped(stored), config)
    return Checkpoint(
        name, weights, config, lambda: vocabulary.read(folder), is_restated=weights != stored, **place
    )


def unwrapped(weights: Weights) -> Weights:
    return {_WRAPPERS.sub("", _WRAPPERS.sub("", key)): weight for key, weight in weights.items()}


@contextmanager
def naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except (ModelprintError, OSError):
        raise
    except Exception as error:  # a bad file can raise anything
        raise ModelprintError(
            f"{name} could not be loaded ({first_line(error)}); check that its files are whole"
        ) from error


def _weights(blob: Blob) -> Weights:
    if isinstance(blob, LocalBlob) and format_of(blob) == "pickle":
        from modelprint.checkpoints.memory import unpickled  # brings in PyTorch

        return unpickled(blob.path)
    return safetensors.read(blob)


def _map(read: Callable[[T], U], items: Iterable[T], is_remote: bool) -> list[U]:
    if not is_remote:
        return list(map(read, items))
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(read, items))
