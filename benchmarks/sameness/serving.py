"""A language model and its changed copies on real llama-servers, behind a gateway that keeps replies."""

import json
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from benchmarks.harness import built, key
from benchmarks.servers import answering, llama_server
from modelprint.media.words import NOUNS
from modelprint.store.journal import Journal

PERSONA = "You are a helpful assistant."
OTHERS = {"openai-community/gpt2": "distilbert/distilgpt2"}
OTHERS |= {"HuggingFaceTB/SmolLM2-135M-Instruct": "HuggingFaceTB/SmolLM2-360M-Instruct"}
USUAL_OTHER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# ChatML with a default system prompt, which one in the request replaces.
TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nPERSONA<|im_end|>\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
RESTARTED = ("-t", "2", "--poll", "0", "-np", "1", "-ub", "7", "-fa", "off")


@dataclass(frozen=True)
class Deployment:
    weights: str = "F16"  # or a GGUF type, "other", or "N steps"
    load: str = "idle"  # or "busy", or "restarted"
    persona: str = PERSONA
    diverted: float = 0  # the share of requests that go to the other model


class Fleet:
    def __init__(self, model: str, cache: Path, stack: ExitStack) -> None:
        self.model, self.stack, self.folder = model, stack, cache / "sameness" / Path(model).name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.replies, self._lock = Journal(self.folder / "replies.jsonl"), threading.RLock()
        self.replies.syncs = False
        self.http, self._servers = stack.enter_context(httpx.Client(timeout=120)), {}
        self._running = stack.enter_context(ExitStack())

    @contextmanager
    def gateway(
        self, deployment: Deployment, *, lists: bool = True, samples: bool = False, live: bool = False
    ):
        """Yields a base URL. Unless it is `live`, each server is asked each request once."""
        rng = random.Random(key(deployment))

        def reply(path: str, content: bytes) -> tuple[int, bytes]:
            hidden = {"logprobs", "top_logprobs"} if not lists else set()
            hidden |= {"temperature"} if samples else set()
            body = {name: value for name, value in json.loads(content).items() if name not in hidden}
            own = replace(deployment, diverted=0)
            own = Deployment("other") if rng.random() < deployment.diverted else own
            if live or samples:
                return self.ask(own, path, body)
            name = key(own, path, body | {"seed": 0})
            if name not in self.replies.entries:
                status, text = self.ask(own, path, body)
                with self._lock:
                    self.replies.put(name, [status, text.decode(errors="replace")])
            status, text = self.replies.entries[name]
            return status, text.encode()

        with answering(reply) as url:
            yield f"{url}/v1"
        self._running.close()
        self._servers.clear()

    def ask(self, deployment: Deployment, path: str, body: dict) -> tuple[int, bytes]:
        url = self._server(deployment).removesuffix("/v1") + path
        with self._other_traffic(url) if deployment.load == "busy" else ExitStack():
            response = self.http.post(url, json=body)
        return response.status_code, response.content

    def file(self, weights: str) -> Path:
        from benchmarks.lineage import gguf_export

        def write(draft: Path) -> None:
            if weights.startswith("Q"):
                gguf_export.quantise(self.file("F16"), draft, weights)
                return
            name = OTHERS.get(self.model, USUAL_OTHER) if weights == "other" else self.model
            steps = int(weights.split()[0]) if "step" in weights else 0
            gguf_export.export(*tuned(name, steps), draft)

        return built(self.folder / f"{weights.replace(' ', '-')}.gguf", write)

    def _server(self, deployment: Deployment) -> str:
        with self._lock:
            if deployment not in self._servers:
                flags = ["--alias", "served", "-cram", "0", *RESTARTED * (deployment.load == "restarted")]
                flags += ["--chat-template", TEMPLATE.replace("PERSONA", deployment.persona)]
                self._servers[deployment] = self._running.enter_context(
                    llama_server(self.file(deployment.weights), *flags)
                )
        return self._servers[deployment]

    @contextmanager
    def _other_traffic(self, url: str) -> Iterator[None]:
        """Someone else's request, which the server batches with ours."""
        body = {
            "prompt": " ".join(random.sample(NOUNS, random.randint(2, 12))),
            "max_tokens": random.randint(1, 4),
        }

        def send() -> None:
            with suppress(httpx.HTTPError):
                self.http.post(url.partition("/v1")[0] + "/v1/completions", json=body)

        (thread := threading.Thread(target=send)).start()
        yield
        thread.join()


def tuned(name: str, steps: int):
    """The model and its tokenizer, after so many Adam steps at 1e-5 on the licence's text."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, words = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    text = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())
    optimiser = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    for batch in words(text, return_tensors="pt", verbose=False).input_ids.split(96, 1)[:steps]:
        model(batch, labels=batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model, words
