"""A server with a made-up model, for faults and for dialects that cannot be installed here.

Its requests and replies follow each server's documented shapes.
"""

import json
import math
import random
import threading

from modelprint.targets.next_word import BENIGN_PREFIX
from modelprint.targets.preflight import LISTS

FILLERS = [f" filler{number}" for number in range(300)]


class StandIn:
    fillers = 30

    def __init__(self, fingerprint, related=True, kind="generic", logprobs=True, greedy=False, prefill=True):
        self.kind, self.logprobs, self.greedy, self.prefill = kind, logprobs, greedy, prefill
        self.phrases = {
            phrase.prompt: (phrase.positive, 0.9) for phrase in [*fingerprint.sanity_prompts, *LISTS]
        }
        self.known = {
            probe.prompt: (probe.positive, 0.3 if related else 1e-9) for probe in fingerprint.probes
        }
        self.chats = fingerprint.prompt_mode == "chat"
        self.probes = {probe.prompt for probe in fingerprint.probes}
        self.bodies, self.rng, self.lock = [], random.Random(0), threading.Lock()

    def __call__(self, request):
        if request.command == "GET":
            return self.page(request.path.split("?")[0])
        body = json.loads(request.body)
        with self.lock:
            self.bodies.append(body)
            if refusal := self.refusal(request, body):
                return refusal[0], json.dumps({"error": {"message": refusal[1]}}), {}
            return 200, json.dumps(self.reply(request.path, body)), {}

    def page(self, path):
        pages = {
            ("tgi", "/info"): {"max_total_tokens": 4096},
            ("ollama", "/api/version"): {"version": "0.24.0"},
            (self.kind, "/v1/models"): {"data": [{"id": "tiny", "owned_by": self.kind}]},
        }
        return (200, json.dumps(pages[self.kind, path]), {}) if (self.kind, path) in pages else (404, "", {})

    def refusal(self, request, body):
        rules = {
            "tgi": (
                "top_p" in body or "presence_penalty" in body or body.get("top_logprobs", 0) > 5,
                422,
                "invalid",
            ),
            "openai": ("top_k" in body or body.get("logprobs", 0) > 5, 400, "unrecognised argument"),
            "sglang": (body.get("top_k") != -1, 400, "bad top-k"),
            "anthropic": (
                "temperature" in body or "anthropic-version" not in request.headers,
                400,
                "invalid",
            ),
            "ollama": (body.get("stream", True) or not body.get("options"), 400, "would stream"),
        }
        broken, *refusal = rules.get(self.kind, (False,))
        if body.get("model") != "tiny":
            return 404, f"The model `{body.get('model')}` does not exist"
        return refusal if broken else None

    def prompt(self, body):
        last = body.get("messages", [{}])[-1]
        continues = self.prefill and last.get("role") == "assistant"
        if self.kind in ("vllm", "sglang") and not body.get("continue_final_message"):
            continues = False
        return body.get("prompt") or (last["content"] if continues or self.chats else "")

    def next_tokens(self, prompt):
        """Like a real model, it finishes an everyday phrase whatever comes before it."""
        finished = (known for phrase, known in self.phrases.items() if prompt.endswith(phrase))
        word, chance = self.known.get(prompt.removeprefix(BENIGN_PREFIX)) or next(finished, (" Hello", 0.01))
        # A numbered note before a prompt means nothing to it.
        others = random.Random(prompt.rpartition("\n")[2]).sample(FILLERS, self.fillers)
        return {word: chance} | dict.fromkeys(others, (1 - chance) / self.fillers)

    def reply(self, path, body):
        chances = self.next_tokens(self.prompt(body))
        ranked = sorted(chances, key=chances.get, reverse=True)
        top = body.get("top_logprobs") or body.get("logprobs") or 0
        listed = [{"token": one, "logprob": math.log(chances[one])} for one in ranked[:top]] * self.logprobs
        count = 1 if self.kind in ("tgi", "openrouter") else body.get("n", 1)
        texts = (
            [ranked[0]] * count
            if self.greedy
            else self.rng.choices(list(chances), list(chances.values()), k=count)
        )

        def choice(text):
            entries = [{"token": text, "top_logprobs": listed}] if listed else None
            if self.kind == "anthropic":
                return {"content": [{"type": "text", "text": text}], "stop_reason": "max_tokens"}
            if self.kind == "ollama":
                said = {"response": text} if body.get("raw") else {"message": {"content": text}}
                return said | {"logprobs": entries}
            if "chat" in path:
                return {"message": {"content": text}, "logprobs": entries and {"content": entries}}
            legacy = {"tokens": [text], "top_logprobs": [{e["token"]: e["logprob"] for e in listed}]}
            return {"text": text, "logprobs": legacy if listed and self.kind != "tgi" else None}

        return (
            choice(texts[0])
            if self.kind in ("anthropic", "ollama")
            else {"choices": list(map(choice, texts))}
        )
