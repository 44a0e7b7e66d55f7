"""Small real encoders, their exact twins, and classifiers on them that can be changed in many ways."""

import copy
import io
import tempfile
from functools import cache
from pathlib import Path

import torch
from PIL import Image

import modelprint
from benchmarks.integrity.deployments import Preparation
from modelprint.media import drawings
from modelprint.media.normalisations import USUAL
from modelprint.models.precision import round_weights

SIZE, CROP, CLASSES = 48, 42, 10
FLOAT32 = modelprint.LoadOptions("cpu", "float32")


class Encoder(torch.nn.Module):
    """As much of a transformers model as `twins` needs. With ReLUs its twins are made in the other way."""

    main_input_name = "pixel_values"

    def __init__(self, seed=0, activation=torch.nn.GELU):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            layers = [
                torch.nn.Conv2d(3, 16, 3, 3),
                torch.nn.Conv2d(16, 32, 2, 2),
                torch.nn.Conv2d(32, 24, 3, 2),
            ]
            for layer in layers:
                torch.nn.init.kaiming_normal_(layer.weight)
        self.layers = torch.nn.Sequential(layers[0], activation(), layers[1], activation(), layers[2])

    @property
    def base_model(self):
        return self

    def forward(self, pixel_values):
        return self.layers(pixel_values).mean((2, 3))


def processor():
    from transformers import BitImageProcessorPil

    usual = USUAL["imagenet"]
    sizes = {"size": {"shortest_edge": SIZE}, "crop_size": {"height": CROP, "width": CROP}}
    return BitImageProcessorPil(image_mean=usual.mean, image_std=usual.std, **sizes)


@cache
def pictures():
    folder = tempfile.TemporaryDirectory()
    drawings.draw(Path(folder.name), 32, SIZE)
    return folder


def source(**changes):
    return Encoder(**changes), processor()


@cache
def twins(activation=torch.nn.GELU, preprocessing=None, **recipe):
    return modelprint.twins(
        source(activation=activation), pictures().name, seed=0, options=FLOAT32, batch=16, epsilon=0.25,
        preprocessing=preprocessing or modelprint.Preprocessing(), **recipe,
    )  # fmt: skip


def changed(encoder, change):
    encoder = copy.deepcopy(encoder)
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = change(layer.weight.data)
    return encoder


def int8(encoder):
    return changed(encoder, lambda weight: round_weights(weight, 8, 64))


def pruned(encoder, share=0.2):
    return changed(encoder, lambda weight: weight * (weight.abs() > weight.abs().quantile(share)))


def opened(content):
    return Image.open(io.BytesIO(content))


def prepared(image, size=SIZE, crop=CROP, **others):
    return Preparation(size, crop, **others)(image.convert("RGB"))


def logits(encoder, head=0, path=lambda image: image, **preparation):
    """A function of a file. Its random head gives the samples varied labels."""
    dtype = next(encoder.parameters()).dtype

    @torch.no_grad()
    def embed(image):
        return encoder(prepared(path(image), **preparation).to(dtype))[0].float()

    samples = torch.stack([embed(Image.open(file)) for file in sorted(Path(pictures().name).iterdir())])
    centre, weights = (
        samples.mean(0),
        torch.randn(samples.shape[1], CLASSES, generator=torch.Generator().manual_seed(head)),
    )
    weights *= 1.5 / ((samples - centre) @ weights).std()
    return lambda content: (embed(opened(content)) - centre) @ weights


def classifier(encoder, form="scores", **settings):
    run = logits(encoder, **settings)

    def classify(content):
        scores, labels = run(content).softmax(0).topk(5)
        top = [
            {"label": f"class {n}", "score": score}
            for n, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]
        return {"scores": top, "confidence": top[0], "label": top[0]["label"]}[form]

    return classify
