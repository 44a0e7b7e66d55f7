"""Read and write fingerprint files: a zip that holds a versioned JSON manifest."""

import json
import os
import zipfile
import zlib
from pathlib import Path

from pydantic import BaseModel, StrictInt, ValidationError

from modelprint.errors import ModelprintError, first_line
from modelprint.store.files import atomic_write
from modelprint.store.integrity import MAX_PAIRS, InputSpec, IntegrityFingerprint
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.schema import FORMAT, FORMAT_VERSION, first_fault

MANIFEST = "manifest.json"
MAX_FILE_BYTES = 1 << 30
MAX_MEDIA_BYTES = 960 << 20
MAX_MANIFEST_BYTES = 32 << 20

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
    manifest, files = fingerprint.model_dump_json(), {}
    if isinstance(fingerprint, IntegrityFingerprint):
        files = {
            _member_name(index, side, fingerprint.input.suffix): content
            for index, pair in enumerate(fingerprint.pairs)
            for side, content in enumerate(pair.files)
        }
    if len(manifest.encode()) > MAX_MANIFEST_BYTES or sum(map(len, files.values())) > MAX_MEDIA_BYTES:
        raise ModelprintError("this fingerprint would be too large to open again; use fewer probes or pairs")
    with (
        atomic_write(Path(path), overwrite=overwrite) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(MANIFEST, manifest)
        for name, content in files.items():
            archive.writestr(name, content, zipfile.ZIP_STORED)


def load(path: str | os.PathLike[str]) -> Fingerprint:
    """Read a fingerprint file. Nothing in it is executed or unpacked to disk."""
    path = Path(path)
    if not path.is_file():
        raise ModelprintError(f"there is no fingerprint file at {path}; check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ModelprintError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB, so it is not a fingerprint; check the path"
        )
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except PermissionError as error:
        raise ModelprintError(f"cannot read {path} ({error.strerror}); check its permissions") from error
    except ValidationError as error:
        raise ModelprintError(f"{path} is damaged ({first_fault(error)}); restore it from a copy") from error
    except _ZIP_FAULTS as error:
        raise ModelprintError(
            f"{path} is truncated, damaged or not a fingerprint ({first_line(error)}); restore it from a copy"
        ) from error


def _read(archive: zipfile.ZipFile, path: Path) -> Fingerprint:
    try:
        manifest = _read_member(archive, MANIFEST, MAX_MANIFEST_BYTES)
        header = _Header.model_validate_json(manifest)
    except (KeyError, ValidationError) as error:
        raise _foreign(path) from error
    if header.format != FORMAT:
        raise _foreign(path)
    if header.version > FORMAT_VERSION:
        raise ModelprintError(
            f"{path} has format version {header.version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade modelprint"
        )
    if header.kind != "integrity":
        return LineageFingerprint.model_validate_json(manifest)

    if sum(info.file_size for info in archive.infolist() if info.filename != MANIFEST) > MAX_MEDIA_BYTES:
        raise ValueError(f"its files are over the limit of {MAX_MEDIA_BYTES >> 20} MiB")
    fields = json.loads(manifest)
    suffix = InputSpec.model_validate(fields["input"]).suffix
    for index, pair in enumerate(fields["pairs"][:MAX_PAIRS]):
        pair["files"] = [
            _read_member(archive, _member_name(index, side, suffix), MAX_MEDIA_BYTES) for side in (0, 1)
        ]
    return IntegrityFingerprint.model_validate(fields)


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


def _foreign(path: Path) -> ModelprintError:
    return ModelprintError(f"{path} is not a modelprint fingerprint; make one with `modelprint fingerprint`")
