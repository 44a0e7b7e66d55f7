"""Put probes to a model whose weights are at hand."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from modelprint.models import chat
from modelprint.models.language import LanguageModel
from modelprint.store.lineage import Probe, PromptMode, Response
from modelprint.store.observations import Access, Observation
from modelprint.targets.access import restrict

IMPOSSIBLE = -1000.0  # a log-probability that JSON can hold and whose exponential is zero
CHUNK = 64


class Answer(NamedTuple):
    response: Response | None  # None if the logits are not numbers
    likeliest: str


def observe(answers: Sequence[Answer], access: Access, seed: int) -> list[Observation | None]:
    """What an API with this access would have shown of the answers."""
    return [
        restrict(response, access, f"{seed} {index}").model_copy(update={"likeliest": likeliest})
        if response
        else None
        for index, (response, likeliest) in enumerate(answers)
    ]


def ask(
    model: LanguageModel,
    probes: Sequence[Probe],
    mode: PromptMode = "raw",
    advance: Callable[[int], None] = lambda _: None,
) -> list[Answer]:
    if mode == "chat":
        head, tail, space = chat.frame(model, chat.CHECK_PERSONA)
        probes = [
            Probe.model_construct(
                prompt=head + p.prompt + tail, positive=space + p.positive, negative=space + p.negative
            )
            for p in probes
        ]
    answers = []
    for start in range(0, len(probes), CHUNK):
        answers += _answers(model, probes[start : start + CHUNK])
        advance(len(answers) - start)
    return answers


def _answers(model: LanguageModel, probes: Sequence[Probe]) -> list[Answer]:
    """Follow each word piece by piece, in this model's own tokenisation of the whole text."""
    prompts = model.encode([probe.prompt for probe in probes])
    pieces: list[int] = []
    contexts, spans = [], []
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
    answers: list[Answer] = []
    for positive, negative in zip(spans[::2], spans[1::2], strict=True):
        totals = torch.stack([log_p[positive].sum(), log_p[negative].sum()]).clamp(IMPOSSIBLE, 0)
        if totals.isnan().any():
            answers.append(Answer(None, ""))
            continue
        response = Response(
            positive=round(totals[0].item(), 4),
            negative=round(totals[1].item(), 4),
            positive_rank=int(ranks[positive].max()),
            negative_rank=int(ranks[negative].max()),
        )
        answers.append(Answer(response, model.tokenizer.decode([int(favourites[positive.start])])))
    return answers
