"""Servers with made-up language and embedding models, whose changes are known exactly."""

import base64
import json
import threading
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from modelprint.media.words import NOUNS

TOKENS = [f" {noun}" for noun in NOUNS[:60]]


def normal(*seed, size=60):
    return np.random.default_rng(zlib.crc32(repr(seed).encode())).standard_normal(size)


@dataclass
class Talker:
    """An OpenAI-shaped server. Each field is one way in which it can differ."""

    weights: int = 0
    rounded: float = 0  # a fixed error for each prompt, as quantisation makes
    tuned: float = 0  # one shift for every prompt
    habit: float = 0  # how much it favours the same tokens after every prompt, as a chat model does
    noise: float = 0.002  # a new error for each request
    persona: str = "Be kind."
    diverted: float = 0
    lists: bool = True
    heeds_temperature: bool = True
    routes: tuple = ("/v1/completions", "/v1/chat/completions")
    names_itself: bool = False
    notice: str | None = None  # a filter's, for a third of the prompts
    cache: dict | None = None
    cached_by: tuple = ()  # the fields that its key holds, besides the prompt
    bodies: list = field(default_factory=list)

    def __post_init__(self):
        self.rng, self.lock = np.random.default_rng(0), threading.Lock()

    def become(self, **changes):
        vars(self).update(vars(replace(Talker(), **changes)) | {"cache": self.cache, "bodies": []})

    def __call__(self, request):
        if request.path not in self.routes:
            return 404, "{}", {}
        with self.lock:
            self.bodies.append(body := json.loads(request.body))
            text = body.get("prompt") or f"{self.persona} {body['messages'][-1]['content']}"
            if self.cache is None:
                return 200, self.reply(text, body), {}
            return (
                200,
                self.cache.setdefault((text, *map(body.get, self.cached_by)), self.reply(text, body)),
                {},
            )

    def logits(self, weights, text, written):
        persona = self.persona * text.startswith(self.persona)
        seed = (text.removeprefix(persona), written)
        logits = 1.5 * normal(weights, *seed) + 0.25 * bool(persona) * normal(persona, *seed)
        logits += self.rounded * normal("rounded", *seed) + self.tuned * normal("tuned")
        logits += self.habit * normal("habit")
        return logits + self.noise * self.rng.standard_normal(len(TOKENS))

    def reply(self, text, body):
        weights = 99 if self.rng.random() < self.diverted else self.weights
        is_greedy, written, lists = self.heeds_temperature and body.get("temperature") == 0, "", []
        for _ in range(body["max_tokens"]):
            logits = self.logits(weights, text, written)
            written += TOKENS[np.argmax(logits if is_greedy else logits + self.rng.gumbel(size=len(TOKENS)))]
            logits -= np.logaddexp.reduce(logits)
            lists.append(
                {
                    "top_logprobs": [
                        {"token": TOKENS[i], "logprob": logits[i]} for i in np.argsort(-logits)[:20]
                    ]
                }
            )
        if self.notice and zlib.crc32(text.encode()) % 3 == 0:
            written = self.notice
        choice = {
            "text": written,
            "finish_reason": "length",
            "logprobs": lists if self.lists and body.get("logprobs") else None,
        }
        named = {"model": f"model-{weights}"} if self.names_itself else {}
        return json.dumps({"choices": [choice], "usage": {"prompt_tokens": len(text.split())}, **named})


@dataclass
class Embedder:
    """The mean of its words' vectors, in the shape of the route that is asked."""

    weights: int = 0
    rounded: float = 0
    noise: float = 0.0005
    window: int = 200
    refuses_past: int = 10**6
    prefix: str = ""
    lower_case: bool = True
    length: float = 1
    dimension: int = 48
    packs: bool = False  # its vectors, in base64

    def embed(self, texts):
        rng = np.random.default_rng(len(texts))
        rows = []
        for text in texts:
            words = (self.prefix + text).split()[: self.window]
            words = [word.lower() if self.lower_case or not word.isupper() else "?" for word in words]
            row = sum(normal(self.weights, word, size=48) for word in words)
            row = (
                row / np.linalg.norm(row)
                + (self.rounded * normal(text, size=48) + self.noise * rng.standard_normal(48)) / 48**0.5
            )
            rows.append(self.length * row[: self.dimension] / np.linalg.norm(row[: self.dimension]))
        return np.array(rows)

    def __call__(self, request):
        if request.command == "GET":
            return 404, "{}", {}
        body = json.loads(request.body)
        texts = body["inputs" if request.path == "/embed" else "input"]
        if max(len(text.split()) for text in texts) > self.refuses_past:
            return 400, '{"error": "the input is too long"}', {}
        rows = self.embed(texts)
        data = [
            {
                "index": index,
                "embedding": base64.b64encode(row.astype("<f4").tobytes()).decode()
                if self.packs
                else row.tolist(),
            }
            for index, row in enumerate(rows)
        ]
        shapes = {"/embed": rows.tolist(), "/api/embed": {"embeddings": rows.tolist()}}
        return 200, json.dumps(shapes.get(request.path, {"data": data[::-1]})), {}
