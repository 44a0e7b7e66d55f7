"""Next-token logits and their gradients, from any causal language model."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from modelprint.models.device import is_out_of_memory
from modelprint.models.prefix_tree import Packed, Row, Tokens, build_rows, pack
from modelprint.models.resources import fitting

# (logits [m, vocab] in float32, indices [m] of their sequences) -> [m, ...]
Reducer = Callable[[Tensor, Tensor], Tensor]

# Attention over a row is quadratic, but each row repeats a prefix, so rows are a few sequences wide.
NARROW_ROW, WIDE_ROW, SEQUENCES_IN_ROW = 96, 192, 4
ALIGNMENT = 16  # of a row's width; the CPU's attention is half as fast on others
CPU_BATCH_TOKENS = 1280
ACCELERATOR_BATCH_TOKENS = 16384
ACTIVATIONS = 20  # vectors for each token in each layer
TRIAL_LENGTH = 16
_WINDOW_FIELDS = ("sliding_window", "window_size", "attention_chunk_size")


class LanguageModel:
    """A transformers model with its tokenizer. Neither is changed by use."""

    def __init__(self, network: Any, tokenizer: Any, name: str) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.name = name

    @cached_property
    def batch_tokens(self) -> int:
        """Found at first use, when the other models of a search have taken their share of the memory."""
        most = CPU_BATCH_TOKENS if self.device.type == "cpu" else ACCELERATOR_BATCH_TOKENS
        return fitting(self.device, self._token_bytes, most)

    @property
    def batch_bytes(self) -> int:
        return self.batch_tokens * self._token_bytes

    def seconds_per_token(self) -> float:
        """Of a forward pass."""
        sequences = [[row, *range(TRIAL_LENGTH - 1)] for row in range(1 + min(127, self.batch_tokens // 128))]
        for _ in range(2):  # the first pass warms up
            start = time.perf_counter()
            self.evaluate(sequences, lambda logits, _: logits[:, 0])
        return (time.perf_counter() - start) / (len(sequences) * TRIAL_LENGTH)

    @property
    def embeddings(self) -> Tensor:
        """[vocab, hidden]"""
        weight: Tensor = self.network.get_input_embeddings().weight
        return weight.detach()

    @property
    def device(self) -> torch.device:
        return self.embeddings.device

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenise whole prompts, with the start token that this tokenizer adds."""
        if not texts:
            return []
        encoded = self.tokenizer(list(texts), add_special_tokens=False, return_attention_mask=False)
        return [self._start + ids for ids in encoded["input_ids"]]

    def spelt(self, token: int) -> str:
        """As it stands within a text; alone, some tokenizers drop its space. Empty if it is special."""
        anchor = self.encode(["a"])[0][-1]
        before, after = (self.tokenizer.decode(ids, True) for ids in ([anchor], [anchor, token]))
        return str(after[len(before) :])

    def evaluate(
        self, sequences: Sequence[Tokens], reduce: Reducer, *, share_prefixes: bool = False
    ) -> Tensor:
        """Reduce the next-token logits of each sequence. Returns [len(sequences), ...] on the CPU."""
        longest = max(map(len, sequences))
        if not (share_prefixes and longest <= self._window and self.shares_prefixes):
            return self._evaluate(sequences, reduce, None)
        wanted = SEQUENCES_IN_ROW * longest // ALIGNMENT * ALIGNMENT
        return self._evaluate(sequences, reduce, min(max(wanted, NARROW_ROW), WIDE_ROW))

    def gradients(self, sequences: Sequence[Tokens], loss: Reducer, last: int) -> Tensor:
        """[n, last, hidden]: each loss's gradient at the embeddings of its last tokens."""

        def differentiate(packed: Packed) -> Tensor:
            with torch.enable_grad(), self._embedding_leaves() as leaves:
                total = loss(self._logits(packed, branch=False), packed.members).sum()
                (gradient,) = torch.autograd.grad(total, leaves[0])  # [rows, width, hidden]
            columns = (packed.columns[:, None] + torch.arange(1 - last, 1)).clamp(min=0)  # [n, last]
            return gradient[packed.rows[:, None], columns]

        # One row each, even for equal sequences, as their losses may differ.
        rows = [
            Row(list(ids), list(range(len(ids))), [(index, len(ids) - 1)])
            for index, ids in enumerate(sequences)
        ]
        return self._in_batches(rows, differentiate)

    @cached_property
    def shares_prefixes(self) -> bool:
        """Whether a packed trie gives the plain pass's answers on this model.

        Measured, not listed: recurrent layers, ALiBi and fused attention kernels ignore
        the mask or the positions, some of them silently.
        """
        generator = torch.Generator().manual_seed(0)
        length = min(8, self._window)
        stems = torch.randint(min(len(self.embeddings), 256), (WIDE_ROW // 4, length), generator=generator)
        stems[:, : length // 2] = stems[0, : length // 2]
        sequences = sorted(stems.tolist())

        def centred(logits: Tensor, _: Tensor) -> Tensor:
            return logits - logits.mean(-1, keepdim=True)

        try:
            packed = self._evaluate(sequences, centred, WIDE_ROW)[-8:]
        except (TypeError, ValueError, RuntimeError, IndexError, AssertionError):
            return False
        plain = self._evaluate(sequences[-8:], centred, None)  # [8, vocab]
        tolerance = 1e-3 if self.embeddings.dtype == torch.float32 else 0.1
        return bool((packed - plain).norm() <= tolerance * (plain - plain.mean(0)).norm())

    @cached_property
    def _token_bytes(self) -> int:
        """The activations that a backward pass keeps, and a share of the logits."""
        words, hidden = self.embeddings.shape
        layers = getattr(self.network.config.get_text_config(), "num_hidden_layers", 1)
        return ACTIVATIONS * hidden * layers * self.embeddings.element_size() + 4 * words

    @cached_property
    def _start(self) -> list[int]:
        bos = self.tokenizer.bos_token_id
        return [bos] if self.tokenizer("a")["input_ids"][:1] == [bos] else []

    @cached_property
    def _window(self) -> int:
        """The longest sequence that every layer sees whole; a tree mask replaces their own."""
        config = self.network.config.get_text_config()
        sizes = (getattr(config, field, None) for field in _WINDOW_FIELDS)
        return min((size for size in sizes if isinstance(size, int) and size > 0), default=1 << 30)

    def _evaluate(self, sequences: Sequence[Tokens], reduce: Reducer, width: int | None) -> Tensor:
        """With a `width`, sequences share rows of that many tokens."""
        branch = width is not None

        def run(packed: Packed) -> Tensor:
            with torch.no_grad():
                return reduce(self._logits(packed, branch=branch), packed.members).cpu()

        return self._in_batches(
            build_rows(sequences, width or 0, branch=branch), run, ALIGNMENT if branch else 1
        )

    def _in_batches(self, rows: list[Row], run: Callable[[Packed], Tensor], alignment: int = 1) -> Tensor:
        """Run all rows, halving the batch when memory runs out. Restores the caller's order."""
        width = max(len(row.tokens) for row in rows)
        results, members, start = [], [], 0
        while start < len(rows):
            remaining = len(rows) - start
            batches = -(-remaining // max(1, self.batch_tokens // width))
            count = -(-remaining // batches)  # even batches: a small last one is slow
            packed = pack(rows[start : start + count], alignment)
            try:
                results.append(run(packed))
            except (RuntimeError, MemoryError) as error:
                if count == 1 or not is_out_of_memory(error):
                    raise
                self.batch_tokens = count * width // 2
                continue
            members.append(packed.members)
            start += count
        return torch.cat(results)[torch.cat(members).argsort()]

    def _logits(self, packed: Packed, *, branch: bool) -> Tensor:
        """[n, vocab] in float32, at the last token of each packed sequence."""
        inputs = {"input_ids": packed.tokens.to(self.device)}
        if branch:
            dtype = self.embeddings.dtype
            hidden = ~packed.visibility().to(self.device)[:, None]  # [rows, 1, query, key]
            mask = torch.zeros(hidden.shape, dtype=dtype, device=self.device)
            inputs["attention_mask"] = mask.masked_fill_(hidden, torch.finfo(dtype).min)
            inputs["position_ids"] = packed.depths.to(self.device)
        else:
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])

        # Hand the head only the rows that matter, as one contiguous block. Whatever the
        # model does to its logits afterwards (scaling, soft caps) still happens.
        columns = packed.columns - packed.tokens.shape[1]  # from the end: adapters may prepend tokens

        def keep_last(_: torch.nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor]:
            return (args[0][packed.rows, columns][None],)

        with self.network.get_output_embeddings().register_forward_pre_hook(keep_last):
            logits: Tensor = self.network(**inputs, use_cache=False, return_dict=True).logits
        whole = logits.shape[:2] != (1, len(packed.rows))  # the model reads its head's weight directly
        # A model that is spread over several GPUs may end on another than it starts on.
        return (logits[packed.rows, columns] if whole else logits[0]).to(self.device, torch.float32)

    @contextmanager
    def _embedding_leaves(self) -> Iterator[list[Tensor]]:
        """Make the input embeddings differentiable, however the model scales them."""
        leaves: list[Tensor] = []

        def detach(_: torch.nn.Module, __: Any, output: Tensor) -> Tensor:
            leaves.append(output.detach().requires_grad_())
            return leaves[-1].clone()

        with self.network.get_input_embeddings().register_forward_hook(detach):
            yield leaves
