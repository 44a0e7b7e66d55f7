"""Probes that are sent as a user's message, made inside a chat base's template under varied system prompts.

They are checked under a system prompt that the search never saw, beside the residual test.
"""

import random
from pathlib import Path

import numpy as np
import torch

import modelprint
from benchmarks.harness import key, table
from benchmarks.lineage.world import without_run
from benchmarks.lineage.zoo import SMOL_135M, SMOL_360M, Zoo
from benchmarks.servers import HIDDEN_PERSONA, llama_server
from modelprint.lineage.objectives import log_probability
from modelprint.lineage.search import Search, Task, Term
from modelprint.lineage.vocabulary import shared_vocabulary
from modelprint.models.language import LanguageModel
from modelprint.models.loading import resolve
from modelprint.store.lineage import SearchSettings

OPTIONS = {"seed": 300, "probes": 8, "steps": 14, "screening": 12, "residual": 1}
QUICK = {"probes": 4, "steps": 2, "screening": 2, "residual": 0}
BASE, STRANGER = f"{SMOL_135M}-Instruct", f"{SMOL_360M}-Instruct"
PERSONAS = ["You are a helpful assistant.", "Answer briefly, as the help desk of a bank."]
REQUEST, LENGTH = "Reply with one word:", 10


class InTemplate(LanguageModel):
    """Reads each sequence as a user's message, and averages its results over the system prompts."""

    def __init__(self, model: LanguageModel, personas: list[str]) -> None:
        super().__init__(model.network, model.tokenizer, model.name)
        self.frames = []
        for persona in personas:
            turns = [{"role": "system", "content": persona}, {"role": "user", "content": "\0"}]
            text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
            self.frames.append(self.encode(text.split("\0")))

    def evaluate(self, sequences, reduce, **settings):
        framed = ([[*head, *ids, *tail] for ids in sequences] for head, tail in self.frames)
        return torch.stack([LanguageModel.evaluate(self, one, reduce, **settings) for one in framed]).mean(0)

    def gradients(self, sequences, loss, last):
        head, tail = random.Random(str(sequences)).choice(self.frames)
        return super().gradients([[*head, *ids, *tail] for ids in sequences], loss, last + len(tail))[
            :, :last
        ]


def make_probes(options) -> list[tuple[str, int]]:
    """As by default: the word is the base's own favourite after random words, and is not among them."""
    rng = np.random.default_rng(options.seed)
    with resolve(BASE, modelprint.LoadOptions()).open() as plain:
        model, vocabulary = InTemplate(plain, PERSONAS), shared_vocabulary([plain], whole_words=True)
        suffixes = rng.integers(
            len(vocabulary.pieces), size=(options.probes * options.screening, LENGTH)
        ).tolist()
        prompts = [REQUEST + vocabulary.text(suffix) for suffix in suffixes]
        log_p = model.evaluate(model.encode(prompts), lambda z, _: z.log_softmax(1), share_prefixes=True)
        merit, leads = log_p - log_p.exp().mean(0).log() / 2, {}  # not what it says to anything
        for flat in merit.flatten().topk(50 * len(prompts)).indices.tolist():
            row, token = divmod(flat, merit.shape[1])
            word = model.tokenizer.decode([token]).strip().lower()
            fresh = word.isalpha() and len(word) > 2 and word[:3] not in prompts[row].lower()
            if fresh and row not in leads and token not in leads.values() and len(leads) < options.probes:
                leads[row] = token
        tokens = torch.tensor(list(leads.values()))
        tasks = [
            Task(n, tuple(suffixes[row]), rng.spawn(1)[0], model.tokenizer.decode([token]))
            for n, (row, token) in enumerate(leads.items())
        ]
        term = Term(model, lambda logits, task: -log_probability(logits, tokens[task]))
        search = Search([term], vocabulary, REQUEST, SearchSettings(steps=options.steps))
        return [(found.prompt, int(tokens[found.index])) for found in search.run(tasks)]


def score(location: str, personas: list[str], probes: list) -> float:
    """The probe test's score."""
    with (
        resolve(location, modelprint.LoadOptions()).open() as plain,
        resolve(BASE, modelprint.LoadOptions()).open() as base,
    ):
        plain.tokenizer = base.tokenizer  # for its template
        model, tokens = InTemplate(plain, personas), torch.tensor([token for _, token in probes])
        chances = model.evaluate(
            model.encode([prompt for prompt, _ in probes]),
            lambda z, own: log_probability(z, tokens[own]).exp(),
        )
    return (chances / 0.005).log1p().mean().item()


def residual(zoo: Zoo, location: str, run: str) -> str:
    """Without the parent, which the residual test cannot tell from the base."""
    made = without_run(zoo.fingerprint(BASE, parent=SMOL_135M), run).model_copy(update={"parent": None})
    request = modelprint.RequestFormat(api="chat", prefill=False, dialect="generic", timeout=300)
    with llama_server(Path(location)) as url:
        result = modelprint.verify(made, url, request=request)
    return f"`{result.verdict}`" + (
        f", {result.scores.suspect:.2f} against {result.scores.threshold:.2f}" if result.scores else ""
    )


def run(options) -> None:
    zoo = Zoo(options.cache, options.seed)
    name = key("chat probes", options.seed, options.probes, options.steps, options.screening)
    probes = zoo.journal.once(name, lambda: make_probes(options))
    rows = [["the base, under the search's system prompts", f"{score(BASE, PERSONAS, probes):.2f}", ""]]
    suspects = {
        "the base": BASE,
        "its Q8_0": "Q8_0",
        "its Q4_K_M": "Q4_K_M",
        "360M-Instruct, a stranger": STRANGER,
    }
    for label, what in suspects.items():
        location = zoo.gguf(SMOL_135M, what).location if what.startswith("Q") else what
        other = ""
        if options.residual and what == "Q8_0":
            other = zoo.journal.once(
                f"residual {options.seed} {location}", lambda at=location: residual(zoo, at, SMOL_135M)
            )
        rows.append([label, f"{score(location, [HIDDEN_PERSONA], probes):.2f}", other])
    table(["Suspect", "Score on chat probes", "Residual test"], rows)
