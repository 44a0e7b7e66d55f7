"""The results of repeated checks. SQLite keeps them through kills, and from two writers."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from modelprint.errors import ModelprintError, first_line
from modelprint.store.files import unwritable
from modelprint.store.schema import Document, Schema, now

APPLICATION, VERSION = 0x6D707269, 1  # in the file's header
WAIT = 60  # seconds, for another writer
_TABLE = """CREATE TABLE checks (
    digest TEXT NOT NULL, target TEXT NOT NULL, number INTEGER NOT NULL, subject TEXT NOT NULL,
    started TEXT NOT NULL, result TEXT, error TEXT, PRIMARY KEY (digest, target, number)
)"""


class Entry(Schema):
    """One check. With neither a result nor an error, it is still running or was killed."""

    digest: str  # the fingerprint's
    target: str
    number: int  # among the checks of this fingerprint and target, from 1
    subject: str
    started: datetime
    result: Document | None = None
    error: str | None = None

    @property
    def verdict(self) -> str:
        return str(self.result["verdict"]) if self.result else "error" if self.error else "unfinished"


def is_history(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class History:
    def __init__(self, path: Path) -> None:
        self.path = path

    def begin(self, digest: str, target: str, subject: str) -> Entry:
        """The number is taken at once, so that no two checks share one, nor one share of the error rate."""
        with self._writing() as database:
            last = "SELECT coalesce(max(number), 0) FROM checks WHERE digest = ? AND target = ?"
            number = 1 + database.execute(last, (digest, target)).fetchone()[0]
            entry = Entry(digest=digest, target=target, number=number, subject=subject, started=now())
            row = (digest, target, number, subject, entry.started.isoformat())
            database.execute("INSERT INTO checks VALUES (?, ?, ?, ?, ?, NULL, NULL)", row)
        return entry

    def finish(self, entry: Entry) -> None:
        with self._writing() as database:
            database.execute(
                "UPDATE checks SET result = ?, error = ? WHERE digest = ? AND target = ? AND number = ?",
                (
                    entry.result and json.dumps(entry.result),
                    entry.error,
                    entry.digest,
                    entry.target,
                    entry.number,
                ),
            )

    def entries(self) -> list[Entry]:
        with self._opened() as database:
            self._require_ours(database)
            database.row_factory = sqlite3.Row
            rows = map(dict, database.execute("SELECT * FROM checks ORDER BY digest, target, number"))
            return [
                Entry.model_validate(row | {"result": json.loads(row["result"] or "null")}) for row in rows
            ]

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise unwritable(self.path, error) from error
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in (
                    _TABLE,
                    f"PRAGMA application_id = {APPLICATION}",
                    f"PRAGMA user_version = {VERSION}",
                ):
                    database.execute(statement)
            self._require_ours(database)
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, WAIT, isolation_level=None)) as database:
                yield database
        except (sqlite3.Error, ValueError) as error:
            raise ModelprintError(
                f"{self.path} cannot be used as a history ({first_line(error)}); check the path"
            ) from error

    def _require_ours(self, database: sqlite3.Connection) -> None:
        application, version = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application != APPLICATION:
            raise ModelprintError(f"{self.path} is another program's database; choose another path")
        if version > VERSION:
            raise ModelprintError(f"{self.path} is in a later format; upgrade modelprint")
