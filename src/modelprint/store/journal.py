"""Finished steps of a long job, kept on disk so that a killed run resumes."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelprint.errors import ModelprintError

MAX_CHECK_AGE = 12 * 3600  # seconds; less than lies between two nightly runs


class Journal:
    """An append-only map of JSON values. Without a path it lives in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.syncs = True  # whether entries must outlast a power cut, and not only a kill
        self.entries: dict[str, Any] = {}
        if path and path.exists():
            content = path.read_bytes()
            whole = content[: content.rfind(b"\n") + 1]
            if whole != content:  # a kill can tear the last line
                os.truncate(path, len(whole))
            try:
                self.entries = dict(json.loads(line) for line in whole.splitlines())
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
        if self.path:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with os.fdopen(descriptor, "wb") as file:
                file.write(line.encode())
                if self.syncs:
                    file.flush()
                    os.fsync(file.fileno())
        self.entries[key] = json.loads(line)[1]  # as a resumed run would read it

    def once(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.put(key, compute())
        return self.entries[key]

    def discard(self) -> None:
        self.entries = {}
        if self.path:
            self.path.unlink(missing_ok=True)
