"""Whole commands on a quiet machine and beside one busy process, with their forecasts; then hashing."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from benchmarks.harness import measured, seconds, table
from benchmarks.speed import efficiency
from modelprint.media import drawings
from modelprint.models.borrowing import parameter_digest

OPTIONS = {"commands": ["fingerprint", "twins", "pin", "verify", "compare"], "gigabytes": 2.0}
QUICK = {"commands": ["compare"], "gigabytes": 0.2}
SMOL = "HuggingFaceTB/SmolLM2-135M"
CONTROLS = ["EleutherAI/pythia-70m", "EleutherAI/pythia-160m", "EleutherAI/gpt-neo-125m"]


@contextmanager
def beside_a_busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()


def run(options) -> None:
    with tempfile.TemporaryDirectory() as name:
        drawings.draw(folder := Path(name), 24, 64)
        output = ["-o", folder / "made.mpf", "--overwrite", "--seed=0"]
        panel = ["--decoy=openai-community/gpt2", *(f"--control={one}" for one in CONTROLS), "--alpha=0.05"]
        small = ["--size=64", "--exact-pairs=2", "--pairs=3", "--steps=5"]
        commands = {
            "fingerprint": [SMOL, *output, *panel, "--probes=8", "--steps=8"],
            "twins": ["microsoft/resnet-18", "--samples", folder, *output, *small],
            "pin": [SMOL, *output],
            "verify": [efficiency.OPTIONS["fingerprint"], f"{SMOL}-Instruct"],
            "compare": [SMOL, "openai-community/gpt2-medium"],
        }

        def row(command: str) -> list[str]:
            runs = []
            for company in (nullcontext, beside_a_busy_process):
                with company():
                    runs.append(measured(command, *commands[command]))
            quiet, busy = runs
            forecasts = (re.search(r"Expect about (.+) for each", one.notes) for one in runs)
            return [
                command,
                f"{quiet.seconds:.1f} s, {quiet.gigabytes:.1f} GB",
                f"{busy.seconds:.1f} s",
                f"{busy.seconds / quiet.seconds:.2f}",
                *(found[1] if found else "" for found in forecasts),
            ]

        table(
            ["Command", "Quiet", "Busy", "Ratio", "Forecast, quiet", "Forecast, busy"],
            map(row, options.commands),
        )

    layers, cores = round(options.gigabytes * 1e9 / 4 / 3000**2), os.cpu_count()
    network = torch.nn.Sequential(*(torch.nn.Linear(3000, 3000, bias=False) for _ in range(layers)))
    shares = torch.cat([weight.detach() for weight in network.parameters()]).chunk(cores)
    with ThreadPoolExecutor(cores) as pool:
        bare = seconds(lambda: list(pool.map(lambda share: hashlib.sha256(share.numpy()), shares)), 3)
    ours, size = seconds(lambda: parameter_digest(network), 3), layers * 4 * 3000**2 / 1e9
    print(
        f"Hashing a loaded model: {size / ours:.2f} GB/s, against {size / bare:.2f} GB/s for SHA-256 on all "
        "cores."
    )
