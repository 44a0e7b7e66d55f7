"""Ungated public models, each from its own training run, and the order in which to try them."""

import math
from dataclasses import dataclass

SMALL = 500  # models up to this many million parameters suit any base
MAX_RATIO = 4  # how much larger than the base a control may otherwise be
DECOY_RATIO = 1.25  # decoys run at every search step


@dataclass(frozen=True)
class Entry:
    name: str
    millions: int  # of parameters
    vocabulary: int  # rows of the embedding table; equal sizes mean a common tokenizer
    gigabytes: float


CATALOGUE = [
    Entry("EleutherAI/pythia-70m", 70, 50304, 0.2),
    Entry("openai-community/gpt2", 124, 50257, 0.5),
    Entry("EleutherAI/gpt-neo-125m", 125, 50257, 0.5),
    Entry("HuggingFaceTB/SmolLM2-135M", 135, 49152, 0.3),
    Entry("HuggingFaceTB/SmolLM-135M", 135, 49152, 0.5),
    Entry("EleutherAI/pythia-160m", 162, 50304, 0.4),
    Entry("openai-community/gpt2-medium", 355, 50257, 1.5),
    Entry("HuggingFaceTB/SmolLM2-360M", 362, 49152, 0.7),
    Entry("EleutherAI/pythia-410m", 405, 50304, 0.9),
    Entry("allenai/OLMo-2-0425-1B", 1485, 100352, 5.9),
    Entry("Qwen/Qwen2.5-1.5B", 1544, 151936, 3.1),
    Entry("HuggingFaceTB/SmolLM2-1.7B", 1711, 49152, 3.4),
    Entry("microsoft/phi-2", 2780, 51200, 5.6),
    Entry("HuggingFaceTB/SmolLM3-3B-Base", 3075, 128256, 6.2),
    Entry("Qwen/Qwen3-4B-Base", 4022, 151936, 8.0),
    Entry("tiiuae/Falcon3-7B-Base", 7456, 131072, 14.9),
    Entry("Qwen/Qwen2.5-7B", 7616, 152064, 15.2),
]


def control_order(millions: float) -> list[Entry]:
    """Nearest in size first."""
    fitting = [entry for entry in CATALOGUE if entry.millions <= max(SMALL, MAX_RATIO * millions)]
    return sorted(fitting, key=lambda entry: abs(math.log(entry.millions / millions)))


def decoy_order(millions: float, vocabulary: int, taken: list[int]) -> list[Entry]:
    """Cheap ones first: one with the base's tokenizer, which is most like it, then one with a new one.

    `taken` holds the vocabulary sizes of the decoys so far.
    """

    def cost(entry: Entry) -> tuple[bool, bool, bool, float]:
        return (
            entry.millions > DECOY_RATIO * millions,
            entry.vocabulary in taken,
            entry.vocabulary != vocabulary,
            abs(math.log(entry.millions / max(millions / 3, min(millions, 130)))),
        )

    return sorted(control_order(millions), key=cost)
