"""Tell from their weights whether two local models come from one training run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from modelprint.methods.probes.words import CATEGORIES
from modelprint.models.loading import Source

# Separate runs settle on unrelated axes and score about 0; derivatives keep theirs and score about 1.
KIN_COSINE = 0.3

_WORDS = [f"the {word}" for words in CATEGORIES.values() for word in words[:10]]


@dataclass(frozen=True, eq=False)
class Profile:
    source: Source
    millions: float
    vocabulary: int
    chats: bool  # it has a template
    sketch: Tensor  # [words * hidden]: embeddings of fixed words, centred, of unit norm in all

    def similarity(self, other: "Profile") -> float:
        return float((self.sketch * other.sketch).sum()) if self.sketch.shape == other.sketch.shape else 0.0

    def is_kin(self, other: "Profile") -> bool:
        return self.similarity(other) >= KIN_COSINE


def profile(source: Source) -> Profile:
    with source.open() as model:
        rows = model.embeddings[[ids[-1] for ids in model.encode(_WORDS)]].float().cpu()
        sketch = torch.nn.functional.normalize((rows - rows.mean(0)).flatten(), dim=0)
        millions = sum(weight.numel() for weight in model.network.parameters()) / 1e6
        return Profile(source, millions, len(model.embeddings), bool(model.tokenizer.chat_template), sketch)
