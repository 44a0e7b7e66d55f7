"""Private, atomic writes, and a check of the destination before any work is spent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from modelprint.errors import ModelprintError

FilePath = str | os.PathLike[str]


def as_path(path: FilePath) -> Path:
    """A shell leaves the ~ in `--output=~/x` alone."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, as Path's own raises an error for "~notes"


def check_destination(path: Path, *, overwrite: bool) -> None:
    try:
        if path.is_dir():
            raise ModelprintError(f"{path} is a folder; give a file name")
        if os.path.lexists(path) and not overwrite:
            raise ModelprintError(f"{path} already exists; choose another name, or pass --overwrite")
        if path.exists() and not path.is_file():
            raise ModelprintError(f"{path} is not a regular file; choose another path")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise unwritable(path, error) from error


@contextmanager
def atomic_write(path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """Write with mode 0600. Readers see the old file or the whole new one."""
    check_destination(path, overwrite=overwrite)
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".modelprint-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: Path, error: OSError) -> ModelprintError:
    return ModelprintError(
        f"cannot write {path} ({error.strerror or error}); make room, or choose another path"
    )
