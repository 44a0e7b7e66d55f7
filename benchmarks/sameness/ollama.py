"""Pins against a real Ollama, whose model is replaced under its name."""

import os
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import modelprint
from benchmarks.harness import needed, table
from benchmarks.sameness import language
from benchmarks.sameness.serving import PERSONA, Fleet
from benchmarks.servers import free_port, running

OPTIONS = {"model": language.OPTIONS["model"], "seed": 2027, "checks": 5}
QUICK = {"model": language.QUICK["model"], "checks": 1}
TEMPLATE = (
    "<|im_start|>system\n{{ .System }}<|im_end|>\n"
    "<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"
)


def run(options) -> None:
    needed(shutil.which("ollama"), "Ollama on the PATH")
    with ExitStack() as stack:
        fleet, folder = Fleet(options.model, options.cache, stack), stack.enter_context(TemporaryDirectory())
        url = f"http://127.0.0.1:{free_port()}"
        environment = {"OLLAMA_HOST": url, "OLLAMA_MODELS": folder, "OLLAMA_NO_CLOUD": "1", "HOME": folder}
        stack.enter_context(running(["ollama", "serve"], f"{url}/api/version", environment))

        def ollama(*arguments: str) -> None:
            subprocess.run(
                ["ollama", *arguments], env=os.environ | environment, capture_output=True, check=True
            )

        def serve(weights: str) -> None:
            threads = os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0)))
            recipe = fleet.folder / "Modelfile"
            recipe.write_text(
                f'FROM {fleet.file(weights)}\nTEMPLATE """{TEMPLATE}"""\n'
                f"SYSTEM {PERSONA}\nPARAMETER num_thread {threads}\n"
            )
            ollama("create", "served", "-f", str(recipe))

        serve("F16")
        pins = [modelprint.pin(url, seed=options.seed), language.Pins(fleet, options.seed).pin("weights")]

        def cell(made: modelprint.Pin) -> str:
            results = [modelprint.verify(made, url, seed=seed) for seed in range(options.checks)]
            found = Counter(one.change if one.verdict == "changed" else one.verdict for one in results)
            named = ", ".join(f"{name} {count}" for name, count in found.items())
            return f"{named} ({max(one.queries for one in results)})"

        def row(weights: str) -> list[str]:
            ollama("stop", "served")
            serve(weights)
            return [weights, *map(cell, pins)]

        print("Cells: what was found, how often (the most requests)\n")
        table(["Served", "Pin of the URL", "Pin of the weights"], map(row, ["F16", "Q8_0", "Q4_K_M"]))
