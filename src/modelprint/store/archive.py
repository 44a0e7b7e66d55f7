"""Zips that hold versioned JSON and media files, within stated limits."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from modelprint.errors import ModelprintError, first_line
from modelprint.store.files import atomic_write
from modelprint.store.schema import FORMAT_VERSION, Document, first_fault
from modelprint.store.seals import MOST_SEALS, Seal

MANIFEST, RECORD, SEALS = "manifest.json", "record.json", "seals.json"
MAX_FILE_BYTES = 1 << 30
MAX_MEDIA_BYTES = 960 << 20
MAX_DOCUMENT_BYTES = {MANIFEST: 32 << 20, RECORD: 128 << 20, SEALS: 4 << 20}
MAX_DOCUMENT_VALUES = 5_000_000

_LEAVES_ARCHIVE = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
_ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    LookupError,
    AttributeError,
    TypeError,
)


class _Header(BaseModel):
    format: str
    version: StrictInt


class _Seals(BaseModel):
    model_config = ConfigDict(defer_build=True)
    seals: list[Seal] = Field(max_length=MOST_SEALS)


@dataclass(frozen=True)
class Archive:
    zip: zipfile.ZipFile
    path: Path

    def has(self, name: str) -> bool:
        return name in self.zip.namelist()

    def file(self, name: str) -> bytes:
        return _read_member(self.zip, name, MAX_MEDIA_BYTES)

    def members(self) -> Iterator[tuple[str, bytes]]:
        """All but the seals, in the order of their names."""
        for name in sorted(set(self.zip.namelist()) - {SEALS}):
            yield name, _read_member(self.zip, name, MAX_DOCUMENT_BYTES.get(name, MAX_MEDIA_BYTES))

    def contents_digest(self) -> str:
        """As `sha256sum` of those members, and again of that list, would give it."""
        lines = (f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in self.members())
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    def seals(self) -> list[Seal]:
        if not self.has(SEALS):
            return []
        try:
            return _Seals.model_validate_json(_read_member(self.zip, SEALS, MAX_DOCUMENT_BYTES[SEALS])).seals
        except ValidationError as error:
            raise ModelprintError(
                f"{self.path} is refused: its signatures or timestamps were altered; distrust it"
            ) from error

    def document(self, name: str, wanted: str) -> Document:
        command = "verify --record" if name == RECORD else "fingerprint"
        foreign = ModelprintError(
            f"{self.path} is not a {wanted.replace('-', ' ')}; make one with `modelprint {command}`"
        )
        try:
            text = _read_member(self.zip, name, MAX_DOCUMENT_BYTES[name])
            if _values(text) > MAX_DOCUMENT_VALUES:
                raise ValueError(f"{name} is over the limit of {MAX_DOCUMENT_VALUES:,} values")
            header = _Header.model_validate_json(text)  # which also bounds the nesting
        except (KeyError, ValidationError) as error:
            raise foreign from error
        if header.format != wanted:
            raise foreign
        if header.version > FORMAT_VERSION:
            raise ModelprintError(
                f"{self.path} has format version {header.version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade modelprint"
            )
        return json.loads(text)


def write(
    path: Path,
    documents: Mapping[str, Document],
    files: Mapping[str, bytes],
    seals: Sequence[Seal],
    overwrite: bool,
) -> None:
    texts = {name: json.dumps(one, separators=(",", ":")).encode() for name, one in documents.items()}
    too_long = any(
        len(text) > MAX_DOCUMENT_BYTES[name] or _values(text) > MAX_DOCUMENT_VALUES
        for name, text in texts.items()
    )
    if too_long or sum(map(len, files.values())) > MAX_MEDIA_BYTES:
        raise ModelprintError(f"{path} would be too large to open again; use fewer probes, pairs or samples")
    write_members(path, texts | dict(files), seals, overwrite)


def write_members(path: Path, members: Mapping[str, bytes], seals: Sequence[Seal], overwrite: bool) -> None:
    if len(seals) > MOST_SEALS:
        raise ModelprintError(f"{path} has the {MOST_SEALS} seals that a file may have; sign a fresh copy")
    own = {SEALS: _Seals(seals=list(seals)).model_dump_json().encode()} if seals else {}
    with atomic_write(path, overwrite=overwrite) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {**members, **own}.items():
            archive.writestr(
                name, content, zipfile.ZIP_DEFLATED if name in MAX_DOCUMENT_BYTES else zipfile.ZIP_STORED
            )


@contextmanager
def opened(path: Path, what: str) -> Iterator[Archive]:
    if not path.is_file():
        raise ModelprintError(f"there is no {what} file at {path}; check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ModelprintError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB, so it is not a {what}; check the path"
        )
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if escaping := next((name for name in names if _LEAVES_ARCHIVE.search(name)), None):
                raise ModelprintError(
                    f"{path} has a path that leaves the archive, {escaping[:80]!r}; distrust it"
                )
            if len(set(names)) != len(names):  # other tools could show one copy while we read the other
                raise ValueError("it has two members of one name")
            media = (info.file_size for info in archive.infolist() if info.filename not in MAX_DOCUMENT_BYTES)
            if sum(media) > MAX_MEDIA_BYTES:
                raise ValueError(f"its files are over the limit of {MAX_MEDIA_BYTES >> 20} MiB")
            yield Archive(archive, path)
    except PermissionError as error:
        raise ModelprintError(f"cannot read {path} ({error.strerror}); check its permissions") from error
    except ValidationError as error:
        raise ModelprintError(f"{path} is damaged ({first_fault(error)}); restore it from a copy") from error
    except _ZIP_FAULTS as error:
        raise ModelprintError(
            f"{path} is truncated, damaged or not a {what} ({first_line(error)}); restore it from a copy"
        ) from error


def _values(document: bytes) -> int:
    """At most this many. Parsing costs memory for every value, however short."""
    return sum(map(document.count, (b",", b"[", b"{")))


def _read_member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    info = archive.getinfo(name)
    # Only these two methods decompress in bounded steps.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} uses an unsupported compression")
    if info.file_size > limit:
        raise ValueError(f"{name} is over the limit of {limit >> 20} MiB")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)
