"""Replies that any chat model would give. A decoy without a template lacks them, so cannot rule them out."""

import numpy as np
import torch

from modelprint.models.language import LanguageModel
from modelprint.search.vocabulary import Vocabulary

CLOSE_SHARE = 0.03  # of the pieces: those nearest to a word may mean much the same
GENERIC_SHARE = 0.1  # of random messages: a reply that is likely after so many suits anything
BLOCK = 256


def synonyms(base: LanguageModel, vocabulary: Vocabulary) -> dict[int, np.ndarray]:
    """For each answer, the pieces with the nearest embeddings. Chat models like to rephrase a message."""
    embeddings = base.embeddings[vocabulary.token_ids[0]].float()
    unit = torch.nn.functional.normalize(embeddings - embeddings.mean(0), dim=1)  # [pieces, hidden]
    words, count = list(vocabulary.answers), int(CLOSE_SHARE * len(unit))
    nearest = [(block @ unit.T).topk(count).indices.cpu().numpy() for block in unit[words].split(BLOCK)]
    return dict(zip(words, np.concatenate(nearest), strict=True))


def is_generic(shortlist: np.ndarray) -> np.ndarray:
    """`shortlist` [messages, k] holds the likeliest replies to random messages. Returns the same shape."""
    return np.asarray(np.bincount(shortlist.ravel())[shortlist] > GENERIC_SHARE * len(shortlist))
