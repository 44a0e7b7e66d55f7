"""Verdicts of pins, and the changes that they name, against real llama-servers."""

import re
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

import modelprint
from benchmarks.harness import key, table
from benchmarks.sameness.serving import PERSONA, Deployment, Fleet, tuned

OPTIONS = {"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "seed": 2027, "checks": 20, "same_checks": 100}
OPTIONS |= {"only": "", "columns": ["URL, lists", "URL, text", "weights, lists", "weights, text"]}
QUICK = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "checks": 2, "same_checks": 2}
QUICK |= {"only": "^(none|Q4_K_M)$", "columns": ["weights, lists"]}
# Each with the name that its change should get.
ROWS = {
    "none": (Deployment(), None),
    "none, busy": (Deployment(load="busy"), None),
    "none, restarted": (Deployment(load="restarted"), None),
    "Q8_0": (Deployment("Q8_0"), "8-bit"),
    "Q8_0, busy": (Deployment("Q8_0", "busy"), "8-bit"),
    "Q4_K_M": (Deployment("Q4_K_M"), "4-bit"),
    "Q4_K_M, busy": (Deployment("Q4_K_M", "busy"), "4-bit"),
    "1 step at 1e-5": (Deployment("1 step"), "fine-tune"),
    "10 steps at 1e-5": (Deployment("10 steps"), "fine-tune"),
    "10% to another model": (Deployment(diverted=0.1), "mixed"),
    "another model": (Deployment("other"), "another model"),
    "one word of the system prompt": (Deployment(persona=PERSONA.replace("helpful", "friendly")), "template"),
}


class Pins:
    """A column is a pin's source, and what the gateway shows: "URL, text", say."""

    def __init__(self, fleet: Fleet, seed: int) -> None:
        self.fleet, self.seed = fleet, seed
        api = None if "Instruct" in fleet.model else "completions"
        self.request = modelprint.RequestFormat(dialect="llama.cpp", api=api)

    def gateway(self, column: str, deployment: Deployment, **more):
        return self.fleet.gateway(deployment, lists="lists" in column, samples="samples" in column, **more)

    def pin(self, column: str) -> modelprint.Pin:
        source = column.partition(",")[0]
        path = self.fleet.folder / f"pin-{key(source if source == 'weights' else column, self.seed)}.mpf"
        if not path.exists() and source == "weights":
            start = time.perf_counter()
            modelprint.pin(self.fleet.model, path, seed=self.seed)
            print(f"Pinning the weights took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
        elif not path.exists():
            with self.gateway(
                column, Deployment(source.removeprefix("URL").strip() or "F16"), live=True
            ) as url:
                modelprint.pin(url, path, seed=self.seed, request=self.request)
        return modelprint.load(path)


def in_bf16(made: modelprint.Pin, options) -> str:
    """Another engine, in the noisiest honest precision."""
    import torch

    model, words = tuned(options.model, 0)
    loaded, counts = (model.to(torch.bfloat16), words), []
    for access in ("top-k", "greedy"):
        results = (
            modelprint.verify(made, loaded, access=access, seed=seed) for seed in range(options.checks)
        )
        counts.append(dict(Counter(one.verdict for one in results)))
    return f"transformers in bf16: {counts[0]} with lists, and {counts[1]} with text."


def run(options) -> None:
    named = defaultdict(Counter)

    def cell(pins: Pins, column: str, name: str) -> str:
        deployment, expected = ROWS[name]
        if expected == "template" and (column.startswith("weights") or pins.request.api):
            return ""  # such a pin goes by raw text, which no system prompt touches
        if expected is None and (pinned := column.partition(",")[0].removeprefix("URL").strip()).startswith(
            "Q"
        ):
            deployment = replace(deployment, weights=pinned)
        made, count = pins.pin(column), options.checks if expected else options.same_checks
        with pins.gateway(column, deployment) as url:
            results = [
                modelprint.verify(made, url, seed=options.seed + number, request=pins.request)
                for number in range(count)
            ]
        counts, changes = (
            Counter(one.verdict for one in results),
            Counter(one.change for one in results if one.exit_code),
        )
        named[expected, "lists" in column] += Counter(
            one.change for one in results if one.verdict == "changed"
        )
        gaps = [one.gap.value for one in results if one.gap] or [0]
        print(
            name, column, dict(changes), f"gap {np.median(gaps):.3f}", results[0].allowance, file=sys.stderr
        )
        requests = np.quantile([one.queries for one in results], 0.95, method="higher")
        return f"{counts['same']} / {counts['changed']} / {counts['inconclusive']} ({requests})"

    with ExitStack() as stack:
        pins = Pins(Fleet(options.model, options.cache, stack), options.seed)
        print("Cells: same / changed / inconclusive (the requests within which 95% of checks end)\n")
        rows = [name for name in ROWS if re.search(options.only, name)]
        table(
            ["Change", *options.columns],
            ([name, *(cell(pins, one, name) for one in options.columns)] for name in rows),
        )
        if "weights, lists" in options.columns and re.search(options.only, "bf16"):
            print(in_bf16(pins.pin("weights"), options), end="\n\n")
    kinds = ["8-bit", "4-bit", "fine-tune", "another model", "template", "mixed"]
    table(
        ["Made; named (with lists, with text)", *kinds],
        (
            [made, *(f"{named[made, True][kind]}, {named[made, False][kind]}" for kind in kinds)]
            for made in kinds
        ),
    )
