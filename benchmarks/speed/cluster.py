"""The same jobs on one Ray worker and on two, each with one thread. Nothing else should be running."""

import os
import time
from unittest.mock import patch

import ray

import modelprint
from benchmarks.harness import needed, table
from benchmarks.lineage.zoo import DISTILGPT2, GPT2, SMOL_135M
from modelprint.workers.cluster import connect

OPTIONS = {
    "seed": 7,
    "probes": 32,
    "pairs": 16,
    "encoder": "microsoft/resnet-18",
    "size": 64,
    "jobs": ["fingerprint", "scan", "twins"],
}
QUICK = {"pairs": 4, "size": 32, "jobs": ["twins"]}
PANEL = {
    "decoys": ["EleutherAI/pythia-70m"],
    "controls": [SMOL_135M, "HuggingFaceTB/SmolLM-135M", "EleutherAI/gpt-neo-125m", "EleutherAI/pythia-160m"],
}
SUSPECTS = [GPT2, f"{SMOL_135M}-Instruct", DISTILGPT2, "EleutherAI/pythia-160m"]


def on(workers: int, options) -> dict[str, tuple[float, str]]:
    """Each job's seconds, with the workers' start, and what came of it."""
    spread, made, found = {"ray": "auto", "workers": workers}, {}, {}
    samples = needed(options.data, "--data") / "cifar10" / "test"

    def fingerprint() -> str:
        made["file"] = modelprint.fingerprint(
            GPT2, seed=options.seed, probes=options.probes, **PANEL, **spread
        )
        return f"{made['file'].size} probes"

    def scan() -> str:
        return ", ".join(row.verdict for row in modelprint.scan(made["file"], SUSPECTS, alpha=0.04, **spread))

    def twins() -> str:
        size = modelprint.Preprocessing(options.size)
        pairs = modelprint.twins(
            options.encoder, samples, preprocessing=size, seed=options.seed, pairs=options.pairs, **spread
        )
        return f"{pairs.size} pairs, {hash(tuple(pairs.pairs)) % 16**6:06x}"

    with patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=f'{{"CPU": {workers}}}'), connect("local", 1) as first:
        ray.kill(*first.actors)  # the cluster stays, and each job starts its own workers
        for job in (fingerprint, scan, twins):
            if job.__name__ in options.jobs:
                start, said = time.perf_counter(), job()
                found[job.__name__] = time.perf_counter() - start, said
    return found


def run(options) -> None:
    one, two = on(1, options), on(2, options)
    table(
        ["Job", "One worker", "Two", "Ratio", "Result with one", "With two"],
        (
            [
                job,
                *(f"{t:.0f} s" for t in (one[job][0], two[job][0])),
                f"{one[job][0] / two[job][0]:.2f}",
                one[job][1],
                two[job][1],
            ]
            for job in one
        ),
    )
