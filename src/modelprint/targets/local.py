"""Put probes to a model whose weights are at hand."""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from modelprint.models.language import LanguageModel
from modelprint.store.lineage import Probe, Response
from modelprint.targets.access import Access, Observation, restrict

IMPOSSIBLE = -1000.0  # a log-probability that JSON can hold and whose exponential is zero
CHUNK = 64


def observe(
    model: LanguageModel, probes: Sequence[Probe], access: Access, seed: int, advance: Callable[[int], None]
) -> list[Observation | None]:
    """None stands for an answer that is not a distribution."""
    rng = random.Random(f"suspect {seed}")
    observations: list[Observation | None] = []
    for start in range(0, len(probes), CHUNK):
        chunk = probes[start : start + CHUNK]
        for response, likeliest in _answers(model, chunk):
            seen = restrict([response], access, rng)[0] if response else None
            observations.append(seen and seen.model_copy(update={"likeliest": likeliest}))
        advance(len(chunk))
    return observations


def respond(model: LanguageModel, probes: Sequence[Probe]) -> list[Response | None]:
    return [response for response, _ in _answers(model, probes)]


def _answers(model: LanguageModel, probes: Sequence[Probe]) -> list[tuple[Response | None, str]]:
    """Follow each word piece by piece, in this model's own tokenisation of the whole text."""
    prompts = model.encode([probe.prompt for probe in probes])
    contexts, pieces, spans = [], [], []
    for probe, prompt in zip(probes, prompts, strict=True):
        for word in (probe.positive, probe.negative):
            (whole,) = model.encode([probe.prompt + word])
            # Some tokenizers merge across the space, so start where the two part ways.
            shared = next(
                (i for i, (a, b) in enumerate(zip(prompt, whole, strict=False)) if a != b), len(prompt)
            )
            start = min(max(shared, 1), len(whole) - 1)
            spans.append(slice(len(pieces), len(pieces) + len(whole) - start))
            contexts += [whole[:end] for end in range(start, len(whole))]
            pieces += whole[start:]
    targets = torch.tensor(pieces)

    def measure(logits: Tensor, members: Tensor) -> Tensor:
        chosen = logits.gather(1, targets[members, None].to(logits.device))  # [m, 1]
        rank = (logits >= chosen).sum(-1)  # a tie takes the worse place
        return torch.stack([chosen[:, 0] - logits.logsumexp(-1), rank.float(), logits.argmax(-1).float()], 1)

    log_p, ranks, favourites = model.evaluate(contexts, measure).unbind(1)  # each [len(pieces)]
    answers: list[tuple[Response | None, str]] = []
    for positive, negative in zip(spans[::2], spans[1::2], strict=True):
        totals = torch.stack([log_p[positive].sum(), log_p[negative].sum()]).clamp(IMPOSSIBLE, 0)
        if totals.isnan().any():
            answers.append((None, ""))
            continue
        response = Response(
            positive=round(totals[0].item(), 4),
            negative=round(totals[1].item(), 4),
            positive_rank=int(ranks[positive].max()),
            negative_rank=int(ranks[negative].max()),
        )
        answers.append((response, model.tokenizer.decode([int(favourites[positive.start])])))
    return answers
