"""The files of loose pairs, under names that reveal nothing."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

from modelprint.core.protocols import Check
from modelprint.core.transcript import Query
from modelprint.methods.twins.results import Conditions
from modelprint.methods.twins.schema import IntegrityFingerprint, Pair

TwinCheck = Check[IntegrityFingerprint, Conditions]


class Upload(NamedTuple):
    """One file of one pair, or its near copy."""

    pair: int  # counted in the window
    side: int
    is_copy: bool = False

    @classmethod
    def of(cls, query: Query) -> Self:
        return cls(query.item or 0, int(query.settings["side"] == 1), query.role != "secret")

    @property
    def copy(self) -> "Upload":
        return self._replace(is_copy=True)

    @property
    def original(self) -> "Upload":
        return self._replace(is_copy=False)

    def query(self, pair: Pair, suffix: str) -> Query:
        return Query(
            name=f"pair {self.pair}{'ab'[self.side]}" + ", copy" * self.is_copy,
            role="positive" if self.is_copy else "secret",
            text=_file_name(pair, self.side, self.is_copy, suffix),
            item=self.pair,
            settings={"side": self.side},
        )


def loose_files(fingerprint: IntegrityFingerprint) -> dict[str, Callable[[], bytes]]:
    """In the order of their names. A near copy is made only when it is wanted."""

    def content(file: bytes, is_copy: bool) -> bytes:
        if not is_copy:
            return file
        from modelprint.media.files import near_copy, stored

        with stored():
            return near_copy(file, fingerprint.input)

    files: dict[str, Callable[[], bytes]] = {
        _file_name(pair, side, is_copy, fingerprint.input.suffix): partial(content, pair.files[side], is_copy)
        for pair in fingerprint.pairs
        if pair.is_loose
        for side in (0, 1)
        for is_copy in ((False, True) if pair.kind == "sensitive" else (False,))
    }
    return dict(sorted(files.items()))


def copy_names(fingerprint: IntegrityFingerprint) -> set[str]:
    suffix = fingerprint.input.suffix
    return {_file_name(pair, side, True, suffix) for pair in fingerprint.pairs for side in (0, 1)}


def _file_name(pair: Pair, side: int, is_copy: bool, suffix: str) -> str:
    """The letter keeps spreadsheets from reading a number."""
    digest = hashlib.sha256(b"".join(pair.files) + bytes([side, is_copy])).hexdigest()
    return f"f{digest[:10]}{suffix}"
