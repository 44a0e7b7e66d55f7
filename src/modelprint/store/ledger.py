"""Which probes or pairs have been disclosed, and to whom. It lies beside the fingerprint file."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Generic

from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.commitment import Sealed, Window
from modelprint.store.journal import Journal
from modelprint.store.schema import now

FILE = "file "  # a record or an excerpt, which may reach anyone


class Ledger(Generic[Sealed]):
    def __init__(self, fingerprint: Sealed, path: Path | None, reporter: Reporter) -> None:
        self.fingerprint, self.reporter, self.sealed = fingerprint, reporter, commitment.sealed(fingerprint)
        self.digest = commitment.digest(self.sealed)
        self.journal = Journal(path and path.with_name(f"{path.name}.disclosed"))

    def recipients(self) -> dict[str, set[int]]:
        known = defaultdict(set)
        for entry in self.journal.entries.values():
            if entry["digest"] == self.digest:
                known[entry["to"]].update(entry["positions"])
        return dict(known)

    def add(self, recipient: str, positions: Iterable[int]) -> None:
        entry = {"digest": self.digest, "to": recipient, "positions": sorted(positions)}
        try:
            if entry["positions"]:
                self.journal.put(f"{now().isoformat()} {len(self.journal.entries)} {recipient}", entry)
        except OSError as error:
            self.reporter.note(f"Cannot note what was disclosed in {self.journal.path}: {error.strerror}.")

    def freshest(self, recipient: str) -> Window:
        """The window that runs longest before it reaches something that the recipient may know."""
        whole = commitment.window(self.fingerprint)
        stale = {
            position
            for name, positions in self.recipients().items()
            if name == recipient or name.startswith(FILE)
            for position in positions
        }

        def fresh_run(start: int) -> int:
            return next((n for n in range(whole.count) if (start + n) % whole.total in stale), whole.count)

        choices = [whole.start] if self.fingerprint.excerpt else commitment.starts(whole.total)
        start = max(choices, key=fresh_run)
        if fresh_run(start) < min(commitment.BLOCK // 2, whole.count):
            self.reporter.note(
                f"Fresh probes have run out: {recipient.removeprefix(FILE)} may have learnt those in use. "
                "Make a new fingerprint."
            )
            return whole
        return commitment.window(self.fingerprint, start)
