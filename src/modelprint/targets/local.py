"""Put probes to a model whose weights are at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import torch
from torch import Tensor

from modelprint.core.transcript import Exchange, Query
from modelprint.models import chat
from modelprint.models.language import LanguageModel
from modelprint.targets.access import restrict
from modelprint.targets.observations import Access, Probe, PromptMode, Response

IMPOSSIBLE = -1000.0  # a log-probability that JSON can hold and whose exponential is zero
CHUNK = 64


class Answer(NamedTuple):
    response: Response | None  # None if the logits are not numbers
    likeliest: str


@dataclass
class LocalModel:
    """A target that shows as much of the model as an API with this access would."""

    model: LanguageModel
    mode: PromptMode
    access: Access
    name: str
    host: str | None = None
    preflight: list[Exchange] = field(default_factory=list)

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        """A query's settings hold its two words, and the seed of its samples."""
        probes = [
            Probe.model_validate({"prompt": q.text, **cast(dict[str, str], q.settings["words"])})
            for q in queries
        ]
        cost = self.access.queries_per_probe
        for query, (response, likeliest) in zip(queries, ask(self.model, probes, self.mode), strict=True):
            if response is None:
                yield Exchange(query=query, failure="its logits are not numbers", queries=cost)
                continue
            seen = restrict(response, self.access, str(query.settings["seed"]))
            yield Exchange(query=query, reply=seen.model_dump() | {"likeliest": likeliest}, queries=cost)


def ask(model: LanguageModel, probes: Sequence[Probe], mode: PromptMode = "raw") -> list[Answer]:
    if mode == "chat":
        head, tail, space = chat.frame(model, chat.CHECK_PERSONA)
        probes = [
            Probe.model_construct(
                prompt=head + p.prompt + tail, positive=space + p.positive, negative=space + p.negative
            )
            for p in probes
        ]
    chunks = (probes[start : start + CHUNK] for start in range(0, len(probes), CHUNK))
    return [answer for chunk in chunks for answer in _answers(model, chunk)]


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
