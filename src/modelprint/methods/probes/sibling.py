"""A stand-in for the parent's other fine-tunes.

Much of what a fine-tune learns is a bias towards its topic's words, and any fine-tune on that topic
learns the same. So the null for siblings is the parent with the base's unigram bias added.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from modelprint.models.language import LanguageModel


def unigram_bias(model: LanguageModel, prompts: Sequence[str]) -> Tensor:
    """[vocab]: each token's mean log-probability after the prompts."""
    return model.evaluate(model.encode(prompts), lambda logits, _: logits.log_softmax(-1)).mean(0)


@contextmanager
def with_unigram_bias(parent: LanguageModel, wanted: Tensor, prompts: Sequence[str]) -> Iterator[None]:
    """Run the parent with its logits shifted, so that its unigram bias is `wanted` [vocab]."""
    own = unigram_bias(parent, prompts)
    shared = min(len(own), len(wanted))  # a fine-tune may add tokens at the end
    shift = torch.zeros_like(own)
    shift[:shared] = wanted[:shared] - own[:shared]
    head = parent.network.get_output_embeddings()
    with head.register_forward_hook(lambda _, __, logits: logits + shift.to(logits)):
        yield
