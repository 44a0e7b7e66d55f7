"""`compare` on every pair of some public bases, and `identify` of their descendants among them."""

import sys
import tempfile
from itertools import combinations
from pathlib import Path

import modelprint
from benchmarks.harness import rate, table
from benchmarks.weights.verdicts import local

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
BASES = """
openai-community/gpt2 openai-community/gpt2-medium openai-community/gpt2-large EleutherAI/gpt-neo-125m
EleutherAI/pythia-70m EleutherAI/pythia-160m EleutherAI/pythia-410m HuggingFaceTB/SmolLM-135M
HuggingFaceTB/SmolLM2-135M HuggingFaceTB/SmolLM2-360M google-t5/t5-small google/flan-t5-small
google/flan-t5-base google-bert/bert-base-uncased google-bert/bert-base-cased
google-bert/bert-base-multilingual-cased FacebookAI/roberta-base FacebookAI/xlm-roberta-base
google/vit-base-patch16-224 facebook/dinov2-small microsoft/resnet-50 microsoft/resnet-18
facebook/wav2vec2-base-960h openai/whisper-tiny openai/whisper-base openai/whisper-small
""".split()
OPTIONS = {"seed": 15, "bases": BASES, "descendants": list(DESCENDANTS)}
QUICK = {"bases": BASES[:1] + BASES[3:5], "descendants": ["distilbert/distilgpt2"]}


def run(options) -> None:
    pairs = enumerate(combinations(map(local, options.bases), 2))
    results = [modelprint.compare(*pair, seed=1000 * options.seed + number) for number, pair in pairs]
    for result in results:
        if result.verdict != "not-detected":
            print(result, file=sys.stderr)
    shared = max(match.share for result in results for match in result.evidence.searched)
    unsettled = sum(result.verdict == "inconclusive" for result in results)
    row = [rate(result.verdict == "derived" for result in results), unsettled, f"{shared:.0%}"]
    table(["Pairs called derived", "Inconclusive", "Most shared in a layer"], [row])
    with tempfile.TemporaryDirectory() as library:
        (Path(library) / "bases.txt").write_text("\n".join(options.bases))
        named = (modelprint.identify(name, library=library, known=False) for name in options.descendants)
        table(
            ["Model", "Its base", "Named"],
            ([one.target, DESCENDANTS.get(one.target), one.base or one.verdict] for one in named),
        )
