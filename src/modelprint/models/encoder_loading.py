"""Build an `Encoder` from a transformers model, or from any module."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from transformers.image_processing_backends import PilBackend
from transformers.models.auto.image_processing_auto import AutoImageProcessor  # needs no torchvision here
from transformers.processing_utils import ImagesKwargs

from modelprint.checkpoints.files import ModelFiles, locate
from modelprint.errors import ModelprintError, first_line
from modelprint.media.spec import InputSpec, centre_crops
from modelprint.models.borrowing import borrowed, parameter_digest, quiet_transformers
from modelprint.models.device import choose_device, choose_dtype
from modelprint.models.encoder import Encoder
from modelprint.models.loading import NO_ADAPTER
from modelprint.models.options import CustomEncoder, EncoderLike, LoadOptions, Preprocessing
from modelprint.models.speech_input import Preprocess, front_end
from modelprint.models.towers import IMAGE_INPUT, input_name, tower_of
from modelprint.models.views import choose_views, watching_grids
from modelprint.store.schema import ModelIdentity

IN_MEMORY = "(in memory)"  # ends the name of an encoder that has no files
MOST_JITTER = 0.01  # between two runs on one input, as a share of the distance between two inputs
_PLAIN_SETTINGS = {*ImagesKwargs.__annotations__, "image_processor_type", "default_to_square"}


@contextmanager
def open_encoder(encoder: EncoderLike, stated: Preprocessing, options: LoadOptions) -> Iterator[Encoder]:
    if isinstance(encoder, str | os.PathLike):
        files = locate(
            os.fspath(encoder), allow_pickle=options.allow_pickle, trust_remote_code=options.trust_remote_code
        )
        module, processor, use_pooler = _load(files, options)
        identity = ModelIdentity(name=files.name, revision=files.revision, digest=files.digest())
    elif isinstance(encoder, tuple | CustomEncoder):
        module, processor = encoder if isinstance(encoder, tuple) else (encoder.module, None)
        identity = ModelIdentity(name=f"{type(module).__name__} {IN_MEMORY}", digest=parameter_digest(module))
        module = tower_of(module, identity.name) if isinstance(encoder, tuple) else module
        # transformers draws a pooler's weights at random where a checkpoint has none, and leaves no sign.
        use_pooler = not any(name.startswith("pooler.") for name, _ in module.named_parameters())
    else:
        raise ModelprintError("give a loaded encoder as (model, processor), or as a CustomEncoder")

    if isinstance(encoder, CustomEncoder):
        preprocess, spec = encoder.preprocess, _custom_spec(encoder, stated)
    elif hasattr(processor, "sampling_rate"):
        spec = _speech_spec(processor.sampling_rate, stated)
        preprocess = front_end(processor, spec.size, identity.name)
    else:
        preprocess, spec = _image_input(processor, stated, identity.name)
    # TF32, which cuDNN uses by default, would leave twins a hundred times further apart.
    with borrowed(module), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        fast = choose_dtype(next(module.parameters()).device, options.dtype)
        opened = Encoder(module, preprocess, [], spec, identity, fast)
        _find_views(opened, stated.pooling, use_pooler)
        yield opened


@torch.no_grad()
def _find_views(encoder: Encoder, pooling: str, use_pooler: bool) -> None:
    """Run it once to see what it gives, and again to see that it gives the same."""
    spec, name = encoder.spec, encoder.identity.name
    speech = spec.modality == "speech"
    shape = (spec.size,) if speech else (3, spec.size, spec.size)
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0)) / 2
    inputs = torch.stack([noise, noise * torch.linspace(0, 1, spec.size)])
    try:
        with watching_grids(encoder.module) as grids:
            output = encoder.run(inputs, encoder.weights)
    except (RuntimeError, ValueError, TypeError, AssertionError) as error:
        advice = "check --seconds" if speech else "check --size"
        raise ModelprintError(f"{name} fails on a trial input ({first_line(error)}); {advice}") from error
    encoder.views = choose_views(output, grids, speech=speech, pooling=pooling, use_pooler=use_pooler)
    first = torch.cat([view(output).flatten(1) for view in encoder.views], 1)  # [2, features]
    again = torch.cat(encoder.embed(inputs, encoder.weights), 1)
    if (first - again).norm() > MOST_JITTER * (first[0] - first[1]).norm() + 1e-5 * first.norm():
        raise ModelprintError(
            f"{name} gives a different output each time for one input, so it has no twins; "
            "turn off its random masking, dropout or augmentation"
        )


def _load(files: ModelFiles, options: LoadOptions) -> tuple[Any, Any, bool]:
    """The encoder, its processor, and whether its pooling layer is trained."""
    trust = {"trust_remote_code": options.trust_remote_code}
    device = choose_device(options.device)
    try:
        with quiet_transformers(), warnings.catch_warnings(action="ignore", category=UserWarning):
            model, report = _model_class(files, trust).from_pretrained(
                files.folder,
                dtype=torch.float32,
                device_map=device,
                output_loading_info=True,
                adapter_kwargs=NO_ADAPTER,
                **trust,
            )
            is_image = input_name(model, files.name) == IMAGE_INPUT
            read = _image_processor if is_image else transformers.AutoFeatureExtractor.from_pretrained
            processor = read(files.folder, **trust)
    except ModelprintError:
        raise
    except Exception as error:  # a bad file can raise anything
        raise ModelprintError(f"{files.name} could not be loaded ({first_line(error)})") from error
    # On a CPU the fused kernel's backward pass takes twice as long as plain products. Clips need
    # its precision, and its thrift with memory where they are padded.
    if device.type == "cpu" and is_image:
        with quiet_transformers():
            model.set_attn_implementation("eager")
    # A masked autoencoder drops and shuffles patches only to be trained. Applications give it all of them.
    if hasattr(embeddings := getattr(model, "embeddings", None), "random_masking"):
        embeddings.random_masking = lambda patches, *_, **__: (patches, None, None)  # type: ignore[union-attr]
    tower = tower_of(model, files.name)
    used = set(map(id, tower.state_dict(keep_vars=True).values()))
    unused = {key for key, weight in model.state_dict(keep_vars=True).items() if id(weight) not in used}
    missing = sorted(set(report["missing_keys"]) - unused)
    if vital := [key for key in missing if "pooler" not in key and "mask" not in key]:
        raise ModelprintError(f"{files.name} lacks {len(vital)} weights, such as {vital[0]}; check its files")
    return tower, processor, not any("pooler" in key for key in missing)


def _model_class(files: ModelFiles, trust: dict[str, bool]) -> Any:
    """`AutoModel` would drop the projection of an image tower that is saved on its own."""
    saved = transformers.AutoConfig.from_pretrained(files.folder, **trust).architectures or [""]
    has_projection = saved[0].endswith("WithProjection") and hasattr(transformers, saved[0])
    return getattr(transformers, saved[0]) if has_projection else transformers.AutoModel


def _image_processor(folder: Any, **trust: bool) -> Any:
    try:
        return AutoImageProcessor.from_pretrained(folder, **trust)
    except (ImportError, ValueError) as error:
        # Some exist only for torchvision. Pillow can stand in where the settings are all plain ones.
        settings = PilBackend.get_image_processor_dict(folder)[0]
        is_plain = {"size", "image_mean", "image_std"} <= settings.keys() <= _PLAIN_SETTINGS
        if not (is_plain and "torchvision" in str(error).lower()):
            raise
        return transformers.ViTImageProcessorPil.from_dict(settings)


def _custom_spec(encoder: CustomEncoder, stated: Preprocessing) -> InputSpec:
    if encoder.sample_rate and not encoder.size:
        return _speech_spec(encoder.sample_rate, stated)
    if encoder.size and not encoder.sample_rate:
        return InputSpec(modality="image", size=encoder.size, crop=encoder.size)
    raise ModelprintError("a CustomEncoder needs either the size of its images or its sample rate")


def _speech_spec(rate: int, stated: Preprocessing) -> InputSpec:
    length = round(stated.seconds * rate)
    return InputSpec(modality="speech", size=length, crop=length, sample_rate=rate)


def _image_input(processor: Any, stated: Preprocessing, name: str) -> tuple[Preprocess, InputSpec]:
    """Twins are saved at the size that the processor resizes to, so it only crops and normalises them."""
    timm = getattr(processor, "data_config", None)
    own_mean, own_std = (timm["mean"], timm["std"]) if timm else (processor.image_mean, processor.image_std)
    if not getattr(processor, "do_normalize", True):
        own_mean, own_std = 0.0, 1.0

    def transform(images: Tensor, spec: InputSpec, mean: Any, std: Any) -> Tensor:
        kept = slice(spec.start, spec.start + spec.crop)
        centre, scale = (images.new_tensor(value).reshape(-1, 1, 1) for value in (mean, std))
        return (images[..., kept, kept] - centre) / scale

    def run(pixels: np.ndarray) -> Tensor:
        values: Tensor = processor(images=Image.fromarray(pixels), return_tensors="pt")["pixel_values"]
        return values.float()

    def is_own(spec: InputSpec) -> bool:
        pixels = np.random.default_rng(0).integers(256, size=(spec.size, spec.size, 3), dtype=np.uint8)
        ours, theirs = (
            transform(torch.tensor(pixels).permute(2, 0, 1)[None] / 255, spec, own_mean, own_std),
            run(pixels),
        )
        return ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-4)

    if stated.crop and not (stated.size and stated.crop <= stated.size):
        raise ModelprintError("--crop needs the --size that pictures have before it, which is no smaller")
    if stated.size:
        spec = centre_crops(stated.size, stated.crop or stated.size)[0]
    else:
        # Processors describe their resize in many ways, so find the size that they leave alone.
        crop = run(np.zeros((64, 64, 3), np.uint8)).shape[-1]
        found = next(
            filter(is_own, (one for size in range(crop, 2 * crop) for one in centre_crops(size, crop))), None
        )
        if found is None:
            raise ModelprintError(
                f"the preprocessing of {name} is more than a resize, a crop and a normalisation; "
                "state yours with --size, or pass a CustomEncoder to the Python API"
            )
        spec = found
    return partial(transform, spec=spec, mean=stated.mean or own_mean, std=stated.std or own_std), spec
