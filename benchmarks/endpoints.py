"""Verdicts through a real llama-server, which adds a system prompt of its own.

    python -m benchmarks.endpoints --cache ~/.cache/modelprint-benchmarks

It uses the fingerprints and GGUF files of benchmarks.lineage, and makes them if need be.
"""

import argparse
import json
import time
from pathlib import Path

import modelprint
from benchmarks.lineage import cached_fingerprint, without_run
from benchmarks.servers import llama_server
from benchmarks.zoo import SMOL_135M, SMOL_360M, Zoo
from modelprint.store.journal import Journal

TESTS = {  # (api, prefill, access)
    "raw": ("completions", True, None),
    "prefill": ("chat", True, None),
    "raw-text": ("completions", True, "samples"),
    "prefill-text": ("chat", True, "samples"),
    "residual": ("chat", False, None),
    "residual-text": ("chat", False, "samples"),
}


def check(made: modelprint.LineageFingerprint, url: str, test: str, record: Path) -> dict:
    api, prefill, access = TESTS[test]
    # The generic dialect cannot turn the server's default truncation off.
    request = modelprint.RequestFormat(api=api, prefill=prefill, dialect="generic", timeout=300)
    start = time.perf_counter()
    result = modelprint.verify(made, url, access=access, request=request, record=record, overwrite=True)
    scores = result.scores and f"{result.scores.suspect:.2f} / {result.scores.threshold:.2f}"
    return {
        "verdict": result.verdict,
        "score": scores,
        "queries": result.queries,
        "seconds": round(time.perf_counter() - start),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=300)
    parser.add_argument("--tests", nargs="*", choices=TESTS, default=list(TESTS))
    parser.add_argument("--sizes", nargs="*", default=["135M", "360M"], help="of the suspects")
    parser.add_argument("--recipes", nargs="*", default=["Q8_0", "Q4_K_M"])
    parser.add_argument("--bases", nargs="*", default=["own", "other", "absent"])
    arguments = parser.parse_args()
    folder, seed = arguments.cache, arguments.seed
    zoo, journal = Zoo(folder / "zoo"), Journal(folder / "endpoints.jsonl")
    runs = {"135M": SMOL_135M, "360M": SMOL_360M}
    prints = {
        size: cached_fingerprint(folder / f"SmolLM2-{size}-{seed}.mpf", run, seed)
        for size, run in runs.items()
    }
    for size in arguments.sizes:
        run, (other,) = runs[size], prints.keys() - {size}
        # The suspect's training run is a control, or a decoy, of the other base unless it is excluded.
        absent = prints[other]
        if run in [decoy.name for decoy in absent.decoys]:
            decoys = [decoy.name for decoy in absent.decoys]
            path = folder / f"SmolLM2-{other}-{seed}-excluding.mpf"
            absent = cached_fingerprint(path, runs[other], seed + 1, exclude=decoys)
        bases = {"own": prints[size], "other": prints[other], "absent": without_run(absent, run)}
        for recipe in arguments.recipes:
            with llama_server(Path(zoo.gguf(run, f"{run}-Instruct", recipe).location)) as url:
                for test in arguments.tests:
                    for base in arguments.bases:
                        key = f"{seed} {size} {recipe} {test} {base}"
                        if key not in journal.entries:
                            journal.put(
                                key, check(bases[base], url, test, folder / f"{key.replace(' ', '-')}.mpr")
                            )
                        print(key, json.dumps(journal.entries[key]), flush=True)


if __name__ == "__main__":
    main()
