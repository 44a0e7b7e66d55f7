"""Tiny language models, trained from scratch on one corpus with one recipe. Only their seeds differ."""

import gzip
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

from benchmarks.harness import built, needed
from benchmarks.lineage import derivatives
from benchmarks.lineage.world import Suspect
from benchmarks.lineage.zoo import DerivedWorld, fortunes
from modelprint.methods.probes.words import CATEGORIES

DICTIONARY = "/usr/share/dictd/gcide.dict.dz"
VOCABULARY, LENGTH, BATCH = 2560, 64, 16
SMALL, LARGE = (64, 2), (128, 3)  # width and layers
DECOYS, CONTROLS = 2, 7


def _llama(width: int, layers: int):
    shape = {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": layers}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=VOCABULARY, num_attention_heads=4, eos_token_id=0, **shape)
    )


def _gpt2(width: int, layers: int):
    config = GPT2Config(
        vocab_size=VOCABULARY, n_positions=128, n_head=4, bos_token_id=0, eos_token_id=0, n_embd=width,
        n_layer=layers, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, activation_function="gelu",
    )  # fmt: skip
    return GPT2LMHeadModel(config)


@dataclass(frozen=True)
class Setting:
    network: Callable
    letters: int | None  # of the corpus; None is all of it
    steps: int
    rate: float
    large: int  # how many larger models there are
    large_steps: float  # as a multiple of the steps
    tuning_rate: float


SETTINGS = {
    # On so little text, tiny models hold firm opinions, and their fingerprints are strong.
    "short-corpus": Setting(_llama, 35_000, 350, 1e-2, 4, 1, 3e-4),
    # Here all fingerprints are weak. The rule's `bias_spread` was set on this setting.
    "long-corpus": Setting(_gpt2, None, 450, 6e-3, 3, 1.5, 1e-3),
}


class Nursery(DerivedWorld):
    def __init__(self, options, name: str) -> None:
        self.setting, self.independent = SETTINGS[name], options.independent
        steps, large = options.training_steps or self.setting.steps, options.large or self.setting.large
        super().__init__(options.cache / f"nursery-{name}-{steps}", options.seed, "auto", options.recipe)
        self.steps = steps
        self.small = [self.trained(f"small-{n}", SMALL) for n in range(options.small)]
        large_steps = int(self.setting.large_steps * steps)
        self.large = [self.trained(f"large-{n}", LARGE, large_steps) for n in range(large)]
        self.bases = self.small + self.large

    def panel(self, base: str, method: str) -> dict:
        """Small models alone, so that a large suspect is stronger than every control."""
        others = self._others(base)
        return {
            "controls": others[DECOYS : DECOYS + CONTROLS],
            "decoys": others[:DECOYS] * (method == "default"),
        }

    def suspects(self, base: str) -> list[Suspect]:
        independent = self._others(base)[DECOYS + CONTROLS :][: self.independent]
        independent += [model for model in self.large if model != base]
        changed = [self.family(run)[number % 3] for number, run in enumerate(independent[::3])]
        return [*self.family(base), *(Suspect(run, "unchanged", run) for run in independent), *changed]

    def family(self, base: str) -> list[Suspect]:
        def tuned():
            return derivatives.fine_tune(
                self.load(base), self.tokenizer(base), fortunes() / "people", 1, self.setting.tuning_rate
            )

        return [self.derived(base, "fine-tuned", tuned), self.quantised(base, base, 4), self.pruned(base, 30)]

    def _others(self, base: str) -> list[str]:
        others = [model for model in self.small if model != base]
        return random.Random(f"{self.seed} {Path(base).name}").sample(others, len(others))

    def trained(self, name: str, shape: tuple[int, int], steps: int = 0, start: str = "") -> str:
        """Runs with the same `start` share their initialisation, and nothing else."""
        steps = steps or self.steps

        def train(draft: Path) -> None:
            torch.manual_seed(random.Random(start or name).getrandbits(32))
            model, rate = self.setting.network(*shape), self.setting.rate
            if start:
                torch.manual_seed(random.Random(name).getrandbits(32))
            optimiser = torch.optim.AdamW(model.parameters(), rate, (0.9, 0.95), fused=True)
            schedule = torch.optim.lr_scheduler.OneCycleLR(
                optimiser, rate, total_steps=steps, pct_start=0.1, cycle_momentum=False
            )
            for _ in range(steps):
                batch = self._tokens[
                    torch.randint(len(self._tokens) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH)
                ]
                derivatives.descend(model, optimiser, lambda batch=batch: model(batch, labels=batch).loss)
                schedule.step()
            model.save_pretrained(draft)
            self._tokenizer.save_pretrained(draft)

        return str(built(self.folder / "models" / name, train))

    @cached_property
    def _text(self) -> str:
        """The definitions and quotations, without headwords, sources and markup."""
        text = gzip.decompress(needed(DICTIONARY, "Debian's dict-gcide").read_bytes()).decode(errors="ignore")
        prose = re.sub(
            r"\[[^\]]*\]|\{[^}]*\}|\\[^\\]*\\|\([^)]*\)|--.*|(?m:^\S.*)", " ", text[100_000:12_000_000]
        )
        return " ".join(prose.split())

    @cached_property
    def _tokenizer(self):
        def train(draft: Path) -> None:
            backend = Tokenizer(models.BPE())
            backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
            backend.decoder = decoders.ByteLevel()
            trainer = trainers.BpeTrainer(
                vocab_size=VOCABULARY, special_tokens=["<end>"], show_progress=False,
                initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            )  # fmt: skip
            # LLMPrint's words must be single tokens.
            words = "".join(f" {word}" for words in CATEGORIES.values() for word in words[:6])
            backend.train_from_iterator([self._text[:2_000_000], words * 300], trainer)
            PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>").save_pretrained(draft)

        return AutoTokenizer.from_pretrained(built(self.folder / "tokenizer", train))

    @cached_property
    def _tokens(self) -> torch.Tensor:
        return torch.tensor(self._tokenizer(self._text[: self.setting.letters], verbose=False)["input_ids"])
