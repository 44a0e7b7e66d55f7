"""Load and save fingerprints and records of any kind and any released format."""

from collections.abc import Callable
from pathlib import Path

from modelprint.core import registry
from modelprint.core.record import RECORD_FORMAT, Record, from_format_1
from modelprint.errors import ModelprintError
from modelprint.store import archive, commitment
from modelprint.store.archive import MANIFEST, RECORD, Archive
from modelprint.store.files import FilePath, as_path
from modelprint.store.schema import FORMAT, Manifest
from modelprint.store.seals import Seal, Subject


def save(fingerprint: Manifest, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a fingerprint file that only its owner can read."""
    archive.write(
        as_path(path),
        {MANIFEST: fingerprint.document()},
        fingerprint.members(),
        commitment.seals(fingerprint),
        overwrite,
    )


def save_record(record: Record, disclosed: Manifest, path: Path, *, overwrite: bool) -> None:
    """`disclosed` is the excerpt of the fingerprint that the check used."""
    documents = {MANIFEST: disclosed.document(), RECORD: record.model_dump(mode="json")}
    archive.write(path, documents, disclosed.members(), commitment.seals(disclosed), overwrite)


def load(path: FilePath) -> Manifest:
    """Read a fingerprint file. Nothing in it is executed or unpacked to disk."""
    with archive.opened(as_path(path), "fingerprint") as opened:
        if opened.has(RECORD):
            raise ModelprintError(f"{path} is the record of a check; read it with `modelprint report`")
        return _fingerprint(opened)


def load_record(path: FilePath) -> tuple[Record, Manifest]:
    with archive.opened(as_path(path), "record") as opened:
        _require_sealed(opened, "record", opened.contents_digest)
        document, disclosed = opened.document(RECORD, RECORD_FORMAT), _fingerprint(opened)
        if document["version"] < disclosed.version:
            raise ValueError("it is in an older format than its fingerprint")
        if document["version"] == 1:
            return from_format_1(document, registry.test_for(disclosed.kind), disclosed), disclosed
        return Record.model_validate(document), disclosed


def seals_of(fingerprint: Manifest) -> list[Seal]:
    """All that its file held, for a record too. They are of these contents, but may be forged."""
    return list(fingerprint._seals)


def subject_of(path: Path) -> tuple[Subject, str]:
    """What a seal on this file is of."""
    with archive.opened(path, "fingerprint or record") as opened:
        if not opened.has(RECORD):
            return "fingerprint", commitment.digest(_fingerprint(opened))
        load_record(path)
        return "record", opened.contents_digest()


def add_seal(path: Path, seal: Seal) -> None:
    with archive.opened(path, "fingerprint or record") as opened:
        members, seals = dict(opened.members()), opened.seals()
    archive.write_members(path, members, [*seals, seal], overwrite=True)


def _require_sealed(opened: Archive, subject: Subject, digest: Callable[[], str]) -> None:
    if (sealed := {seal.sha256 for seal in opened.seals() if seal.subject == subject}) and sealed != {
        digest()
    }:
        raise ModelprintError(
            f"{opened.path} is refused: the contents of the {subject} were altered after it was sealed; "
            "distrust it"
        )


def _fingerprint(opened: Archive) -> Manifest:
    document = opened.document(MANIFEST, FORMAT)
    if (kind := document["kind"]) not in registry.PACKAGES:
        raise ModelprintError(f"{opened.path} is of an unknown kind, {kind!r:.40}; upgrade modelprint")
    test = registry.test_for(kind)
    if document["version"] > 1 and _number(rule := document["rule"].get("name", test.rule)) > _number(
        test.rule
    ):
        raise ModelprintError(f"{opened.path} is for a later rule, {rule!r:.40}; upgrade modelprint")
    schema: type[Manifest] = test.fingerprint_type
    files = [tuple(map(opened.file, names)) for names in schema.member_names(document)]
    fingerprint = schema.of_document(document, files)
    try:
        commitment.check(fingerprint)
    except ModelprintError as error:
        raise ModelprintError(f"{opened.path} was changed: {error}") from error
    _require_sealed(opened, "fingerprint", lambda: commitment.digest(fingerprint))
    fingerprint._seals = opened.seals()
    return fingerprint


def _number(rule: object) -> int:
    return int(str(rule).rpartition("/")[2])
