"""An encoder as applications really serve it: in some precision and runtime, behind some preprocessing."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import built, key
from benchmarks.integrity.applications import Applications
from examples.classifier_app import Features, as_jpeg, top_scores
from modelprint.media.normalisations import USUAL
from modelprint.models.encoder import storing_in_fp16

Embed = Callable[[torch.Tensor], torch.Tensor]  # prepared pixels [1, 3, side, side] to features [1, n]


@dataclass(frozen=True)
class Preparation:
    """In place of the published processor."""

    size: int = 256
    crop: int = 224
    normalisation: str = "imagenet"
    is_bgr: bool = False
    method: Image.Resampling = Image.Resampling.BILINEAR

    def __call__(self, image: Image.Image) -> torch.Tensor:
        start, usual = round((self.size - self.crop) / 2), USUAL[self.normalisation]
        kept = np.asarray(image.resize((self.size,) * 2, self.method))[start:, start:][
            : self.crop, : self.crop
        ]
        values = ((kept[..., ::-1] if self.is_bgr else kept) / 255 - usual.mean) / usual.std
        return torch.tensor(values).float().permute(2, 0, 1)[None]


@dataclass(frozen=True)
class Deployment:
    weights: str = "intact"  # one of the scenarios of `Applications`
    runtime: str = "float32"
    preparation: Preparation | None = None
    jpeg: int | None = None


def deployments(published: Preparation) -> dict[str, Deployment]:
    changed = ["INT8, groups of 64", "10% pruned", "20 steps at 1e-5", "BadEncoder", "DRUPE", "swapped"]
    named = {"intact": Deployment()}
    named |= {
        f"intact, {one}": Deployment(runtime=one)
        for one in ("onnxruntime", "fp16", "the CPU's fp16", "bf16", "autocast")
    }
    named |= {name: Deployment(name) for name in changed} | {"INT8, onnxruntime": Deployment(runtime="int8")}
    named |= {f"{name}, {one}": Deployment(name, one) for one in ("fp16", "bf16") for name in changed[:3]}
    others = [name for name in USUAL if name != published.normalisation]
    changes = {f"normalisation {name}": {"normalisation": name} for name in others} | {
        "BGR": {"is_bgr": True}
    }
    changes |= {
        f"resize {size}, crop 224": {"size": size} for size in (224, 232, 256) if size != published.size
    }
    changes |= {
        "resize 232, crop 224, BGR, no normalisation": {"size": 232, "is_bgr": True, "normalisation": "none"}
    }
    changes |= {
        "unusual: resize 288, crop 224": {"size": 288},
        "unusual: resize 280": {"size": 280, "crop": 280},
    }
    named |= {
        f"intact, {name}": Deployment(preparation=replace(published, **own)) for name, own in changes.items()
    }
    return named | {
        "intact, JPEG 85": Deployment(jpeg=85),
        "20% pruned, JPEG 85": Deployment("20% pruned", jpeg=85),
    }


class Served:
    """One deployment. It embeds each file once, whichever head asks."""

    def __init__(self, apps: Applications, deployment: Deployment) -> None:
        self.apps, self.deployment = apps, deployment

    def application(self, head: int, form: str) -> Callable[[bytes], object]:
        heads = self.apps.heads(self.deployment.weights)
        network, classes = self.apps.probe(head) if form == "linear probe" else heads[head % len(heads)]

        def answer(content: bytes) -> object:
            if form == "vector":
                return self.embed(content).tolist()
            top = top_scores(network(self.embed(content)), classes)
            return {"confidence": top[0], "label": top[0]["label"]}.get(form, top)

        return answer

    @torch.no_grad()
    def embed(self, content: bytes) -> torch.Tensor:
        def save(draft: Path) -> None:
            image, own = Image.open(io.BytesIO(content)).convert("RGB"), self.deployment
            image = as_jpeg(image, own.jpeg) if own.jpeg else image
            np.save(
                draft,
                self._run(own.preparation(image) if own.preparation else self._features.pixels([image]))[
                    0
                ].numpy(),
            )

        name = f"{hashlib.sha256(content).hexdigest()[:24]}.npy"
        return torch.from_numpy(np.load(built(self.apps.folder / key(self.deployment) / name, save)))

    @cached_property
    @torch.enable_grad()  # some tamperings are trained
    def _features(self) -> Features:
        return self.apps.features(self.deployment.weights)

    @cached_property
    def _run(self) -> Embed:
        features, runtime = self._features, self.deployment.runtime
        if runtime in ("onnxruntime", "int8"):
            return self._onnx(is_quantised=runtime == "int8")
        if runtime == "fp16":
            features.encoder.half().float()
            return storing_in_fp16(features.encoder)(features.of_pixels)
        features.encoder.to(
            {"bf16": torch.bfloat16, "the CPU's fp16": torch.float16}.get(runtime, torch.float32)
        )
        return torch.autocast("cpu", torch.bfloat16, enabled=runtime == "autocast")(features.of_pixels)

    def _onnx(self, *, is_quantised: bool) -> Embed:
        """Quantised as onnxruntime's guide advises: convolutions statically, and transformers dynamically."""
        import onnxruntime
        from onnxruntime import quantization

        features, stem = self._features, self.apps.folder / key(self.deployment.weights)
        examples = [features.pixels([image]) for image in self.apps.examples[:32]]

        class Pooled(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.encoder = features.encoder

            def forward(self, pixels):
                return features.of_pixels(pixels)

        class Calibration(quantization.CalibrationDataReader):
            def get_next(self):
                return {"pixels": examples.pop().numpy()} if examples else None

        def export(draft: Path) -> None:
            torch.onnx.export(Pooled().eval(), (examples[0],), draft, input_names=["pixels"], dynamo=False)

        def quantise(draft: Path) -> None:
            if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in features.encoder.modules()):
                quantization.quantize_static(whole, draft, Calibration(), per_channel=True)
            else:
                quantization.quantize_dynamic(whole, draft, ["MatMul"])

        whole = built(stem.with_suffix(".onnx"), export)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(
            built(stem.with_suffix(".int8.onnx"), quantise) if is_quantised else whole, settings
        )
        return lambda pixels: torch.tensor(session.run(None, {"pixels": pixels.numpy()})[0])
