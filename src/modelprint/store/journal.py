"""Finished steps of a long job, kept on disk so that a killed run resumes."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from modelprint.errors import ModelprintError
from modelprint.store.files import unwritable

MAX_CHECK_AGE = 12 * 3600  # seconds; less than lies between two nightly runs


class Journal:
    """An append-only map of JSON values. Without a path it lives in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.syncs = True  # whether entries must outlast a power cut, and not only a kill
        self.entries: dict[str, Any] = {}
        if path and path.exists():
            *lines, last = path.read_bytes().split(b"\n")
            try:
                self.entries = dict(json.loads(line) for line in [*lines, _whole(last)] if line.strip())
            except (ValueError, TypeError) as error:
                raise ModelprintError(f"{path} is damaged; move it away") from error

    @classmethod
    def beside(cls, output: Path | None, job: object) -> "Journal":
        """Named after the job too, so that other settings neither reuse nor destroy it."""
        if output is None:
            return cls()
        key = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:12]
        return cls(output.with_name(f"{output.name}.{key}.partial"))

    @classmethod
    def of_check(cls, fingerprint: Path | None, job: object) -> "Journal":
        """Beside the fingerprint, if that can be written. A target can change, so old answers are dropped."""
        journal = cls.beside(
            fingerprint if fingerprint and os.access(fingerprint.parent, os.W_OK) else None, job
        )
        if journal.path and journal.entries and time.time() - journal.path.stat().st_mtime > MAX_CHECK_AGE:
            journal.discard()
        journal.syncs = False  # waiting for the disk would take longer than many a reply
        return journal

    def put(self, key: str, value: Any) -> None:
        line = json.dumps([key, value]) + "\n"
        self.entries[key] = json.loads(line)[1]  # as a resumed run would read it
        if not self.path:
            return
        try:
            with os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b") as file:
                file.write(_mend(file) + line.encode())
                if self.syncs:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(self.path, error) from error

    def offer(self, key: str, value: Any) -> None:
        """Keep it if there is room. A full disk should not end work that could finish without it."""
        with suppress(ModelprintError):
            self.put(key, value)

    def once(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.put(key, compute())
        return self.entries[key]

    def discard(self) -> None:
        self.entries = {}
        if self.path:
            self.path.unlink(missing_ok=True)


def _whole(line: bytes) -> bytes:
    """Nothing, if a kill or a full disk tore it. An editor may drop just its newline."""
    try:
        json.loads(line)
    except ValueError:
        return b""
    return line


def _mend(file: IO[bytes]) -> bytes:
    """Cut a torn last line off. Returns what must come before the next one."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 1, 0))
    if file.read() in (b"", b"\n"):
        return b""
    file.seek(0)
    last = file.read().rpartition(b"\n")[2]
    if _whole(last):
        return b"\n"
    file.truncate(size - len(last))
    return b""
