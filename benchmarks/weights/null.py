"""`compare` on every pair of tiny models that differ only in their seeds, and on runs from one start."""

from itertools import combinations
from statistics import median

import numpy as np
from scipy.stats import kstest

import modelprint
from benchmarks.harness import rate, table
from benchmarks.lineage.nursery import SMALL, Nursery
from modelprint.neurons.evidence import WeightRule

OPTIONS = {
    "small": 33,
    "large": 1,
    "training_steps": 0,
    "independent": 0,
    "seed": 15,
    "recipe": {},
    "shared": 4,
}
QUICK = {"small": 11, "training_steps": 120, "shared": 2}
ALPHA = 0.01


def run(options) -> None:
    nursery = Nursery(options, "short-corpus")
    twins = [nursery.trained(f"one-start-{n}", SMALL, start="one start") for n in range(options.shared)]

    def row(name: str, models: list[str]) -> list:
        pairs = enumerate(combinations(models, 2))
        results = [modelprint.compare(*pair, seed=1000 * options.seed + number) for number, pair in pairs]
        exact = np.array([result.exact_p_value for result in results])
        searched = [result.evidence.search_p_value(WeightRule()) for result in results]
        return [
            name,
            ", ".join(f"{(exact <= level).mean():.1%}" for level in (0.01, 0.05, 0.5)),
            f"{kstest(exact, 'uniform').pvalue:.2g}",
            rate(value <= ALPHA for value in searched),
            rate(result.verdict == "derived" for result in results),
            sum(result.verdict == "inconclusive" for result in results),
            f"{median(result.evidence.order_similarity for result in results):.2f}",
        ]

    header = [
        "Runs",
        "Exact p at most 0.01, 0.05, 0.5",
        "Uniformity (KS p)",
        "Search p at most 0.01",
        "Derived",
    ]
    groups = {"from their own starts": nursery.small, "from one start, in other batches": twins}
    table([*header, "Inconclusive", "Median cosine in place"], (row(*group) for group in groups.items()))
