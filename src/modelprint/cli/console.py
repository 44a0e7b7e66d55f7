"""Notes and progress on stderr, results on stdout. Names from outside stay plain text."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from modelprint.progress import Reporter
from modelprint.text import plain

LOG_INTERVAL = 30  # seconds between progress lines, where a bar cannot be drawn


def say(*lines: str) -> None:
    print(*map(plain, lines), sep="\n", flush=True)


class ConsoleReporter(Reporter):
    def note(self, message: str) -> None:
        print(plain(message), file=sys.stderr)

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield self._logger(label, total)
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description:<20}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            "left",
            progress.TimeRemainingColumn(),
        )
        # One step of the paper's search can take minutes, so the estimate looks far back.
        with progress.Progress(*columns, console=Console(stderr=True), speed_estimate_period=3600) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)

    def _logger(self, label: str, total: int) -> Callable[[int], None]:
        self.note(f"{label}...")
        start = last = time.monotonic()
        done = 0

        def advance(amount: int) -> None:
            nonlocal done, last
            done, now = done + amount, time.monotonic()
            if now - last >= LOG_INTERVAL and 0 < done < total:
                last = now
                left = timedelta(seconds=round((now - start) * (total - done) / done))
                self.note(f"{label}: {done / total:.0%}, {left} left")

        return advance
