"""Mocks of gateways and hosted APIs, each following the docs or source that its docstring names.

Each is a `reply` for the `loopback` fixture. The made-up model behind them is `StandIn`'s.
"""

import json
import math
import random
import threading

from stand_in import StandIn

JSON = {"Content-Type": "application/json"}
MODEL = "tiny"
THOUGHT = {"Okay": 0.9, "We": 0.07, "Hmm": 0.03}


def ok(document):
    return 200, json.dumps(document), JSON


def error(status, message, **details):
    details = {"type": "invalid_request_error", "param": None, "code": None} | details
    return status, json.dumps({"error": {"message": message, **details}}), JSON


def entry(token, chance):
    return {"token": token, "logprob": math.log(chance), "bytes": list(token.encode())}


class Gateway:
    """OpenAI's two completion routes, which the others vary.

    openai/openai-python: src/openai/types/chat/chat_completion.py and src/openai/types/completion_choice.py.
    """

    base, owner, name = "/v1", "organization", MODEL
    raw = True  # it has /completions
    many = True  # it takes `n`

    def __init__(self, fingerprint, related=True):
        self.model, self.chats = StandIn(fingerprint, related), fingerprint.prompt_mode == "chat"
        self.probes = [probe.prompt for probe in fingerprint.probes]
        self.posts, self.lock = [], threading.Lock()
        # A stream for each prompt, so that the order in which threads arrive changes no sample.
        self.streams = {}

    @property
    def bodies(self):
        return [body for _, body in self.posts]

    def is_probe(self, body):
        return any(json.dumps(probe)[1:-1] in json.dumps(body) for probe in self.probes)

    def __call__(self, request):
        path = request.path.split("?")[0]
        with self.lock:
            if request.command == "GET":
                return self.get(path)
            self.posts.append((path, body := json.loads(request.body)))
            return self.post(path, body)

    def get(self, path):
        if path == f"{self.base}/models":
            return ok(
                {"object": "list", "data": [{"id": self.name, "object": "model", "owned_by": self.owner}]}
            )
        return self.missing(path)

    def missing(self, path):
        return error(404, f"Invalid URL ({path})")

    def post(self, path, body):
        routes = {f"{self.base}/chat/completions": "messages"} | (
            {f"{self.base}/completions": "prompt"} if self.raw else {}
        )
        if path not in routes:
            return self.missing(path)
        if routes[path] not in body:
            return error(400, f"Missing required parameter: '{routes[path]}'.")
        return self.refusal(body) or self.answer(body)

    def refusal(self, body):
        if body.get("model") != self.name:
            return error(404, f"The model `{body.get('model')}` does not exist.", code="model_not_found")
        return None

    def answer(self, body):
        return ok(self.completion(body))

    def continues(self, body):
        """Whether a final turn of the assistant's is continued."""
        return True

    def prompt(self, body):
        if "prompt" in body:
            return body["prompt"]
        last = body["messages"][-1]
        return (
            last["content"] if (self.continues(body) if last["role"] == "assistant" else self.chats) else ""
        )

    def chances(self, body):
        return self.model.next_tokens(self.prompt(body))

    def draw(self, body, chances):
        """A token, and its record with the alternatives that were asked for."""
        key = json.dumps(body.get("prompt") or body.get("messages"))
        stream = self.streams.setdefault(key, random.Random(key))
        ranked = sorted(chances, key=chances.get, reverse=True)
        greedy = body.get("temperature") == 0
        token = ranked[0] if greedy else stream.choices(list(chances), list(chances.values()))[0]
        top = body.get("top_logprobs") or (body.get("logprobs") if "prompt" in body else 0) or 0
        return token, entry(token, chances[token]) | {
            "top_logprobs": [entry(t, chances[t]) for t in ranked[:top]]
        }

    def choice(self, body):
        token, record = self.draw(body, self.chances(body))
        if "prompt" not in body:
            logprobs = {"content": [record]} if body.get("logprobs") else None
            return {"message": self.message(body, token), "logprobs": logprobs}
        legacy = {
            "tokens": [record["token"]],
            "token_logprobs": [record["logprob"]],
            "top_logprobs": [{other["token"]: other["logprob"] for other in record["top_logprobs"]}],
            "text_offset": [0],
        }
        return {"text": token, "logprobs": legacy if body.get("logprobs") else None}

    def message(self, body, token):
        return {"role": "assistant", "content": token}

    def completion(self, body):
        count = body.get("n", 1) if self.many else 1
        return {
            "id": f"cmpl-{len(self.posts)}",
            "object": "text_completion" if "prompt" in body else "chat.completion",
            "created": 1767225600 + len(self.posts),
            "model": self.name,
            "choices": [{"index": n, **self.choice(body), "finish_reason": "length"} for n in range(count)],
        }


class StreamsByDefault(Gateway):
    """It streams unless sent `"stream": false`.

    decolua/9router: open-sse/handlers/chatCore.js, as issues 1260 and 4122 quote it.
    """

    raw = False

    def streams_to(self, body):
        return body.get("stream") is not False

    def answer(self, body):
        whole = self.completion(body)
        if not self.streams_to(body):
            return ok(whole)
        head = whole | {"object": whole["object"].replace("chat.completion", "chat.completion.chunk")}
        chunks = [head | {"choices": [part]} for choice in whole["choices"] for part in self.parts(choice)]
        chunks.append(head | {"choices": [], "usage": {"completion_tokens": len(whole["choices"])}})
        text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return 200, f": keep-alive\n\n{text}data: [DONE]\n\n", {"Content-Type": "text/event-stream"}

    def parts(self, choice):
        blank = {"index": choice["index"], "logprobs": None, "finish_reason": None}
        if "text" in choice:
            return [choice | {"finish_reason": None}, blank | {"text": "", "finish_reason": "length"}]
        return [
            blank | {"delta": {"role": "assistant", "content": ""}},
            blank | {"delta": {"content": choice["message"]["content"]}, "logprobs": choice["logprobs"]},
            blank | {"delta": {}, "finish_reason": "length"},
        ]


class AlwaysStreams(StreamsByDefault):
    """It ignores `stream`.

    kaito-project/kaito: presets/workspace/inference/text-generation/inference_api.py, as issue 1880 reports.
    """

    raw = True

    def streams_to(self, body):
        return True


class OpenRouter(Gateway):
    """Requests go to the providers by turns, among those that `provider` allows.

    openrouter.ai/docs/features/provider-routing; OpenRouterTeam/typescript-sdk: src/models/publicendpoint.ts.
    The messages are as users report them (block/buzz, issue 3018), and so are the null log-probabilities
    (OpenRouterArchived/openrouter-runner, issue 97).
    """

    base, name, many = "/api/v1", "maker/tiny", False
    NAMES = ("DeepInfra", "Together")
    ROUTING = frozenset({"model", "messages", "prompt", "provider", "stream", "n", "user"})
    SAMPLER = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "stop", "presence_penalty",
               "frequency_penalty", "repetition_penalty")  # fmt: skip

    def __init__(self, fingerprint, related=(True,), logprobs=True, drops=lambda number: False):
        """`related` has an entry for each provider. `drops` picks replies that lose their lists."""
        super().__init__(fingerprint)
        self.models = {
            name: StandIn(fingerprint, one) for name, one in zip(self.NAMES, related, strict=False)
        }
        self.supported = [*self.SAMPLER, *(["logprobs", "top_logprobs"] if logprobs else [])]
        self.drops, self.served = drops, []

    def get(self, path):
        if path == f"{self.base}/models":
            return ok(
                {
                    "data": [
                        {"id": name, "supported_parameters": self.supported}
                        for name in (self.name, "maker/big")
                    ]
                }
            )
        if path == f"{self.base}/models/{self.name}/endpoints":
            endpoints = [
                {"provider_name": name, "tag": name.lower(), "supported_parameters": self.supported}
                for name in self.models
            ]
            return ok({"data": {"id": self.name, "endpoints": endpoints}})
        return self.missing(path)

    def failure(self, status, message, **details):
        return status, json.dumps({"error": {"message": message, "code": status, **details}}), JSON

    def missing(self, path):
        return self.failure(404, "Not Found")

    def refusal(self, body):
        if body.get("model") != self.name:
            return self.failure(400, f"{body.get('model')} is not a valid model ID")
        if body.get("provider", {}).get("require_parameters") and body.keys() - {
            *self.ROUTING,
            *self.supported,
        }:
            return self.failure(404, "No endpoints found that can handle the requested parameters.")
        if not self.allowed(body):
            available = {"available_providers": [name.lower() for name in self.models]}
            return self.failure(
                404, "No allowed providers are available for the selected model.", metadata=available
            )
        return None

    def allowed(self, body):
        routing, slugs = body.get("provider", {}), {name.lower(): name for name in self.models}
        only, order, ignored = (
            [name.lower() for name in routing.get(key, [])] for key in ("only", "order", "ignore")
        )
        left = [slug for slug in slugs if slug in (only or slugs) and slug not in ignored]
        first = [slug for slug in order if slug in left][:1]
        return [
            slugs[slug]
            for slug in (first if first or (order and routing.get("allow_fallbacks") is False) else left)
        ]

    def answer(self, body):
        allowed = self.allowed(body)
        provider = allowed[len(self.served) % len(allowed)]
        self.served.append((provider, body))
        self.model = self.models[provider]
        if "logprobs" not in self.supported or self.drops(len(self.served)):
            body = body | {"logprobs": None}
        return ok(self.completion(body) | {"provider": provider})


class OpenWebUI(Gateway):
    """In front of an OpenAI-compatible server. Its /api/version looks like Ollama's.

    open-webui/open-webui: backend/open_webui/main.py.
    """

    PAGE = '<!doctype html>\n<html lang="en"><head><title>Open WebUI</title></head><body></body></html>'

    def get(self, path):
        if path in ("/api/models", "/api/v1/models"):
            return ok({"data": [{"id": MODEL, "name": MODEL, "object": "model", "owned_by": "openai"}]})
        if path == "/api/version":
            return ok({"version": "0.6.43", "deployment_id": ""})
        return 200, self.PAGE, {"Content-Type": "text/html; charset=utf-8"}

    def post(self, path, body):
        if path not in ("/api/chat/completions", "/api/v1/chat/completions"):
            return 405, json.dumps({"detail": "Method Not Allowed"}), JSON  # from the mount of static files
        if body.get("model") != MODEL:
            return 400, json.dumps({"detail": "Model not found"}), JSON
        return self.answer(body)


class Responses(Gateway):
    """OpenAI's Responses API, and no other route.

    openai/openai-python: src/openai/types/responses/response_create_params.py and
    response_output_text.py. The minimum is as users report it (vectorize-io/hindsight, issue 58),
    and the log-probabilities as in llm-d/llm-d-inference-sim, issue 462.
    """

    LEAST, LOGPROBS = 16, "message.output_text.logprobs"
    KNOWN = frozenset(
        "model input include instructions max_output_tokens metadata parallel_tool_calls reasoning store "
        "stream temperature text tool_choice tools top_logprobs top_p truncation user "
        "previous_response_id".split()
    )
    REST = "is the word that comes to mind and here are some more words after it"  # 15 tokens

    def __init__(self, fingerprint, related=True, logprobs=True):
        super().__init__(fingerprint, related)
        self.logprobs = logprobs

    def get(self, path):
        return self.missing(path)

    def post(self, path, body):
        return (self.refusal(body) or self.answer(body)) if path == "/v1/responses" else self.missing(path)

    def refusal(self, body):
        if unknown := min(body.keys() - self.KNOWN, default=None):
            return error(400, f"Unknown parameter: '{unknown}'.", param=unknown, code="unknown_parameter")
        if absent := min({"model", "input"} - body.keys(), default=None):
            return error(
                400,
                f"Missing required parameter: '{absent}'.",
                param=absent,
                code="missing_required_parameter",
            )
        if (limit := body.get("max_output_tokens", self.LEAST)) < self.LEAST:
            message = (
                "Invalid 'max_output_tokens': integer below minimum value. "
                f"Expected a value >= {self.LEAST}, but got {limit} instead."
            )
            return error(400, message, param="max_output_tokens", code="integer_below_min_value")
        if body.get("top_logprobs", 0) > 20:
            return error(400, "Invalid 'top_logprobs': integer above maximum value.", param="top_logprobs")
        return super().refusal(body)

    def continues(self, body):
        return False

    def turns(self, given):
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        return [
            turn
            if isinstance(turn["content"], str)
            else turn | {"content": "".join(part["text"] for part in turn["content"])}
            for turn in given
        ]

    def answer(self, body):
        chat = body | {"messages": self.turns(body["input"])}
        drawn = [
            self.draw(chat, chances)
            for chances in (self.chances(chat), *({f" {word}": 0.9} for word in self.REST.split()))
        ]
        records = (
            [record for _, record in drawn]
            if self.logprobs and self.LOGPROBS in body.get("include", [])
            else []
        )
        text = {
            "type": "output_text",
            "text": "".join(token for token, _ in drawn),
            "annotations": [],
            "logprobs": records,
        }
        return ok(
            {
                "id": f"resp_{len(self.posts)}",
                "object": "response",
                "created_at": 1767225600,
                "model": MODEL,
                "status": "incomplete",
                "error": None,
                "incomplete_details": {"reason": "max_output_tokens"},
                "output": [
                    {
                        "id": "msg_1",
                        "type": "message",
                        "role": "assistant",
                        "status": "incomplete",
                        "content": [text],
                    }
                ],
                "usage": {"output_tokens": len(drawn), "output_tokens_details": {"reasoning_tokens": 0}},
            }
        )


class Thinker(Gateway):
    """A model whose first token is `<think>`, unless it is sent its server's switch.

    With `swallows`, a parser takes that token, and leaves neither text nor reasoning.
    """

    raw, empty = False, ""

    def __init__(self, fingerprint, related=True, swallows=False):
        super().__init__(fingerprint, related)
        self.swallows = swallows

    def thinks(self, body):
        return body.get("chat_template_kwargs", {}).get("enable_thinking") is not False

    def chances(self, body):
        return (
            {"<think>": 1 - 2e-9, "\n": 1e-9, "</think>": 1e-9}
            if self.thinks(body)
            else super().chances(body)
        )

    def message(self, body, token):
        return super().message(body, self.empty if self.swallows and token == "<think>" else token)


class ThinkingVllm(Thinker):
    """It swallows when it has a reasoning parser.

    vllm-project/vllm: vllm/entrypoints/openai/chat_completion/protocol.py.
    """

    owner, empty = "vllm", None

    def continues(self, body):
        return bool(body.get("continue_final_message"))


class ThinkingLlamaCpp(Thinker):
    """It swallows unless started with `--reasoning-format none`.

    ggml-org/llama.cpp: tools/server/README.md.
    """

    owner = "llamacpp"


class ThinkingOllama(Thinker):
    """ollama/ollama: api/types.go and thinking/parser.go. It swallows where it knows the model's tags."""

    owner = "library"

    def thinks(self, body):
        return body.get("think") is not False

    def get(self, path):
        return ok({"version": "0.24.0"}) if path == "/api/version" else super().get(path)

    def missing(self, path):
        return 404, "404 page not found", {"Content-Type": "text/plain"}

    def post(self, path, body):
        if path == "/v1/chat/completions":
            return super().post(path, body | {"think": body.get("reasoning_effort") != "none", "n": 1})
        if path != "/api/chat":
            return self.missing(path)
        if body.get("model") != MODEL:
            return 404, json.dumps({"error": f"model '{body.get('model')}' not found"}), JSON
        choice = self.choice(body | body.get("options", {}))
        said = {"model": MODEL, "created_at": "2026-01-01T00:00:00Z", "message": choice["message"]}
        if choice["logprobs"] and choice["message"]["content"]:
            said["logprobs"] = choice["logprobs"]["content"]
        end = {"done": True, "done_reason": "length", "eval_count": 1}
        if body.get("stream") is False:
            return ok(said | end)
        last = {"model": MODEL, "message": {"role": "assistant", "content": ""}} | end
        text = "".join(json.dumps(line) + "\n" for line in (said | {"done": False}, last))
        return 200, text, {"Content-Type": "application/x-ndjson"}


class DeepSeek(Thinker):
    """api-docs.deepseek.com/guides/thinking_mode. No other switch, `reasoning_effort` included, stops it."""

    owner, many = "deepseek", False

    def thinks(self, body):
        return body.get("thinking") != {"type": "disabled"}

    def post(self, path, body):
        if path == "/v1/completions":
            return error(400, "completions api is only available when using beta api")
        return super().post(path, body)

    def continues(self, body):
        return False

    def choice(self, body):
        if not self.thinks(body):
            return super().choice(body)
        thought = "" if self.swallows else self.draw(body, THOUGHT)[0]
        return {
            "message": {"role": "assistant", "content": "", "reasoning_content": thought},
            "logprobs": None,
        }


class NeedsAField(Gateway):
    """It refuses a request that lacks a field of its own, as Alibaba's DashScope does with `enable_thinking`.

    The field is made up, so that no client can know it.
    """

    FIELD, VALUE = "routing", {"pool": "audit", "priority": 2}

    def refusal(self, body):
        if body.get(self.FIELD) != self.VALUE:
            return error(400, f"parameter.{self.FIELD} must be set", code="invalid_parameter_error")
        return super().refusal(body)


class SpacelessVllm(Gateway):
    """Its log-probabilities decode each token alone, which drops a SentencePiece token's leading space.

    vllm-project/vllm: vllm/tokenizers/detokenizer_utils.py before pull request 48674; see issue 44319.
    With `trims_text`, the text loses its space too. Tokens that are then spelt alike collide in /completions.
    """

    owner = "vllm"

    def __init__(self, fingerprint, related=True, trims_text=False):
        super().__init__(fingerprint, related)
        self.trims_text = trims_text

    def continues(self, body):
        return bool(body.get("continue_final_message"))

    def draw(self, body, chances):
        def trimmed(one):
            return entry(one["token"].removeprefix(" "), math.exp(one["logprob"]))

        token, record = super().draw(body, chances)
        record = trimmed(record) | {"top_logprobs": list(map(trimmed, record["top_logprobs"]))}
        return record["token"] if self.trims_text else token, record
