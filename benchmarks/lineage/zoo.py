"""Suspects made from public models, built on first use."""

import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from benchmarks.harness import built, needed
from benchmarks.lineage import derivatives, gguf_export
from benchmarks.lineage.world import Suspect, World
from modelprint.methods.probes.catalogue import control_order

SMOL_135M, SMOL_360M = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-360M"
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
BASES = [SMOL_135M, GPT2, SMOL_360M]


def fortunes() -> Path:
    return needed("/usr/share/games/fortunes", "Debian's fortunes")


def quotations() -> list[str]:
    """Ordinary sentences of a dozen words or more, without their attributions."""
    names = ("people", "science", "work", "wisdom", "politics", "education", "art", "law")
    entries = (
        entry for name in names for entry in (fortunes() / name).read_text(errors="replace").split("\n%\n")
    )
    return [" ".join(words) for entry in entries if len(words := entry.split("\t--")[0].split()) >= 12]


class DerivedWorld(World):
    """A world whose suspects are derived here."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        logging.disable_progress_bar()
        logging.set_verbosity_error()

    @staticmethod
    def load(name: str):
        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    @staticmethod
    @cache
    def tokenizer(name: str):
        return AutoTokenizer.from_pretrained(name)

    def derived(self, run: str, change: str, make: Callable) -> Suspect:
        def write(draft: Path) -> None:
            make().save_pretrained(draft)
            self.tokenizer(run).save_pretrained(draft)

        return self._stored(run, change, write)

    def quantised(self, run: str, source: str, bits: int, prefix: str = "") -> Suspect:
        return self.derived(run, f"{prefix}int{bits}", lambda: derivatives.quantise(self.load(source), bits))

    def pruned(self, run: str, percent: int) -> Suspect:
        return self.derived(
            run, f"pruned-{percent}", lambda: derivatives.prune(self.load(run), percent / 100)
        )

    def _stored(self, run: str, change: str, write: Callable[[Path], None]) -> Suspect:
        return Suspect(run, change, str(built(self.folder / "zoo" / f"{Path(run).name}-{change}", write)))


class Zoo(DerivedWorld):
    bases = BASES

    def suspects(self, base: str) -> list[Suspect]:
        """The same for every base."""
        independent = [entry.name for entry in control_order(135) if entry.name not in BASES]
        return [
            *(suspect for run in dict.fromkeys([*BASES, base]) for suspect in self.family(run)),
            *(Suspect(name, "unchanged", name) for name in BASES + independent),
            Suspect(GPT2, "distilled", DISTILGPT2),
            self.quantised(GPT2, DISTILGPT2, 8, "distilled-"),
            # Damage makes a model fall back on common words, which could mimic the base's mistakes.
            *(self.quantised(name, name, 4) for name in independent),
            *(self.pruned(name, 20) for name in independent),
        ]

    def tuned(self, base: str) -> Suspect:
        def make():
            return derivatives.fine_tune(self.load(base), self.tokenizer(base), fortunes() / "computers", 1)

        return self.derived(base, "fine-tuned-computers-1", make)

    def family(self, base: str) -> list[Suspect]:
        load, tokenizer = self.load, self.tokenizer
        tuned = self.tuned(base)
        has_instruct = base in (SMOL_135M, SMOL_360M)
        released = f"{base}-Instruct" if has_instruct else base
        return [
            *([Suspect(base, "instruct", released)] if has_instruct else []),
            tuned,
            self.derived(
                base,
                "lora",
                lambda: derivatives.lora(load(base), tokenizer(base), fortunes() / "songs-poems", 2),
            ),
            *(self.quantised(base, base, bits) for bits in (8, 5, 4)),
            self.quantised(base, released if has_instruct else tuned.location, 4, "tuned-"),
            *(self.gguf(base, recipe) for recipe in ("Q8_0", "Q4_K_M") if base in BASES),
            *(self.pruned(base, percent) for percent in (20, 30, 40)),
            self.derived(base, "merged", lambda: derivatives.merge(load(released), load(tuned.location))),
        ]

    def gguf(self, run: str, recipe: str) -> Suspect:
        """Of the Instruct version, where there is one."""
        source = run if run == GPT2 else f"{run}-Instruct"

        def write(draft: Path) -> None:
            needed(shutil.which("llama-quantize"), "llama.cpp on the PATH")
            half = self.folder / "f16.gguf"
            gguf_export.export(self.load(source), self.tokenizer(source), half)
            gguf_export.quantise(half, draft, recipe)
            half.unlink()

        return self._stored(run, f"{recipe}.gguf", write)
