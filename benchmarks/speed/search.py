"""Time our search and nanoGCG to the same loss on the same single-word targets.

nanoGCG needs transformers 4.47, so it runs in an environment of its own:

    python -m venv .venv-nanogcg && .venv-nanogcg/bin/pip install nanogcg==0.3.0 transformers==4.47.1
"""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import needed
from modelprint.methods.probes.objectives import log_probability
from modelprint.methods.probes.schema import Recipe
from modelprint.methods.probes.words import CATEGORIES
from modelprint.models.loading import resolve
from modelprint.models.options import LoadOptions
from modelprint.search.discrete import Search, Task, Term
from modelprint.search.settings import SearchSettings
from modelprint.search.vocabulary import shared_vocabulary

OPTIONS = {"model": "HuggingFaceTB/SmolLM2-135M", "words": 6, "loss": 0.39, "seed": 2028, "repeats": 3}
OPTIONS |= {"nanogcg_steps": 15}  # after these, its best loss is the goal
QUICK = {"model": "EleutherAI/pythia-70m", "words": 1, "nanogcg_steps": 2, "repeats": 1}
PROMPT = Recipe.paper().base_prompt
SUFFIX_LENGTH = 8


def choose_words(model, count: int, seed: int) -> list[str]:
    words = sorted({f" {word}" for words in CATEGORIES.values() for word in words})
    single = [word for word in words if len(model.tokenizer.tokenize(word)) == 1]
    return np.random.default_rng(seed).choice(single, count, replace=False).tolist()


def run_nanogcg(arguments, model, words: list[str]) -> list[dict]:
    job = {
        "model": arguments.model,
        "dtype": str(model.embeddings.dtype).removeprefix("torch."),
        "device": str(model.device),
        "prompt": PROMPT,
        "words": words,
        "goal": arguments.loss,
        "steps": arguments.nanogcg_steps,
    }
    worker = Path(__file__).with_name("nanogcg_worker.py")
    done = subprocess.run(
        [arguments.nanogcg_python, worker, json.dumps(job)], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def run_ours(model, goals: dict[str, float], seed: int) -> tuple[float, list[float]]:
    """Seconds for all the words, set-up included, and each word's loss."""
    start = time.perf_counter()
    vocabulary = shared_vocabulary([model], whole_words=False)
    targets = torch.tensor([vocabulary.token_ids[0][vocabulary.pieces.index(word)] for word in goals])
    allowed = torch.tensor(list(goals.values()))

    def excess_loss(logits, task):
        return -log_probability(logits, targets[task]) - allowed[task].to(logits.device)

    first = (vocabulary.pieces.index(" x"),) * SUFFIX_LENGTH
    tasks = [Task(index, first, np.random.default_rng([seed, index])) for index in range(len(goals))]
    search = Search([Term(model, excess_loss)], vocabulary, PROMPT, SearchSettings(steps=500, goal=0.0))
    found = sorted(search.run(tasks), key=lambda result: result.index)
    return time.perf_counter() - start, [result.loss + allowed[result.index].item() for result in found]


def run(arguments) -> None:
    needed(arguments.nanogcg_python, "--nanogcg-python")
    with resolve(arguments.model, LoadOptions()).open() as model:
        words = choose_words(model, arguments.words, arguments.seed)
        theirs = run_nanogcg(arguments, model, words)
        goals = {word: max(arguments.loss, run["loss"]) for word, run in zip(words, theirs, strict=True)}
        ours = [run_ours(model, goals, arguments.seed + repeat) for repeat in range(arguments.repeats)]

    print("| Word | nanoGCG steps | nanoGCG seconds | nanoGCG loss | Our losses |\n|---|---|---|---|---|")
    for index, (word, run) in enumerate(zip(words, theirs, strict=True)):
        losses = ", ".join(f"{losses[index]:.2f}" for _, losses in ours)
        print(f"| {word.strip()} | {run['steps']} | {run['seconds']:.0f} | {run['loss']:.2f} | {losses} |")
    total, seconds = sum(run["seconds"] for run in theirs), [seconds for seconds, _ in ours]
    print(f"\nnanoGCG: {total:.0f} s, {total / sum(run['steps'] for run in theirs):.1f} s a step")
    print(f"modelprint: {', '.join(f'{value:.1f}' for value in seconds)} s")
    print(f"ratio to our mean: {total / np.mean(seconds):.1f}")
