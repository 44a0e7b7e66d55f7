"""Many checks from one fingerprint."""

import random
from collections import Counter
from collections.abc import Callable
from statistics import median

import modelprint
from modelprint.methods.twins.uploads import loose_files


def uploads(made: modelprint.IntegrityFingerprint) -> list[bytes]:
    """All that a check with loose pairs may send."""
    return [content() for content in loose_files(made).values()]


def verdicts(
    made: modelprint.IntegrityFingerprint, applications: list[Callable], rate: float, orders: int
) -> str:
    """intact / tampered / inconclusive (median pairs). Each check has the pairs in an order of its own."""
    results = [
        modelprint.verify(
            made.take(random.Random(seed).sample(range(made.size), made.size)),
            application,
            alpha=rate,
            beta=rate,
            seed=seed,
        )
        for seed, application in enumerate(applications * orders)
    ]
    counts, pairs = (
        Counter(result.verdict for result in results),
        median(result.queries / 2 for result in results),
    )
    return f"{counts['intact']} / {counts['tampered']} / {counts['inconclusive']} ({pairs:g})"


def contents(made: modelprint.IntegrityFingerprint) -> str:
    return ", ".join(f"{made.count(kind)} {kind}" for kind in made.rates["labels"]) + " pairs."
