"""Which probes or pairs have been disclosed, and to whom. It lies beside the fingerprint file."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from modelprint.errors import ModelprintError
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.commitment import Window
from modelprint.store.journal import Journal
from modelprint.store.schema import Manifest, now

FILE = "file "  # a record or an excerpt, which may reach anyone


class Ledger:
    def __init__(self, fingerprint: Manifest, path: Path | None, reporter: Reporter) -> None:
        self.fingerprint, self.reporter, self.sealed = fingerprint, reporter, commitment.sealed(fingerprint)
        self.digest = commitment.digest(self.sealed)
        self.journal = Journal(path and path.with_name(f"{path.name}.disclosed"))
        self._added: defaultdict[str, set[int]] = defaultdict(set)
        self._has_failed = False

    def recipients(self) -> dict[str, set[int]]:
        known = defaultdict(set)
        for entry in self.journal.entries.values():
            if entry["digest"] == self.digest:
                known[entry["to"]].update(entry["positions"])
        return dict(known)

    def add(self, recipient: str, positions: Iterable[int]) -> None:
        """Call it before anything leaves."""
        if not (new := set(positions) - self._added[recipient]):
            return
        self._added[recipient] |= new
        entry = {"digest": self.digest, "to": recipient, "positions": sorted(new)}
        try:
            self.journal.put(f"{now().isoformat()} {secrets.token_hex(4)} {recipient}", entry)
        except ModelprintError as error:
            if not self._has_failed:
                self.reporter.note(f"What is disclosed goes unnoted: {error}.")
            self._has_failed = True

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
