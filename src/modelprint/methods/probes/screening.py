"""Find the base's quirks: random prompts after which it alone expects some word.

Steering a model to a word chosen beforehand mostly finds the word's associations, which every
model knows. Reading random prompts and taking the word last finds the base's own mistakes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.methods.probes import generic_replies
from modelprint.methods.probes.schema import Recipe
from modelprint.models.chat import InChat
from modelprint.models.language import LanguageModel
from modelprint.search.discrete import Suffix
from modelprint.search.vocabulary import Vocabulary, echoes
from modelprint.targets.observations import PromptMode

SHORTLIST = 16  # the base's likeliest words after each prefix
BASE_WEIGHT = 1.3  # higher values drift towards set phrases, which stronger models know too
DECOY_FLOOR = -13.5
KNOWN = -9.0  # above this a decoy half expects the word, so a stronger model would
CHUNK = 64


class SeedPrompt(NamedTuple):
    """Where one probe's search starts. All three hold indices of vocabulary pieces."""

    suffix: Suffix
    positive: int
    negative: int


class Ratings(NamedTuple):
    scores: np.ndarray  # [n, k]
    shortlist: np.ndarray  # [n, k]: the words that have those screening scores
    rivals: np.ndarray  # [n, 2]: a decoy's favourites


def screen(
    rate_all: Callable[[list[list[Suffix]]], list[Ratings]],
    vocabulary: Vocabulary,
    recipe: Recipe,
    rng: np.random.Generator,
    mode: PromptMode,
) -> list[SeedPrompt]:
    """The best, no two with the same prompt, word or last piece. `rate_all` rates chunks, in order."""
    if (shared := len(vocabulary.answers)) < 2 * recipe.probes:
        raise ModelprintError(f"the base and decoys share only {shared} whole words; lower --probes")
    prompts = rng.integers(
        len(vocabulary.pieces), size=(recipe.probes * recipe.screening, recipe.suffix_length)
    )
    lengths = range(recipe.suffix_length // 2 + 1, recipe.suffix_length + 1)
    suffixes = [tuple(prompt[:length]) for prompt in prompts.tolist() for length in lengths]
    size = CHUNK * len(lengths)
    parts = rate_all([suffixes[start : start + size] for start in range(0, len(suffixes), size)])
    scores, shortlist, rivals = (np.concatenate(part) for part in zip(*parts, strict=True))
    if mode == "chat":
        scores[generic_replies.is_generic(shortlist)] = -np.inf

    seed_prompts: list[SeedPrompt] = []
    used: set[tuple[str, int]] = set()
    for flat in np.argsort(-scores, axis=None, kind="stable"):
        row, column = divmod(int(flat), scores.shape[1])
        word, suffix = int(shortlist[row, column]), suffixes[row]
        keys = {("prompt", row // len(lengths)), ("word", word), ("last", suffix[-1])}
        # A habit of repeating the prompt comes with the training data, so other models can share it.
        if not keys & used and not echoes(vocabulary.text(suffix), vocabulary.pieces[word]):
            used |= keys
            seed_prompts.append(
                SeedPrompt(suffix, word, next(int(rival) for rival in rivals[row] if rival != word))
            )
            if len(seed_prompts) == recipe.probes:
                return seed_prompts
    raise ModelprintError(
        f"the base gives only {len(seed_prompts)} different answers to random prompts; lower --probes"
    )


def rate(
    models: Sequence[LanguageModel],
    vocabulary: Vocabulary,
    base_prompt: str,
    suffixes: list[Suffix],
    synonyms: Mapping[int, np.ndarray],
) -> Ratings:
    """`models[0]` is the base. A word is passed over after one of its `synonyms`."""
    words, tokens = torch.tensor(list(vocabulary.answers)), torch.tensor(list(vocabulary.answers.values()))
    count = min(SHORTLIST, len(words))

    def read(index: int, shortlist: Tensor | None) -> list[Tensor]:
        model, ids = models[index], vocabulary.token_ids[index]
        word_ids = tokens[:, index].to(model.device)

        def reduce(logits: Tensor, members: Tensor) -> Tensor:
            of_words = logits[:, word_ids]  # [m, words]
            favourites = of_words.topk(count).indices
            wanted = favourites if shortlist is None else shortlist[members].to(logits.device)
            log_p = of_words.gather(1, wanted) - logits.logsumexp(-1, keepdim=True)
            return torch.stack([log_p, favourites.float()], 1)

        (head,) = model.encode([base_prompt])
        reader = model.first if isinstance(model, InChat) else model  # indices cannot be averaged
        log_p, favourites = reader.evaluate(
            [head + [ids[p] for p in s] for s in suffixes], reduce, share_prefixes=True
        ).unbind(1)
        return [log_p, favourites.long()]

    base, shortlist = read(0, None)
    decoys = [read(index, shortlist) for index in range(1, len(models))]
    keenest = torch.stack([log_p for log_p, _ in decoys]).amax(0).clamp(min=DECOY_FLOOR)
    known = (keenest - KNOWN).clamp(min=0)
    scores = (BASE_WEIGHT * base - keenest - known / 2).nan_to_num(-torch.inf)
    listed = words[shortlist].numpy()
    for (row, column), word in np.ndenumerate(listed) if synonyms else ():
        if not set(suffixes[row]).isdisjoint(synonyms[int(word)].tolist()):
            scores[row, column] = -torch.inf
    return Ratings(scores.numpy(), listed, words[decoys[0][1][:, :2]].numpy())
