"""Open a language model from files, or borrow one that the caller has loaded."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.activations import NewGELUActivation
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from modelprint.checkpoints import adapters, memory, vocabulary
from modelprint.checkpoints.checkpoint import Checkpoint, read, unwrapped
from modelprint.checkpoints.files import ModelFiles, combine_digests, locate, stacked
from modelprint.checkpoints.folders import LocalFolder
from modelprint.errors import ModelprintError, first_line
from modelprint.models import restating
from modelprint.models.borrowing import borrowed, parameter_digest, quiet_transformers
from modelprint.models.device import choose_device, choose_dtype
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
    _load_once: Callable[[bool], LanguageModel] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return (self.adapter or self.files).name

    @cached_property
    def identity(self) -> ModelIdentity:
        parts = [self.files, self.adapter] if self.adapter else [self.files]
        digest = combine_digests([part.digest() for part in parts])
        return ModelIdentity(name=self.name, revision=parts[-1].revision, digest=digest)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        if not self.adapter:
            return self._stored
        settings = adapters.settings_of(self.name, LocalFolder(self.adapter.folder))
        return self._stored.with_adapter(self._read(self.adapter), settings)

    @property
    def is_quantised(self) -> bool:
        return any(len(one.shape) == 2 and not one.is_float for one in self._stored.weights.values())

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine keeps the files elsewhere, so it gets the name."""
        return find, (self.identity, self.options)

    @contextmanager
    def held(self) -> Iterator["StoredModel"]:
        """Within this block it is loaded only once, as it is first opened."""
        with ExitStack() as stack:
            self._load_once = cache(lambda exact: stack.enter_context(self._loaded(exact)))
            try:
                yield self
            finally:
                self._load_once = None

    def open(self, *, exact: bool = False) -> AbstractContextManager[LanguageModel]:
        return nullcontext(self._load_once(exact)) if self._load_once else self._loaded(exact)

    @contextmanager
    def _loaded(self, exact: bool) -> Iterator[LanguageModel]:
        device = choose_device(self.options.device)
        dtype = choose_dtype(device, self.options.dtype, exact=exact)
        with quiet_transformers():
            try:
                alone = (
                    restating.gguf_alone(self.files) if self.files.gguf else nullcontext(self.files.folder)
                )
                with alone as folder:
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

    @cached_property
    def _stored(self) -> Checkpoint:
        return self._read(self.files)

    def _read(self, files: ModelFiles) -> Checkpoint:
        folder = LocalFolder(files.folder, files.revision)
        return read(files.name, folder, files.names, allow_pickle=self.options.allow_pickle)

    def _arguments(self, folder: Path) -> dict[str, Any]:
        gguf = {"gguf_file": str(folder / restating.GGUF_NAME)} if self.files.gguf else {}
        return {"trust_remote_code": self.options.trust_remote_code, **gguf}

    def _network(self, folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
        arguments, stored = self._arguments(folder), self._stored
        config = transformers.AutoConfig.from_pretrained(folder, **arguments)
        _check_causal(config, self.name)
        kind, origin = _auto_class(config), None
        if self.files.gguf:
            origin, arguments["quantization_config"] = folder, transformers.GgufConfig(dequantize=True)
        elif type(config) in kind._model_mapping and (
            state := restating.state(
                stored, kind._model_mapping[type(config)], self.files.is_usual, device, dtype
            )
        ):
            vars(config).pop("quantization_config", None)
            kind, arguments = kind._model_mapping[type(config)], {"state_dict": state}
        else:
            origin, arguments["use_safetensors"] = folder, self.files.weights[0].suffix == ".safetensors"
        network, report = kind.from_pretrained(
            origin and str(origin),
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
            network = _adapted(network, self.adapter, self._read(self.adapter), self.files.name)
        return network.eval().requires_grad_(False)

    def _placement(self, config: Any, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        """By default on one GPU, or on several; or on the CPU, if other models have left too little room."""
        if device.type != "cuda" or self.options.device != "auto":
            return {"device_map": device}
        if getattr(config, "quantization_config", None):  # it stays packed
            size = sum(path.stat().st_size for path in self.files.weights)
        else:
            with torch.device("meta"):
                trust = self.options.trust_remote_code
                outline = _auto_class(config).from_config(
                    config, trust_remote_code=trust, attn_implementation=None
                )
            size = outline.num_parameters() * dtype.itemsize
        free = [free_memory(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
        shares = shares_of_gpus(size, free)
        if len(shares) > 1:
            return {"device_map": "auto", "max_memory": shares}
        return {"device_map": torch.device("cuda", *shares) if shares else torch.device("cpu")}

    def _tokenizer(self, folder: Path) -> Any:
        arguments = self._arguments(folder)
        if self.adapter and (self.adapter.folder / "tokenizer_config.json").exists():
            folder, arguments = self.adapter.folder, {"trust_remote_code": self.options.trust_remote_code}
        try:
            return transformers.AutoTokenizer.from_pretrained(folder, **arguments)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            if self.files.gguf or "trust_remote_code" in str(error) or vocabulary.read(LocalFolder(folder)):
                raise
            raise _no_tokenizer(self.name) from error

    def _explain(self, error: Exception) -> str:
        if "trust_remote_code" in str(error):
            return f"{self.name} needs its own code to load; pass --trust-remote-code only if you trust it"
        if "Unrecognized configuration class" in str(error):
            return _not_causal(self.name)
        if isinstance(error, ImportError):
            return f"{self.name} needs another package ({first_line(error)}); install it"
        if "does not recognize this architecture" in str(error):
            return (
                f"{self.name} is of an architecture that transformers lacks; upgrade transformers, or use "
                "`modelprint compare`, which needs no architecture"
            )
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

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """Without the changes of any adapter that is not merged."""
        state = self.network.state_dict()
        own = {key.replace(".base_layer", ""): one for key, one in state.items() if "lora_" not in key}
        tokens = getattr(self.tokenizer, "get_vocab", dict)
        return Checkpoint(
            self.name, unwrapped(memory.weights_of(own)), self.network.config.to_dict(),
            lambda: vocabulary.spelt(tokens()), is_adapted=len(own) < len(state),
        )  # fmt: skip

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


def resolve(model: ModelLike | StoredModel, options: LoadOptions) -> Source:
    """Find the model, downloading it if need be. Its weights are not loaded yet."""
    if isinstance(model, StoredModel):
        return model
    if isinstance(model, tuple):
        return BorrowedModel(*model)
    if not isinstance(model, str | os.PathLike):
        raise ModelprintError("give a loaded model together with its tokenizer, as (model, tokenizer)")
    return stored_model(os.fspath(model), options)


def stored_model(location: str, options: LoadOptions) -> StoredModel:
    trust = {"allow_pickle": options.allow_pickle, "trust_remote_code": options.trust_remote_code}
    files = locate(location, **trust, any_layout=True)
    if not files.is_adapter:
        return StoredModel(files, None, options)
    settings = adapters.settings_of(files.name, LocalFolder(files.folder))
    if settings.get("megatron_config") and not options.trust_remote_code:
        raise ModelprintError(
            f"{files.name} names a module to import; pass --trust-remote-code only if you trust it"
        )
    beneath = locate(options.adapter_base or adapters.base_of(files.name, settings), **trust, any_layout=True)
    if beneath.is_adapter:
        raise stacked(files.name)
    return StoredModel(beneath, files, options)


def find(known: ModelIdentity, options: LoadOptions) -> Source:
    """The model with this identity, or an error."""
    name = known.name.partition("@")[0]
    source = resolve(f"{name}@{known.revision}" if known.revision else known.name, options)
    source.identity.require(known.digest)
    return source


def _adapted(network: Any, adapter: ModelFiles, own: Checkpoint, base: str) -> Any:
    """By default peft drops a tensor that matches no layer, and leaves a layer without one untrained."""
    import peft  # takes a second to import

    if (
        tokens := adapters.tokens_of(own.weights)
    ) and tokens != network.get_input_embeddings().num_embeddings:
        network.resize_token_embeddings(tokens, mean_resizing=False)
    try:
        return peft.PeftModel.from_pretrained(network, str(adapter.folder), strict_adapter_check="error")
    except (RuntimeError, ValueError, KeyError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise adapters.misfit(adapter.name, base, first_line(error)) from error


def _check_tokenizer(model: LanguageModel) -> None:
    """Without tokenizer files, transformers makes an empty tokenizer and says nothing."""
    (ids,) = model.encode([_SAMPLE])
    if "fox" not in model.tokenizer.decode(ids).replace(" ", "") or max(ids) >= len(model.embeddings):
        raise _no_tokenizer(model.name)


def _no_tokenizer(name: str) -> ModelprintError:
    return ModelprintError(
        f"{name} has no tokenizer that fits it; save its tokenizer beside its weights, or use "
        "`modelprint compare`, which needs none"
    )


def _auto_class(config: Any) -> Any:
    """A vision-language model answers text alone as its language model does."""
    family = config.model_type
    has_eyes = (
        family in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        and family not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    )
    return transformers.AutoModelForImageTextToText if has_eyes else transformers.AutoModelForCausalLM


def _check_causal(config: Any, name: str) -> None:
    """transformers would load BERT, or half of BART, as a causal model."""
    masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    if masked or config.is_encoder_decoder:
        raise ModelprintError(_not_causal(name))


def _not_causal(name: str) -> str:
    return f"{name} is not a causal language model (an encoder, perhaps); give a model that generates text"
