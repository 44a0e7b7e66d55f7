"""The bases that `identify` knows, and their cached sketches."""

import hashlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from modelprint.checkpoints.files import shards_of
from modelprint.checkpoints.folders import LocalBlob
from modelprint.checkpoints.formats import format_of
from modelprint.checkpoints.opening import open_checkpoint
from modelprint.errors import ModelprintError, ModelUnavailableError
from modelprint.locations import on_disk, shown
from modelprint.neurons.layout import towers
from modelprint.neurons.sampling import sample
from modelprint.neurons.sketch import Sketch
from modelprint.progress import Reporter
from modelprint.store.files import atomic_write
from modelprint.store.schema import Schema

VERSION = 1  # of how sketches are made
RETRY_AFTER = 3600  # seconds, for a base that could not be reached
AT_ONCE = 4


class Entry(NamedTuple):
    name: str
    location: str


class Known(Schema):
    """One file of the cache."""

    sketch: Sketch | None = None
    failure: str | None = None


def shipped() -> list[Entry]:
    return _listed(files(__package__).joinpath("bases.txt").read_text("utf-8"))


def entries_of(folder: Path) -> list[Entry]:
    """Each subfolder and each file of weights is a base, and each .txt file lists more."""
    if not folder.is_dir():
        raise ModelprintError(f"there is no folder {folder}; give --library a folder of models")
    if (folder / "config.json").exists():
        return [Entry(str(folder), str(folder))]
    entries = []
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.suffix.lower() == ".txt" and path.is_file():
            try:
                entries += _listed(path.read_text("utf-8-sig"))
            except UnicodeDecodeError as error:
                raise ModelprintError(f"{path} is not in UTF-8; save it in that encoding") from error
        elif path.is_dir() or (
            path.is_file() and format_of(LocalBlob(path)) and shards_of(path.name)[0] == path.name
        ):
            entries.append(Entry(str(path), str(path)))
    if not entries:
        raise ModelprintError(
            f"{folder} holds no models; put their folders in it, or their names in a .txt file"
        )
    return entries


def sketches(entries: Sequence[Entry], reporter: Reporter) -> dict[str, Known]:
    """By name. Those that the cache lacks are made now, and each is saved as it is finished."""
    paths = {entry: _cache_file(entry.location) for entry in entries}
    known = {entry: cached for entry, path in paths.items() if (cached := _cached(path))}
    if missing := [entry for entry in paths if entry not in known]:
        with reporter.stage("Sketching bases", len(missing)) as advance, ThreadPoolExecutor(AT_ONCE) as pool:
            for entry, made in zip(
                missing, pool.map(lambda one: _make(one, paths[one]), missing), strict=True
            ):
                known[entry] = made
                advance(1)
    return {entry.name: known[entry] for entry in paths}


def _listed(text: str) -> list[Entry]:
    lines = (line.strip() for line in text.splitlines())
    return [Entry(shown(line), line) for line in lines if line and not line.startswith("#")]


def _cache_file(location: str) -> Path:
    """A local model that has changed gets a new file."""
    stamp: object = location
    if on_disk(location):
        path = Path(location).expanduser().resolve()
        members = [one for one in sorted(path.iterdir()) if one.exists()] if path.is_dir() else [path]
        stamp = [path, [(one.name, (s := one.stat()).st_size, s.st_ctime_ns) for one in members]]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return (
        home
        / "modelprint"
        / "sketches"
        / f"{hashlib.sha256(ascii([VERSION, stamp]).encode()).hexdigest()}.json"
    )


def _cached(path: Path) -> Known | None:
    with suppress(OSError, ValidationError):
        known = Known.model_validate_json(path.read_bytes())
        return known if known.sketch or time.time() - path.stat().st_mtime < RETRY_AFTER else None
    return None


def _make(entry: Entry, path: Path) -> Known:
    try:
        known = Known(
            sketch=sample(towers(open_checkpoint(entry.location))[0], np.random.default_rng()).sketch()
        )
    except (ModelprintError, OSError) as error:
        known = Known(failure=str(error).partition(";")[0])
        if not isinstance(error, ModelUnavailableError):
            return known
    with suppress(ModelprintError, OSError):  # without a cache it is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, overwrite=True) as file:
            file.write(known.model_dump_json().encode())
    return known
