"""Which probes or pairs have been disclosed, and to whom. It lies beside the fingerprint file."""

import secrets
import threading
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
        self._known: defaultdict[str, set[int]] = defaultdict(set)
        for entry in self.journal.entries.values():
            if entry["digest"] == self.digest:
                self._known[entry["to"]].update(entry["positions"])
        self._in_files = {one for name, own in self._known.items() if name.startswith(FILE) for one in own}
        self._offers: dict[Window, Manifest] = {}
        self._lock, self._has_failed = threading.Lock(), False

    def recipients(self) -> dict[str, set[int]]:
        return {name: positions for name, positions in self._known.items() if positions}

    def offer(self, window: Window) -> Manifest:
        """The excerpt that a check of this window may draw on."""
        if window not in self._offers:
            self._offers[window] = commitment.excerpt(self.sealed, window.positions)
        return self._offers[window]

    def add(self, recipient: str, positions: Iterable[int]) -> None:
        """Call it before anything leaves."""
        if not (new := set(positions) - self._known[recipient]):
            return
        self._known[recipient] |= new
        self._in_files |= new if recipient.startswith(FILE) else set()
        entry = {"digest": self.digest, "to": recipient, "positions": sorted(new)}
        try:
            with self._lock:
                self.journal.put(f"{now().isoformat()} {secrets.token_hex(4)} {recipient}", entry)
        except ModelprintError as error:
            if not self._has_failed:
                self.reporter.note(f"What is disclosed goes unnoted: {error}.")
            self._has_failed = True

    def freshest(self, recipient: str) -> Window:
        """The window that runs longest before it reaches something that the recipient may know."""
        whole = commitment.window(self.fingerprint)
        stale = self._known[recipient] | self._in_files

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
