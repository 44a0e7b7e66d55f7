"""Verdicts through a real llama-server, which adds a system prompt of its own."""

from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

import modelprint
from benchmarks.harness import key, rate, table
from benchmarks.lineage.world import without_run
from benchmarks.lineage.zoo import SMOL_135M, SMOL_360M, Zoo
from benchmarks.servers import llama_server

OPTIONS = {"seed": 300, "recipe": {}, "sizes": ["135M", "360M"], "quantisations": ["Q8_0", "Q4_K_M"]}
OPTIONS |= {"tests": ["raw", "prefill", "raw-text", "prefill-text"], "bases": ["own", "other", "absent"]}
QUICK = {"recipe": {"probes": 20, "steps": 4}, "sizes": ["135M"], "quantisations": ["Q8_0"]}
QUICK |= {"tests": ["raw", "prefill"], "bases": ["own"]}
RUNS = {"135M": SMOL_135M, "360M": SMOL_360M}
TESTS = {  # (api, access)
    "raw": ("completions", None),
    "prefill": ("chat", None),
    "raw-text": ("completions", "samples"),
    "prefill-text": ("chat", "samples"),
}


def check(made: modelprint.LineageFingerprint, url: str, test: str) -> dict:
    api, access = TESTS[test]
    # The generic dialect cannot turn the server's default truncation off.
    request = modelprint.RequestFormat(api=api, dialect="generic", timeout=300)
    result = modelprint.verify(made, url, access=access, request=request)
    scores = result.scores and f"{result.scores.suspect:.2f} against {result.scores.threshold:.2f}"
    return {"verdict": result.verdict, "score": scores, "queries": result.queries}


def fingerprint(zoo: Zoo, run: str, base: str, recipe: dict) -> modelprint.LineageFingerprint:
    """Of the suspect's own base; or of the other size, with the suspect's run in its panel or absent."""
    (other,) = set(RUNS.values()) - {run}
    made = zoo.fingerprint(run if base == "own" else other, **recipe)
    decoys = [decoy.name for decoy in made.decoys]
    if base == "absent" and run in decoys:
        made = zoo.fingerprint(other, **recipe, seed=zoo.seed + 1, exclude=decoys)
    return without_run(made, run) if base == "absent" else made


def run(options) -> None:
    zoo, results = Zoo(options.cache, options.seed), defaultdict(list)
    for size, quantisation in product(options.sizes, options.quantisations):
        with llama_server(Path(zoo.gguf(RUNS[size], quantisation).location)) as url:
            for test, base in product(options.tests, options.bases):
                made = fingerprint(zoo, RUNS[size], base, options.recipe)
                own = key(modelprint.digest(made), size, quantisation, test)
                if own not in zoo.journal.entries:
                    zoo.journal.put(own, check(made, url, test))
                results[test].append(zoo.journal.entries[own] | {"derived": base == "own"})
                print(size, quantisation, test, base, *zoo.journal.entries[own].values(), flush=True)
    print()
    table(
        ["Test", "Relatives found", "Independent accused", "Independent cleared", "Median queries", "Most"],
        (
            [
                test,
                rate(one["verdict"] == "derived" for one in found if one["derived"]),
                rate(one["verdict"] == "derived" for one in found if not one["derived"]),
                rate(one["verdict"] == "not-detected" for one in found if not one["derived"]),
                median(one["queries"] for one in found),
                max(one["queries"] for one in found),
            ]
            for test, found in results.items()
        ),
    )
