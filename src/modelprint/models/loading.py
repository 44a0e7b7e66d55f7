"""Open a language model from files, or borrow one that the caller has loaded."""

import gc
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers.activations import NewGELUActivation
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from modelprint.errors import ModelprintError, first_line
from modelprint.models.borrowing import borrowed, parameter_digest, quiet_transformers
from modelprint.models.device import choose_device, choose_dtype
from modelprint.models.files import ADAPTER_CONFIG, ModelFiles, combine_digests, locate
from modelprint.models.language import LanguageModel
from modelprint.models.leftovers import vital_leftovers
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.models.precision import centre_head
from modelprint.models.resources import free_memory, shares_of_gpus
from modelprint.store.schema import ModelIdentity

_SAMPLE = "The quick brown fox"
# transformers applies any adapter that lies beside the weights, unless it is sent to look elsewhere.
NO_ADAPTER = {"subfolder": "no adapter here"}


@dataclass
class StoredModel:
    """A model that is in memory only while it is open."""

    files: ModelFiles
    adapter: ModelFiles | None
    options: LoadOptions

    @property
    def name(self) -> str:
        return (self.adapter or self.files).name

    @cached_property
    def identity(self) -> ModelIdentity:
        parts = [self.files, self.adapter] if self.adapter else [self.files]
        digest = combine_digests([part.digest() for part in parts])
        return ModelIdentity(name=self.name, revision=parts[-1].revision, digest=digest)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine keeps the files elsewhere, so it gets the name."""
        return find, (self.identity, self.options)

    @contextmanager
    def open(self, *, exact: bool = False) -> Iterator[LanguageModel]:
        device = choose_device(self.options.device)
        dtype = choose_dtype(device, self.options.dtype, exact=exact)
        with quiet_transformers():
            try:
                with _gguf_alone() if self.files.gguf else nullcontext(self.files.folder) as folder:
                    model = LanguageModel(
                        self._network(folder, device, dtype), self._tokenizer(folder), self.name
                    )
            except ModelprintError:
                raise
            except Exception as error:  # a bad file can raise anything
                raise ModelprintError(self._explain(error)) from error
            _check_tokenizer(model)
            centre_head(model)
            try:
                yield model
            finally:
                del model.network
                gc.collect()
                if device.type == "cuda":
                    torch.cuda.empty_cache()

    def _arguments(self) -> dict[str, Any]:
        gguf = {"gguf_file": str(self.files.gguf.absolute())} if self.files.gguf else {}
        return {"trust_remote_code": self.options.trust_remote_code, **gguf}

    def _network(self, folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
        arguments = self._arguments()
        config = transformers.AutoConfig.from_pretrained(folder, **arguments)
        _check_causal(config, self.name)
        if self.files.gguf:
            arguments["quantization_config"] = transformers.GgufConfig(dequantize=True)
        else:
            arguments["use_safetensors"] = self.files.weights[0].suffix == ".safetensors"
        network, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            config=config,
            dtype=dtype,
            **self._placement(config, device, dtype),
            attn_implementation=None,  # a config may name a kernel to download and run
            use_kernels=False,
            adapter_kwargs=NO_ADAPTER,
            output_loading_info=True,
            **arguments,
        )
        if missing := sorted(report["missing_keys"]):
            raise ModelprintError(
                f"{self.name} is not a whole causal language model: {len(missing)} weights are missing, "
                f"such as {missing[0]}; give a model that generates text"
            )
        if unread := vital_leftovers(network, report["unexpected_keys"]):
            raise ModelprintError(
                f"{self.name} has {len(unread)} tensors that its architecture would ignore, such as "
                f"{unread[0]}; give a copy that is not quantised, or the config.json that belongs to it"
            )
        for module in network.modules():
            if isinstance(module, NewGELUActivation):  # the same function, in one pass and not eight
                module.forward = torch.nn.GELU("tanh").forward
        if self.adapter:
            network = _adapted(network, self.adapter, self.files.name)
        return network.eval().requires_grad_(False)

    def _placement(self, config: Any, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        """By default on one GPU, or on several; or on the CPU, if other models have left too little room."""
        if device.type != "cuda" or self.options.device != "auto":
            return {"device_map": device}
        with torch.device("meta"):
            trust = self.options.trust_remote_code
            outline = transformers.AutoModelForCausalLM.from_config(
                config, trust_remote_code=trust, attn_implementation=None
            )
        free = [free_memory(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
        shares = shares_of_gpus(outline.num_parameters() * dtype.itemsize, free)
        if len(shares) > 1:
            return {"device_map": "auto", "max_memory": shares}
        return {"device_map": torch.device("cuda", *shares) if shares else torch.device("cpu")}

    def _tokenizer(self, folder: Path) -> Any:
        if self.adapter and (self.adapter.folder / "tokenizer_config.json").exists():
            folder = self.adapter.folder
        return transformers.AutoTokenizer.from_pretrained(folder, **self._arguments())

    def _explain(self, error: Exception) -> str:
        if "trust_remote_code" in str(error):
            return f"{self.name} needs its own code to load; pass --trust-remote-code only if you trust it"
        if "Unrecognized configuration class" in str(error):
            return _not_causal(self.name)
        return f"{self.name} could not be loaded ({first_line(error)}); check that its files are whole"


@dataclass
class BorrowedModel:
    """The caller's model, used on its own device and in its own dtype, and handed back as it was."""

    network: Any
    tokenizer: Any

    @property
    def name(self) -> str:
        return f"{self.network.config.name_or_path or type(self.network).__name__} (in memory)"

    @cached_property
    def identity(self) -> ModelIdentity:
        return ModelIdentity(name=self.name, digest=parameter_digest(self.network))

    @contextmanager
    def open(self, *, exact: bool = False) -> Iterator[LanguageModel]:
        _check_causal(self.network.config, self.name)
        if self.network.get_output_embeddings() is None:
            raise ModelprintError(_not_causal(self.name))
        with borrowed(self.network):
            model = LanguageModel(self.network, self.tokenizer, self.name)
            _check_tokenizer(model)
            yield model


Source = StoredModel | BorrowedModel


def resolve(model: ModelLike, options: LoadOptions) -> Source:
    """Find the model, downloading it if need be. Its weights are not loaded yet."""
    if isinstance(model, tuple):
        return BorrowedModel(*model)
    if not isinstance(model, str | os.PathLike):
        raise ModelprintError("give a loaded model together with its tokenizer, as (model, tokenizer)")
    trust = {"allow_pickle": options.allow_pickle, "trust_remote_code": options.trust_remote_code}
    files = locate(os.fspath(model), **trust)
    if not files.is_adapter:
        return StoredModel(files, None, options)
    try:
        config = json.loads((files.folder / ADAPTER_CONFIG).read_bytes())
        base = config["base_model_name_or_path"] + (
            f"@{config['revision']}" if config.get("revision") else ""
        )
    except (ValueError, KeyError, TypeError) as error:
        raise ModelprintError(
            f"the adapter_config.json of {files.name} names no base model; repair it"
        ) from error
    if config.get("megatron_config") and not options.trust_remote_code:
        raise ModelprintError(
            f"{files.name} names a module to import; pass --trust-remote-code only if you trust it"
        )
    beneath = locate(base, **trust)
    if beneath.is_adapter:
        raise ModelprintError(
            f"{files.name} is an adapter on another adapter; merge them and give the result"
        )
    return StoredModel(beneath, files, options)


def find(known: ModelIdentity, options: LoadOptions) -> Source:
    """The model with this identity, or an error."""
    name = known.name.partition("@")[0]
    source = resolve(f"{name}@{known.revision}" if known.revision else known.name, options)
    source.identity.require(known.digest)
    return source


def _adapted(network: Any, adapter: ModelFiles, base: str) -> Any:
    """By default peft drops a tensor that matches no layer, and leaves a layer without one untrained."""
    import peft  # takes a second to import

    try:
        return peft.PeftModel.from_pretrained(network, str(adapter.folder), strict_adapter_check="error")
    except (RuntimeError, ValueError, KeyError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise ModelprintError(
            f"the adapter {adapter.name} does not fit its base model {base} ({first_line(error)}); "
            "check its adapter_config.json, or merge it where it was trained and give the result"
        ) from error


def _check_tokenizer(model: LanguageModel) -> None:
    """Without tokenizer files, transformers makes an empty tokenizer and says nothing."""
    (ids,) = model.encode([_SAMPLE])
    if "fox" not in model.tokenizer.decode(ids).replace(" ", "") or max(ids) >= len(model.embeddings):
        raise ModelprintError(
            f"{model.name} has no tokenizer that fits it; save its tokenizer beside its weights"
        )


def _check_causal(config: Any, name: str) -> None:
    """transformers would load BERT, or half of BART, as a causal model."""
    masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    if masked or config.is_encoder_decoder:
        raise ModelprintError(_not_causal(name))


@contextmanager
def _gguf_alone() -> Iterator[Path]:
    """An empty folder, as transformers prefers a tokenizer that lies beside the file to the file's own.

    It would also parse the header three times, and build its name table for every layer.
    """
    import gguf

    once = patch.multiple(
        gguf, GGUFReader=cache(gguf.GGUFReader), get_tensor_name_map=cache(gguf.get_tensor_name_map)
    )
    with TemporaryDirectory() as empty, once:
        yield Path(empty)


def _not_causal(name: str) -> str:
    return f"{name} is not a causal language model (an encoder, perhaps); give a model that generates text"
