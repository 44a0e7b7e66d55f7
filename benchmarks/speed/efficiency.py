"""The inner loops, a check and the start, each beside the bare work that it must do."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import modelprint
from benchmarks.harness import seconds, table
from benchmarks.lineage.zoo import SMOL_135M
from modelprint.media import drawings
from modelprint.media.samples import read_samples
from modelprint.methods.probes.objectives import log_probability
from modelprint.methods.twins.schema import TwinRecipe
from modelprint.methods.twins.worker import Order, WorkerState
from modelprint.models.encoder import cast_weights
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.loading import resolve
from modelprint.models.prefix_tree import build_rows
from modelprint.progress import SILENT

OPTIONS = {
    "models": [SMOL_135M, "openai-community/gpt2"],
    "encoders": ["microsoft/resnet-50:64", "facebook/dinov2-small:224"],
}
OPTIONS |= {"fingerprint": str(Path(__file__).parents[2] / "tests/fixtures/lineage-v1.mpf"), "device": "auto"}
QUICK = {"models": ["EleutherAI/pythia-70m"], "encoders": ["microsoft/resnet-18:32"]}
PROBES, CANDIDATES, LENGTH, PAIRS, STEPS = 16, 24, 15, 4, 6


def candidates(name: str, loading: modelprint.LoadOptions) -> list:
    """One step's worth. Only the products for tokens that must be computed count as work."""
    rng, sequences = np.random.default_rng(0), []
    for stem in rng.integers(1000, size=(PROBES, LENGTH)):
        for position in rng.integers(3, LENGTH, CANDIDATES):
            sequences.append(
                [*stem[:position].tolist(), int(rng.integers(1000)), *stem[position + 1 :].tolist()]
            )
    tokens = len(build_rows(sequences, sys.maxsize, branch=True)[0].tokens)
    with resolve(name, loading).open() as model:
        head = model.network.get_output_embeddings().weight
        tables = {head, *(m.weight for m in model.network.modules() if isinstance(m, torch.nn.Embedding))}
        inner = sum(weight.numel() for weight in model.network.parameters() if weight not in tables)
        square = torch.randn(2048, 2048).to(head)

        def evaluate():
            model.evaluate(sequences, lambda logits, own: log_probability(logits, own), share_prefixes=True)

        evaluate()
        ours = 2 * (inner * tokens + head.numel() * len(sequences)) / seconds(evaluate, 3) / 1e9
        best = 2 * len(square) ** 3 / seconds(lambda: (square @ square)[0, 0].item(), 9) / 1e9
    return [
        f"candidates, {Path(name).name}",
        f"{ours:.0f} GFLOP/s",
        f"{best:.0f} GFLOP/s",
        f"{ours / best:.0%}",
    ]


def twin_step(entry: str, loading: modelprint.LoadOptions) -> list:
    """A loose pair's step has one forward and backward pass."""
    name, _, size = entry.rpartition(":")
    with (
        open_encoder(name, modelprint.Preprocessing(int(size)), loading) as encoder,
        tempfile.TemporaryDirectory() as folder,
    ):
        drawings.draw(Path(folder), 16, int(size))
        samples = torch.tensor(read_samples(Path(folder), encoder.spec, 16, np.random.default_rng(0), SILENT))
        worker, weights = (
            WorkerState(encoder, samples, TwinRecipe(), 0),
            cast_weights(encoder.weights, encoder.fast_dtype),
        )
        inputs = samples[: 2 * PAIRS].to(encoder.device).requires_grad_()

        def search():
            list(worker.search(Order("sensitive", range(PAIRS), STEPS, 0), lambda _: None))

        def bare():
            for _ in range(STEPS):
                sum(view.sum() for view in encoder.embed(inputs, weights)).backward()
            inputs.grad.sum().item()

        search()
        ours, best = (seconds(work) / STEPS for work in (search, bare))
    return [
        f"a twin step, {Path(name).name} at {size}",
        f"{ours:.2f} s",
        f"{best:.2f} s",
        f"{best / ours:.0%}",
    ]


def check(path: str, loading: modelprint.LoadOptions) -> list:
    made = modelprint.load(path)
    name = f"{made.base.model.name}-Instruct"

    @torch.no_grad()
    def bare():
        tokenizer = AutoTokenizer.from_pretrained(name)
        batch = tokenizer([probe.prompt for probe in made.questions], padding=True, return_tensors="pt")
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(**batch, logits_to_keep=1)

    bare()
    ours, best = seconds(lambda: modelprint.verify(path, name, options=loading), 3), seconds(bare, 3)
    return [f"`verify` of {Path(name).name}", f"{ours:.1f} s", f"{best:.1f} s", f"{ours / best:.2f} times"]


def starts(path: str) -> list[list]:
    def timed(*arguments: str) -> float:
        return seconds(
            lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 7
        )

    bare, commands = timed("-c", "pass"), [["--help"], ["show", path], ["plan", "--p0=0.824", "--p1=0.529"]]
    times = {command[0]: timed("-m", "modelprint", *command) for command in commands}
    return [
        [f"`{name}`", f"{own:.2f} s", f"{bare:.3f} s", f"{own / bare:.0f} times"]
        for name, own in times.items()
    ]


def run(options) -> None:
    loading = modelprint.LoadOptions(options.device)
    rows = [candidates(name, loading) for name in options.models]
    rows += [twin_step(entry, loading) for entry in options.encoders]
    table(
        ["Work", "Ours", "Bare", "Ratio"],
        [*rows, check(options.fingerprint, loading), *starts(options.fingerprint)],
    )
