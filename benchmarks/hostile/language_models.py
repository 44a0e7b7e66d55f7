"""Next-token distributions of real models, each computed once for a text and kept on disk."""

import inspect
import json
import math
import sqlite3
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

TOP, TAIL = 256, 64


class NextToken(NamedTuple):
    """The likeliest tokens, and then draws from the rest that share its mass, so that none is cut off."""

    tokens: list[str]  # a special token is empty
    logprobs: np.ndarray
    prompt_tokens: int


class LanguageModels:
    def __init__(self, folder: Path) -> None:
        self._disk = sqlite3.connect(folder / "next-tokens.db", check_same_thread=False, isolation_level=None)
        self._disk.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS known (model, text, value, PRIMARY KEY (model, text))"
        )
        self._known: dict[tuple[str, str], NextToken] = {}
        self._networks: dict[str, _Network] = {}

    def after(self, model: str, text: str) -> NextToken:
        if (model, text) not in self._known:
            tokens, logprobs, count = json.loads(self._stored(model, text))
            self._known[model, text] = NextToken(tokens, np.array(logprobs), count)
        return self._known[model, text]

    def _stored(self, model: str, text: str) -> str:
        query = "SELECT value FROM known WHERE model = ? AND text = ?"
        if row := self._disk.execute(query, (model, text)).fetchone():
            return row[0]
        if model not in self._networks:
            self._networks[model] = _Network(model)
        value = json.dumps(self._networks[model].run(text))
        self._disk.execute("INSERT OR IGNORE INTO known VALUES (?, ?, ?)", (model, text, value))
        return value


class _Network:
    def __init__(self, name: str) -> None:
        # Others' logits lose whole nats in bf16, and without the instructions it is the slower type.
        halved = "SmolLM" in name and torch.cpu._is_avx512_bf16_supported()
        dtype = torch.bfloat16 if halved else torch.float32
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        self.tokenizer = tokenizer = AutoTokenizer.from_pretrained(name)
        self.pieces = tokenizer.backend_tokenizer.decode_batch([[n] for n in range(len(tokenizer))])
        self.ids, self.past = [], DynamicCache()
        renamed = "cache" in inspect.signature(self.network.forward).parameters  # in later transformers
        self.keyword = "cache" if renamed else "past_key_values"

    @torch.inference_mode()
    def run(self, text: str) -> tuple[list[str], list[float], int]:
        ids = self.tokenizer.encode(text) or [self.tokenizer.eos_token_id]
        # Most texts open as the last one did: with a template, or with all but one token.
        shared = 0
        while shared < min(len(ids) - 1, len(self.ids)) and ids[shared] == self.ids[shared]:
            shared += 1
        self.past.crop(shared - len(self.ids))
        output = self.network(torch.tensor([ids[shared:]]), logits_to_keep=1, **{self.keyword: self.past})
        self.ids, logprobs = ids, output.logits[0, -1, : len(self.pieces)].double().log_softmax(0)
        values, top = logprobs.topk(TOP)
        rest = logprobs.exp().index_fill(0, top, 0)
        tail = torch.multinomial(rest, TAIL, replacement=True, generator=torch.Generator().manual_seed(0))
        listed = values.tolist() + [math.log(rest.sum() / TAIL)] * TAIL
        tokens = [self.pieces[n] for n in top.tolist() + tail.tolist()]
        return tokens, [round(value, 5) for value in listed], len(ids)
