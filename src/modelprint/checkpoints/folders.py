"""A folder of files that can be read in ranges."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from modelprint.errors import ModelprintError

MAX_DOCUMENT_BYTES = 100_000_000  # of a config, a tokenizer or a header; safetensors has this limit too


class Blob(ABC):
    size: int

    @abstractmethod
    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes at the end of the file."""


class Folder(ABC):
    is_remote = False
    revision: str | None = None

    @abstractmethod
    def file(self, name: str) -> Blob | None: ...

    def names(self) -> list[str]:
        """Of its files, where they can be listed."""
        return []

    def document(self, name: str) -> bytes | None:
        """A small file, whole."""
        if not (blob := self.file(name)):
            return None
        if blob.size > MAX_DOCUMENT_BYTES:
            raise ModelprintError(f"{name} is over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB; repair it")
        return blob.read(0, blob.size)


class LocalBlob(Blob):
    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size

    def read(self, start: int, stop: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(max(0, min(stop, self.size) - start))


@dataclass
class LocalFolder(Folder):
    path: Path
    revision: str | None = None

    def file(self, name: str) -> Blob | None:
        return LocalBlob(self.path / name) if (self.path / name).is_file() else None

    def names(self) -> list[str]:
        # macOS leaves a "._" file beside each one that it copies to another file system.
        return sorted(path.name for path in self.path.iterdir() if not path.name.startswith("."))
