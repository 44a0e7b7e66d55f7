"""Suspects with known ancestry, built on first use and kept in a cache folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks import derivatives, gguf_export
from modelprint.lineage.catalogue import control_order

SMOL_135M, SMOL_360M = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-360M"
GPT2 = "openai-community/gpt2"
BASES = [SMOL_135M, GPT2, SMOL_360M]
TEXTS = Path("/usr/share/games/fortunes")  # Debian's fortunes package


@dataclass(frozen=True)
class Suspect:
    run: str  # the public model whose training run it comes from
    change: str
    location: str


def load(name: str):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


class Zoo:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def everything(self) -> list[Suspect]:
        strangers = [entry.name for entry in control_order(135) if entry.name not in BASES]
        return [
            *(suspect for base in BASES for suspect in self.family(base)),
            *(Suspect(name, "unchanged", name) for name in BASES + strangers),
            # Damage makes a model fall back on common words, which could mimic the base's mistakes.
            *(self.quantised(name, name, 4) for name in strangers),
        ]

    def family(self, base: str) -> list[Suspect]:
        tuned = self.fine_tuned(base, "computers", seed=1)
        adapter = self._model(
            base,
            "lora",
            lambda: derivatives.lora(load(base), self._tokenizer(base), TEXTS / "songs-poems", 2),
        )
        has_instruct = base != GPT2
        released = f"{base}-Instruct" if has_instruct else base
        return [
            *([Suspect(base, "instruct", released)] if has_instruct else []),
            tuned,
            adapter,
            self.quantised(base, base, 8),
            self.quantised(base, base, 4),
            self.quantised(base, released if has_instruct else tuned.location, 4, "tuned-"),
            self.gguf(base, released, "Q8_0"),
            self.gguf(base, released, "Q4_K_M"),
            self._model(base, "pruned-20", lambda: derivatives.prune(load(base), 0.2)),
            self._model(base, "pruned-30", lambda: derivatives.prune(load(base), 0.3)),
            self._model(base, "merged", lambda: derivatives.merge(load(released), load(tuned.location))),
        ]

    def fine_tuned(self, base: str, text: str, seed: int) -> Suspect:
        return self._model(
            base,
            f"fine-tuned-{text}-{seed}",
            lambda: derivatives.fine_tune(load(base), self._tokenizer(base), TEXTS / text, seed),
        )

    def quantised(self, run: str, source: str, bits: int, prefix: str = "") -> Suspect:
        return self._model(run, f"{prefix}int{bits}", lambda: derivatives.quantise(load(source), bits))

    def gguf(self, run: str, source: str, recipe: str) -> Suspect:
        def write(draft: Path) -> None:
            half = self.folder / "f16.gguf"
            gguf_export.export(load(source), self._tokenizer(source), half)
            gguf_export.quantise(half, draft, recipe)
            half.unlink()

        return self._cached(run, f"{recipe}.gguf", write)

    def _model(self, run: str, change: str, make: Callable) -> Suspect:
        def write(draft: Path) -> None:
            make().save_pretrained(draft)
            self._tokenizer(run).save_pretrained(draft)

        return self._cached(run, change, write)

    def _cached(self, run: str, change: str, write: Callable[[Path], None]) -> Suspect:
        path = self.folder / f"{run.split('/')[-1]}-{change}"
        if not path.exists():
            print("building", path.name, flush=True)
            draft = path.with_name(f"draft-{path.name}")
            write(draft)
            draft.rename(path)
        return Suspect(run, change, str(path))

    def _tokenizer(self, name: str):
        return AutoTokenizer.from_pretrained(name)
