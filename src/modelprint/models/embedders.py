"""A text embedding model, as sentence-transformers describes it: encoder, pooling and normalisation."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from modelprint.checkpoints.files import ModelFiles, locate
from modelprint.errors import ModelprintError, first_line
from modelprint.models.borrowing import quiet_transformers
from modelprint.models.device import choose_device
from modelprint.models.loading import NO_ADAPTER
from modelprint.models.options import LoadOptions
from modelprint.store.schema import ModelIdentity

BATCH, LONGEST = 16, 8192  # texts, and tokens
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "lasttoken": "lasttoken"}  # older names, and today's


@dataclass(frozen=True)
class Embedder:
    network: Any
    tokenizer: Any
    identity: ModelIdentity
    pooling: str
    normalises: bool
    window: int  # tokens, as its makers cut them
    positions: int  # tokens that it can take; engines often cut there

    @torch.no_grad()
    def embed(self, texts: Sequence[str], window: int | None = None) -> np.ndarray:
        """[texts, dimension]"""
        order, rows = np.argsort(list(map(len, texts))), []
        for start in range(0, len(texts), BATCH):
            inputs = self.tokenizer(
                [texts[index] for index in order[start : start + BATCH]], padding=True, padding_side="right",
                truncation=True, max_length=window or self.window, return_tensors="pt",
            ).to(self.network.device)  # fmt: skip
            hidden, mask = self.network(**inputs).last_hidden_state.float(), inputs["attention_mask"]
            pooled = {
                "cls": hidden[:, 0],
                "mean": (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
                "lasttoken": hidden[torch.arange(len(hidden)), mask.sum(1) - 1],
            }[self.pooling]
            rows.append(torch.nn.functional.normalize(pooled) if self.normalises else pooled)
        return torch.cat(rows).cpu().numpy()[order.argsort()]

    def tokens(self, text: str) -> int:
        return len(self.tokenizer(text, verbose=False)["input_ids"])


def embeds_text(name: str | os.PathLike[str], options: LoadOptions) -> bool:
    """Whether it is an embedding model, and not one that generates."""
    files = _located(name, options)
    config = {} if files.gguf or files.is_adapter else _read(files.folder / "config.json", files)
    is_masked = config.get("model_type") in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
    return not files.gguf and (is_masked or (files.folder / "modules.json").exists())


def load_embedder(name: str | os.PathLike[str], options: LoadOptions) -> Embedder:
    files, trust = _located(name, options), {"trust_remote_code": options.trust_remote_code}
    if files.gguf:
        raise ModelprintError(
            f"an embedding model cannot be read from {files.name}; serve it, and give its URL"
        )
    pooling, normalises = _stages(files)
    try:
        with quiet_transformers():
            network, report = transformers.AutoModel.from_pretrained(
                files.folder, dtype=torch.float32, device_map=choose_device(options.device),
                adapter_kwargs=NO_ADAPTER, output_loading_info=True, **trust,
            )  # fmt: skip
            tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **trust)
    except Exception as error:  # a bad file can raise anything
        raise ModelprintError(f"{files.name} could not be loaded ({first_line(error)})") from error
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ModelprintError(
            f"{files.name} lacks {len(missing)} weights, such as {missing[0]}; check its files"
        )
    # RoBERTa and MPNet count two positions that no token can take.
    held = getattr(network.config, "max_position_embeddings", LONGEST)
    positions = min(held - held % 8, tokenizer.model_max_length, LONGEST)
    window = _read(files.folder / "sentence_bert_config.json", files).get("max_seq_length") or positions
    identity = ModelIdentity(name=files.name, revision=files.revision, digest=files.digest())
    return Embedder(
        network.eval(), tokenizer, identity, pooling, normalises, min(window, positions), positions
    )


def _stages(files: ModelFiles) -> tuple[str, bool]:
    """Its pooling, and whether it normalises. Without a description, sentence-transformers takes the mean."""
    pooling, normalises = "mean", False
    for stage in _read(files.folder / "modules.json", files):
        kind = str(stage.get("type")).rpartition(".")[2]
        if kind == "Pooling":
            settings = _read(files.folder / stage["path"] / "config.json", files)
            older = [new for old, new in _POOLINGS.items() if settings.get(f"pooling_mode_{old}")]
            pooling = kind = settings.get("pooling_mode") or "+".join(older)
        normalises |= kind == "Normalize"
        if kind not in ("Transformer", "Normalize", *_POOLINGS.values()):
            raise ModelprintError(
                f"{files.name} has a stage that cannot be run here ({kind or 'its pooling'}); "
                "give its URL, or a function that embeds with it"
            )
    return pooling, normalises


def _located(name: str | os.PathLike[str], options: LoadOptions) -> ModelFiles:
    return locate(
        os.fspath(name), allow_pickle=options.allow_pickle, trust_remote_code=options.trust_remote_code
    )


def _read(path: Path, files: ModelFiles) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ModelprintError(f"the {path.name} of {files.name} is damaged; repair it") from error
