"""Read a history as periods in which one finding held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from modelprint.store.history import Entry

_EXIT_CODES = {
    "derived": 0, "intact": 0, "same": 0, "not-detected": 1, "tampered": 1, "changed": 1, "inconclusive": 3,
}  # fmt: skip
ERROR = 2
_GRAVITY = (0, 3, ERROR, 1)


def exit_code(entries: Sequence[Entry]) -> int:
    """The gravest of theirs: an alarm, then an error, then `inconclusive`."""
    return max(
        (_EXIT_CODES.get(entry.verdict, ERROR) for entry in entries), key=_GRAVITY.index, default=ERROR
    )


@dataclass
class Period:
    after: datetime | None  # the last check that found otherwise
    entries: list[Entry] = field(default_factory=list)

    @property
    def finding(self) -> tuple[str, str | None]:
        return _finding(self.entries[0])


@dataclass(frozen=True)
class Series:
    """The checks of one fingerprint against one target."""

    entries: list[Entry]

    @property
    def latest(self) -> Entry:
        return next((one for one in reversed(self.entries) if one.verdict != "unfinished"), self.entries[-1])

    @property
    def periods(self) -> list[Period]:
        """Unsettled checks have no say. One change replaces another once it is named twice in a row."""
        found: list[Period] = []
        settled = [one for one in self.entries if exit_code([one]) in (0, 1)]
        for entry, following in zip(settled, [*settled[1:], None], strict=False):
            held = found[-1].finding if found else (None, None)
            is_confirmed = following is not None and _finding(following) == _finding(entry)
            if held[0] != entry.verdict or (held != _finding(entry) and is_confirmed):
                found.append(Period(found[-1].entries[-1].started if found else None))
            found[-1].entries.append(entry)
        return found


def series_of(entries: Sequence[Entry]) -> list[Series]:
    return [Series(list(own)) for _, own in groupby(entries, lambda entry: (entry.digest, entry.target))]


def _finding(entry: Entry) -> tuple[str, str | None]:
    return entry.verdict, (entry.result or {}).get("change") if entry.verdict == "changed" else None
