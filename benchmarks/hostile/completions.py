"""A well-behaved server with OpenAI's routes, for the layers to spoil."""

import random
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.hostile.language_models import TOP, LanguageModels, NextToken
from benchmarks.hostile.wire import Handler, Reply, Request, failure

NAMES = ("house-model", "spare-model")  # what the two backends are called
SYSTEM = "You are a helpful assistant."
# Long replies take a pass through the model for each token, and samples of them never repeat.
MOST_ASKED, MOST_WRITTEN = 32, 4

Step = tuple[NextToken, int]  # a distribution, and the place of the token drawn from it


@dataclass(frozen=True)
class Api:
    # raw: only /completions. prefill and chat: only /chat/completions, which with prefill continues
    # an assistant's turn.
    route: Literal["raw", "prefill", "chat"] = "raw"
    logprobs: bool = True
    many: bool = True  # it honours `n`
    owner: str = "acme"  # in its list of models

    @property
    def traits(self) -> set[str]:
        return {"api", self.route, "logprobs" if self.logprobs else "text", "n" if self.many else "single"}

    @property
    def pages(self) -> dict[str, Any]:
        listed = [{"id": NAMES[0], "object": "model", "owned_by": self.owner}]
        return {"/v1/models": {"object": "list", "data": listed}}

    def refusal(self, request: Request) -> Reply | None:
        """For a request that it cannot take. No layer sees those."""
        if request.path != ("/v1/completions" if self.route == "raw" else "/v1/chat/completions"):
            return failure(404, "Not found")
        if not isinstance(request.text, str):
            return failure(400, "The input must be one string")
        if _length(request) > MOST_ASKED:
            return failure(400, f"A reply may be {MOST_ASKED} tokens at most")
        return None

    def handler(self, models: LanguageModels, backends: tuple[str, ...], seed: int) -> Handler:
        unseeded = random.Random(f"sampler {seed}")

        def answer(request: Request) -> Reply:
            fields, model = request.fields, backends[request.backend]
            prompt = chat_ml(fields["messages"], self.route == "prefill") if request.is_chat else request.text
            seed, drawn = fields.get("seed"), []
            for index in range(fields.get("n", 1) if self.many else 1):
                # As in llama.cpp, -1 is no seed, and each choice takes the next seed.
                rng = unseeded if seed in (None, -1) else random.Random(seed + index)
                drawn.append(self._write(models, model, prompt, request, rng))
            reply = completion(request, ["".join(one.tokens[at] for one, at in steps) for steps in drawn])
            top = fields.get("logprobs") and (
                fields.get("top_logprobs", 1) if request.is_chat else fields["logprobs"]
            )
            for choice, steps in zip(reply.body["choices"], drawn, strict=True):
                choice["finish_reason"] = "length" if steps[-1][0].tokens[steps[-1][1]] else "stop"
                if top and self.logprobs:
                    choice["logprobs"] = _logprobs(steps, min(top, 20), request.is_chat)
            read, written = drawn[0][0][0].prompt_tokens, sum(map(len, drawn))
            usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
            return Reply(reply.body | {"usage": usage}, by=request.backend)

        return answer

    def _write(
        self, models: LanguageModels, model: str, text: str, request: Request, rng: random.Random
    ) -> list[Step]:
        steps: list[Step] = []
        for _ in range(min(_length(request), MOST_WRITTEN)):
            options = models.after(model, text)
            at = 0 if steps else _draw(options, request.fields, rng)  # so that few texts need computing
            steps.append((options, at))
            if not options.tokens[at]:
                break
            text += options.tokens[at]
        return steps


def chat_ml(messages: list[dict[str, str]], prefill: bool = False, system: str = SYSTEM) -> str:
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": system}, *messages]
    text = "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in messages)
    if prefill and messages[-1]["role"] == "assistant":
        return text.removesuffix("<|im_end|>\n")
    return text + "<|im_start|>assistant\n"


def completion(request: Request, texts: list[str], finish: str = "stop") -> Reply:
    """A reply of the right shape, whoever wrote its text."""
    choices = [
        {"index": index, "logprobs": None, "finish_reason": finish}
        | ({"message": {"role": "assistant", "content": text}} if request.is_chat else {"text": text})
        for index, text in enumerate(texts)
    ]
    kind = "chat.completion" if request.is_chat else "text_completion"
    name = NAMES[request.backend if request.announced else 0]
    return Reply({"id": "cmpl-1", "object": kind, "model": name, "choices": choices})


def _length(request: Request) -> int:
    return request.fields.get("max_completion_tokens") or request.fields.get("max_tokens") or 16


def _draw(options: NextToken, fields: dict[str, Any], rng: random.Random) -> int:
    temperature, top_k, top_p = fields.get("temperature", 1), fields.get("top_k", 0), fields.get("top_p", 1)
    if not temperature:
        return 0
    mass = np.exp((options.logprobs - options.logprobs[0]) / temperature).cumsum()
    mass = mass[: min(top_k, TOP)] if top_k > 0 else mass
    kept = mass[mass.searchsorted(top_p * mass[-1])]
    return int(mass.searchsorted(rng.random() * kept))


def _logprobs(steps: list[Step], top: int, is_chat: bool) -> dict[str, Any]:
    drawn = [(one.tokens[at], float(one.logprobs[at])) for one, at in steps]
    lists = [list(zip(one.tokens[:top], one.logprobs[:top].tolist(), strict=True)) for one, _ in steps]
    return shaped(drawn, lists, is_chat)


Listed = list[tuple[str, float]]


def shaped(drawn: Listed, lists: list[Listed], is_chat: bool) -> dict[str, Any]:
    if not is_chat:
        tokens, values = zip(*drawn, strict=True)
        return {"tokens": tokens, "token_logprobs": values, "top_logprobs": [dict(row) for row in lists]}

    def entry(token: str, value: float) -> dict[str, Any]:
        return {"token": token, "logprob": value}

    rows = zip(drawn, lists, strict=True)
    return {"content": [entry(*own) | {"top_logprobs": [entry(*one) for one in row]} for own, row in rows]}


def unshaped(logprobs: dict[str, Any]) -> tuple[Listed, list[Listed]]:
    if "tokens" in logprobs:
        drawn = list(zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True))
        return drawn, [list(row.items()) for row in logprobs["top_logprobs"]]
    rows = logprobs["content"]
    lists = [[(one["token"], one["logprob"]) for one in row["top_logprobs"]] for row in rows]
    return [(row["token"], row["logprob"]) for row in rows], lists
