"""Read and write fingerprints and records: zips that hold versioned JSON."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, StrictInt, ValidationError

from modelprint.errors import ModelprintError, first_line
from modelprint.store import commitment
from modelprint.store.files import atomic_write
from modelprint.store.integrity import MAX_PAIRS, InputSpec, IntegrityFingerprint
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.record import RECORD_FORMAT, Record
from modelprint.store.schema import FORMAT, FORMAT_VERSION, first_fault

MANIFEST, RECORD = "manifest.json", "record.json"
MAX_FILE_BYTES = 1 << 30
MAX_MEDIA_BYTES = 960 << 20
MAX_DOCUMENT_BYTES = {MANIFEST: 32 << 20, RECORD: 128 << 20}
MAX_DOCUMENT_VALUES = 5_000_000

_LEAVES_ARCHIVE = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
_ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    KeyError,
    TypeError,
)


Fingerprint = LineageFingerprint | IntegrityFingerprint


class _Header(BaseModel):
    format: str
    version: StrictInt
    kind: object = None


def save(fingerprint: Fingerprint, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fingerprint file that only its owner can read."""
    _write(Path(path), fingerprint, None, overwrite)


def save_record(record: Record, disclosed: Fingerprint, path: Path, *, overwrite: bool) -> None:
    """`disclosed` is the excerpt of the fingerprint that the check used."""
    _write(path, disclosed, record, overwrite)


def load(path: str | os.PathLike[str]) -> Fingerprint:
    """Read a fingerprint file. Nothing in it is executed or unpacked to disk."""
    with _opened(Path(path), "fingerprint") as archive:
        if RECORD in archive.namelist():
            raise ModelprintError(f"{path} is the record of a check; read it with `modelprint report`")
        return _read_fingerprint(archive, Path(path))


def load_record(path: str | os.PathLike[str]) -> tuple[Record, Fingerprint]:
    with _opened(Path(path), "record") as archive:
        document, _ = _read_document(archive, Path(path), RECORD, RECORD_FORMAT)
        return Record.model_validate_json(document), _read_fingerprint(archive, Path(path))


def _write(path: Path, fingerprint: Fingerprint, record: Record | None, overwrite: bool) -> None:
    documents = {MANIFEST: fingerprint} | ({RECORD: record} if record else {})
    texts = {name: document.model_dump_json().encode() for name, document in documents.items()}
    files = {}
    if isinstance(fingerprint, IntegrityFingerprint):
        files = {
            _member_name(index, side, fingerprint.input.suffix): content
            for index, pair in enumerate(fingerprint.pairs)
            for side, content in enumerate(pair.files)
        }
    too_long = any(
        len(text) > MAX_DOCUMENT_BYTES[name] or _values(text) > MAX_DOCUMENT_VALUES
        for name, text in texts.items()
    )
    if too_long or sum(map(len, files.values())) > MAX_MEDIA_BYTES:
        raise ModelprintError(f"{path} would be too large to open again; use fewer probes, pairs or samples")
    with (
        atomic_write(path, overwrite=overwrite) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, text in texts.items():
            archive.writestr(name, text)
        for name, content in files.items():
            archive.writestr(name, content, zipfile.ZIP_STORED)


@contextmanager
def _opened(path: Path, what: str) -> Iterator[zipfile.ZipFile]:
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
            yield archive
    except PermissionError as error:
        raise ModelprintError(f"cannot read {path} ({error.strerror}); check its permissions") from error
    except ValidationError as error:
        raise ModelprintError(f"{path} is damaged ({first_fault(error)}); restore it from a copy") from error
    except _ZIP_FAULTS as error:
        raise ModelprintError(
            f"{path} is truncated, damaged or not a {what} ({first_line(error)}); restore it from a copy"
        ) from error


def _read_document(archive: zipfile.ZipFile, path: Path, name: str, wanted: str) -> tuple[bytes, _Header]:
    command = "verify --record" if name == RECORD else "fingerprint"
    foreign = ModelprintError(
        f"{path} is not a {wanted.replace('-', ' ')}; make one with `modelprint {command}`"
    )
    try:
        document = _read_member(archive, name, MAX_DOCUMENT_BYTES[name])
        if _values(document) > MAX_DOCUMENT_VALUES:
            raise ValueError(f"{name} is over the limit of {MAX_DOCUMENT_VALUES:,} values")
        header = _Header.model_validate_json(document)
    except (KeyError, ValidationError) as error:
        raise foreign from error
    if header.format != wanted:
        raise foreign
    if header.version > FORMAT_VERSION:
        raise ModelprintError(
            f"{path} has format version {header.version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade modelprint"
        )
    return document, header


def _read_fingerprint(archive: zipfile.ZipFile, path: Path) -> Fingerprint:
    manifest, header = _read_document(archive, path, MANIFEST, FORMAT)
    fingerprint = (
        _read_twins(archive, manifest)
        if header.kind == "integrity"
        else LineageFingerprint.model_validate_json(manifest)
    )
    try:
        commitment.check(fingerprint)
    except ModelprintError as error:
        raise ModelprintError(f"{path} was changed: {error}") from error
    return fingerprint


def _read_twins(archive: zipfile.ZipFile, manifest: bytes) -> IntegrityFingerprint:
    media = (info.file_size for info in archive.infolist() if info.filename not in MAX_DOCUMENT_BYTES)
    if sum(media) > MAX_MEDIA_BYTES:
        raise ValueError(f"its files are over the limit of {MAX_MEDIA_BYTES >> 20} MiB")
    fields = json.loads(manifest)
    suffix = InputSpec.model_validate(fields["input"]).suffix
    for index, pair in enumerate(fields["pairs"][:MAX_PAIRS]):
        pair["files"] = [
            _read_member(archive, _member_name(index, side, suffix), MAX_MEDIA_BYTES) for side in (0, 1)
        ]
    return IntegrityFingerprint.model_validate(fields)


def _values(document: bytes) -> int:
    """At most this many. Parsing costs memory for every value, however short."""
    return sum(map(document.count, (b",", b"[", b"{")))


def _member_name(pair: int, side: int, suffix: str) -> str:
    return f"pairs/{pair:04}{'ab'[side]}{suffix}"


def _read_member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    info = archive.getinfo(name)
    # Only these two methods decompress in bounded steps.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} uses an unsupported compression")
    if info.file_size > limit:
        raise ValueError(f"{name} is over the limit of {limit >> 20} MiB")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)
