"""Build an `Encoder` from a transformers model, or from any module."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from transformers.models.auto.image_processing_auto import AutoImageProcessor  # needs no torchvision here

from modelprint.errors import ModelprintError, first_line
from modelprint.media.spec import InputSpec
from modelprint.models.borrowing import borrowed, parameter_digest, quiet_transformers
from modelprint.models.device import choose_device, choose_dtype
from modelprint.models.encoder import Encoder
from modelprint.models.files import ModelFiles, locate
from modelprint.models.loading import NO_ADAPTER
from modelprint.models.options import CustomEncoder, EncoderLike, LoadOptions, Preprocessing
from modelprint.store.schema import ModelIdentity

Preprocess = Callable[[Tensor], Tensor]


@contextmanager
def open_encoder(encoder: EncoderLike, stated: Preprocessing, options: LoadOptions) -> Iterator[Encoder]:
    use_pooler = False
    if isinstance(encoder, str | os.PathLike):
        files = locate(
            os.fspath(encoder), allow_pickle=options.allow_pickle, trust_remote_code=options.trust_remote_code
        )
        module, processor, use_pooler = _load(files, options)
        identity = ModelIdentity(name=files.name, revision=files.revision, digest=files.digest())
    elif isinstance(encoder, tuple | CustomEncoder):
        module, processor = encoder if isinstance(encoder, tuple) else (encoder.module, None)
        identity = ModelIdentity(name=f"{type(module).__name__} (in memory)", digest=parameter_digest(module))
    else:
        raise ModelprintError("give a loaded encoder as (model, processor), or as a CustomEncoder")

    if isinstance(encoder, CustomEncoder):
        preprocess, spec = encoder.preprocess, _custom_spec(encoder, stated)
    else:
        module = getattr(module.base_model, "vision_model", module.base_model)
        speech = hasattr(processor, "sampling_rate")
        preprocess, spec = (_speech_input if speech else _image_input)(processor, stated, identity.name)
    views = partial(_views, speech=spec.modality == "speech", pooling=stated.pooling, use_pooler=use_pooler)
    with borrowed(module):
        fast = choose_dtype(next(module.parameters()).device, options.dtype)
        yield Encoder(module, preprocess, views, spec, identity, fast)


def _load(files: ModelFiles, options: LoadOptions) -> tuple[Any, Any, bool]:
    """The model, its processor, and whether its pooling layer is trained."""
    trust = {"trust_remote_code": options.trust_remote_code}
    device = choose_device(options.device)
    try:
        with quiet_transformers():
            module, report = transformers.AutoModel.from_pretrained(
                files.folder,
                dtype=torch.float32,
                device_map=device,
                output_loading_info=True,
                adapter_kwargs=NO_ADAPTER,
                **trust,
            )
            kind = getattr(module, "vision_model", module).main_input_name
            if kind not in ("pixel_values", "input_values"):
                raise ModelprintError(
                    f"{files.name} reads neither images nor waveforms; use `fingerprint` for text models"
                )
            loader = AutoImageProcessor if kind == "pixel_values" else transformers.AutoFeatureExtractor
            processor = loader.from_pretrained(files.folder, **trust)
    except ModelprintError:
        raise
    except Exception as error:  # a bad file can raise anything
        raise ModelprintError(f"{files.name} could not be loaded ({first_line(error)})") from error
    # On a CPU the fused kernel's backward pass takes twice as long as plain products. Clips have too
    # few frames for that to matter, and need its precision.
    if device.type == "cpu" and kind == "pixel_values":
        with quiet_transformers():
            module.set_attn_implementation("eager")
    missing = sorted(report["missing_keys"])
    if vital := [key for key in missing if "pooler" not in key and "mask" not in key]:
        raise ModelprintError(f"{files.name} lacks {len(vital)} weights, such as {vital[0]}; check its files")
    return module, processor, not missing


def _custom_spec(encoder: CustomEncoder, stated: Preprocessing) -> InputSpec:
    if encoder.sample_rate and not encoder.size:
        return _speech_spec(encoder.sample_rate, stated)
    if encoder.size and not encoder.sample_rate:
        return InputSpec(modality="image", size=encoder.size, crop=encoder.size)
    raise ModelprintError("a CustomEncoder needs either the size of its images or its sample rate")


def _speech_spec(rate: int, stated: Preprocessing) -> InputSpec:
    length = round(stated.seconds * rate)
    return InputSpec(modality="speech", size=length, crop=length, sample_rate=rate)


def _speech_input(processor: Any, stated: Preprocessing, _: str) -> tuple[Preprocess, InputSpec]:
    def standardise(waves: Tensor) -> Tensor:
        variance, mean = torch.var_mean(waves, dim=-1, keepdim=True, correction=0)
        return (waves - mean) / (variance + 1e-7).sqrt() if processor.do_normalize else waves

    return standardise, _speech_spec(processor.sampling_rate, stated)


def _image_input(processor: Any, stated: Preprocessing, name: str) -> tuple[Preprocess, InputSpec]:
    """Twins are saved at the size that the processor resizes to, so it only crops and normalises them."""
    timm = getattr(processor, "data_config", None)
    own_mean, own_std = (timm["mean"], timm["std"]) if timm else (processor.image_mean, processor.image_std)
    if not getattr(processor, "do_normalize", True):
        own_mean, own_std = 0.0, 1.0

    def transform(images: Tensor, crop: int, mean: Any, std: Any) -> Tensor:
        start = (images.shape[-1] - crop) // 2
        centre, scale = (images.new_tensor(value).reshape(-1, 1, 1) for value in (mean, std))
        return (images[..., start : start + crop, start : start + crop] - centre) / scale

    def run(pixels: np.ndarray) -> Tensor:
        values: Tensor = processor(images=Image.fromarray(pixels), return_tensors="pt")["pixel_values"]
        return values.float()

    size = crop = stated.size or run(np.zeros((64, 64, 3), np.uint8)).shape[-1]
    if not stated.size:
        # Processors describe their resize in many ways, so find the size that they leave alone.
        noise = np.random.default_rng(0).integers(256, size=(2 * crop, 2 * crop, 3), dtype=np.uint8)
        for size in range(crop, 2 * crop):
            pixels = noise[:size, :size]
            ours = transform(torch.tensor(pixels).permute(2, 0, 1)[None] / 255, crop, own_mean, own_std)
            theirs = run(pixels)
            if ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-4):
                break
        else:
            raise ModelprintError(
                f"the preprocessing of {name} is more than a resize, a crop and a normalisation; "
                "state yours with --size, or pass a CustomEncoder to the Python API"
            )
    preprocess = partial(transform, crop=crop, mean=stated.mean or own_mean, std=stated.std or own_std)
    return preprocess, InputSpec(modality="image", size=size, crop=crop)


def _views(output: Any, *, speech: bool, pooling: str, use_pooler: bool) -> list[Tensor]:
    hidden = output if isinstance(output, Tensor) else output.last_hidden_state
    if hidden.ndim == 2 or pooling == "all" or (speech and pooling == "auto"):
        return [hidden]
    if hidden.ndim == 4:  # [n, channels, height, width]
        return [hidden.float().mean((2, 3))]
    first, mean = hidden[:, 0], hidden[:, 0 if speech else 1 :].float().mean(1)
    if pooling != "auto":
        return [first if pooling == "cls" else mean]
    pooled = getattr(output, "pooler_output", None) if use_pooler else None
    return [first, mean] if pooled is None or torch.equal(pooled, first) else [first, mean, pooled]
