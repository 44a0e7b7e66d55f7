"""Every pair of the public bases that `identify` knows and can reach, and then some of their descendants."""

import sys
from itertools import combinations

import modelprint
from benchmarks.harness import rate, table
from benchmarks.weights.verdicts import local
from modelprint.methods.weights import library
from modelprint.progress import SILENT

DESCENDANTS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "HuggingFaceTB/SmolLM2-360M",
    "HuggingFaceTB/SmolLM-135M-Instruct": "HuggingFaceTB/SmolLM-135M",
    "distilbert/distilgpt2": "openai-community/gpt2",
    "distilbert/distilbert-base-uncased": "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "google-bert/bert-base-uncased",
    "dslim/bert-base-NER": "google-bert/bert-base-cased",
    "sentence-transformers/all-mpnet-base-v2": None,
    "sentence-transformers/all-MiniLM-L6-v2": None,
    "facebook/bart-large-mnli": None,
}
OPTIONS = {"seed": 15, "most": 40, "descendants": len(DESCENDANTS)}
QUICK = {"most": 3, "descendants": 1}


def run(options) -> None:
    known = library.sketches(library.shipped(), SILENT)
    names = [name for name, one in known.items() if one.sketch][: options.most]
    print(f"Of {len(known)} bases, these were read: {', '.join(names)}.\n")
    folders = {name: local(name) for name in names}
    results = [
        modelprint.compare(folders[one], folders[other], seed=1000 * options.seed + number)
        for number, (one, other) in enumerate(combinations(names, 2))
    ]
    for result in results:
        if result.verdict != "not-detected":
            print(result, file=sys.stderr)
    shared = max(match.share for result in results for match in result.evidence.searched)
    unsettled = sum(result.verdict == "inconclusive" for result in results)
    row = [rate(result.verdict == "derived" for result in results), unsettled, f"{shared:.0%}"]
    table(["Pairs called derived", "Inconclusive", "Most shared in a layer"], [row])
    chosen = list(DESCENDANTS.items())[: options.descendants]
    table(
        ["Model", "Its base", "Named"],
        ([name, base, modelprint.identify(name).base] for name, base in chosen),
    )
