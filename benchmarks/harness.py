"""What every table needs: a cache, rates with intervals, and Markdown."""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

import modelprint

RESAMPLES = 2000


class MissingError(Exception):
    """A table needs data or a program that is not here."""


def needed(path, advice: str) -> Path:
    if not path or not Path(path).exists():
        raise MissingError(f"this table needs {advice}")
    return Path(path)


def key(*parts) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:10]


def built(path: Path, write: Callable[[Path], object]) -> Path:
    """Write it once, so that a killed run leaves nothing half made under its name."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{path.name}")
        write(draft)
        draft.rename(path)
    return path


class Stopwatch(modelprint.Reporter):
    def __init__(self) -> None:
        self.seconds = Counter()

    @contextmanager
    def stage(self, label: str, total: int):
        start = time.perf_counter()
        yield lambda _: None
        self.seconds[label] += time.perf_counter() - start


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


class Run(NamedTuple):
    output: str
    notes: str
    seconds: float
    gigabytes: float


def measured(*arguments, environment: dict | None = None, program: tuple = ("-m", "modelprint")) -> Run:
    """One whole command. A go-between starts it, as a child of this process would count our memory too."""
    watcher = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, *program, *map(str, arguments)]
    start = time.perf_counter()
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if re.search("^(error: |Traceback)", ran.stderr, re.MULTILINE):
        raise RuntimeError(ran.stderr)
    output, _, peak = ran.stdout.rstrip().rpartition("\n")
    return Run(output, ran.stderr, time.perf_counter() - start, int(peak) / 1e6)


def rate(events: Iterable[bool]) -> str:
    """With its exact 95% interval."""
    events = list(events)
    if not events:
        return "none"
    low, high = binomtest(int(sum(events)), len(events)).proportion_ci()
    return f"{sum(events)}/{len(events)} ({low:.0%} to {high:.0%})"


def auc(positives: list[float], negatives: list[float]) -> str:
    """With a bootstrap 95% interval, which has no width where the two sides do not overlap."""
    wins = np.sign(np.subtract.outer(positives, negatives)) / 2 + 0.5
    if wins.min() == 1:
        return "1"
    rng = np.random.default_rng(0)
    rows, columns = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n for n in wins.shape)
    low, high = np.quantile(((rows @ wins) * columns).sum(1), [0.025, 0.975])
    return f"{wins.mean():.3f} ({low:.2f} to {high:.2f})"


def table(header: list[str], rows: Iterable[Iterable]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
