"""A model whose weights are at hand, answering as a server would."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from modelprint.core.transcript import Exchange, Query
from modelprint.methods.pins.answers import Top
from modelprint.methods.pins.routes import LONGEST_LIST
from modelprint.models.chat import as_prompt
from modelprint.models.language import LanguageModel


@dataclass
class LocalModel:
    model: LanguageModel
    name: str
    host: str | None = None
    preflight: list[Exchange] = field(default_factory=list)

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        """The queries of one round share their settings, but for the seed."""
        if not queries:
            return
        settings = queries[0].settings
        system = str(settings.get("system") or "") or None
        prompts = tokenised(self.model, str(settings["way"]), [query.text for query in queries], system)
        tokens, values = likeliest(self.model, prompts)
        written = tokens[:, :1] if settings.get("temperature") == 0 else self._sampled(prompts, queries)
        for _ in range(1, int(str(settings.get("tokens", 1)))):
            longer = [[*prompt, *own] for prompt, own in zip(prompts, written.tolist(), strict=True)]
            written = torch.cat([written, likeliest(self.model, longer)[0][:, :1]], 1)
        for index, query in enumerate(queries):
            if values[index].isnan().any():
                yield Exchange(query=query, failure="its logits are not numbers")
                continue
            top = as_top(self.model, tokens[index], values[index])
            listed = [{"token": token, "logprob": value} for token, value in top]
            choice = {"text": self._text(written[index].tolist()), "logprobs": [{"top_logprobs": listed}]}
            reply = {"choices": [choice], "usage": {"prompt_tokens": len(prompts[index])}}
            yield Exchange(query=query, reply=json.dumps(reply))

    def _sampled(self, prompts: list[list[int]], queries: Sequence[Query]) -> Tensor:
        """[n, 1]"""

        def draw(logits: Tensor, members: Tensor) -> Tensor:
            seeds = (int(str(queries[member].settings["seed"])) for member in members.tolist())
            rows = zip(logits.softmax(1).nan_to_num(1).cpu(), seeds, strict=True)
            return torch.stack(
                [row.multinomial(1, generator=torch.Generator().manual_seed(s)) for row, s in rows]
            )

        return self.model.evaluate(prompts, draw, share_prefixes=True)

    def _text(self, tokens: list[int]) -> str:
        end = self.model.tokenizer.eos_token_id
        return "".join(map(self.model.spelt, tokens[: tokens.index(end)] if end in tokens else tokens))


def tokenised(model: LanguageModel, way: str, texts: Sequence[str], system: str | None) -> list[list[int]]:
    return model.encode(texts if way == "raw" else [as_prompt(model, text, system) for text in texts])


def likeliest(model: LanguageModel, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
    """The tokens and their log-probabilities, each [n, LONGEST_LIST]."""

    def top(logits: Tensor, _: Tensor) -> Tensor:
        values, tokens = logits.log_softmax(1).topk(LONGEST_LIST)
        return torch.stack([tokens.float(), values], 1)

    tokens, values = model.evaluate(prompts, top, share_prefixes=True).unbind(1)
    return tokens.long(), values


def as_top(model: LanguageModel, tokens: Tensor, values: Tensor) -> Top:
    return [
        (model.spelt(token), round(value, 5))
        for token, value in zip(tokens.tolist(), values.tolist(), strict=True)
    ]
