"""Embeddings on a common scale: centred, with a typical input at distance 1 from the centre."""

import math

import torch
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.media import paths
from modelprint.media.normalisations import USUAL
from modelprint.models.encoder import Encoder, Weights, normalisation_of

BATCH = 16


class Space:
    """Distance, not cosine similarity, as an application's head is not blind to length."""

    def __init__(self, encoder: Encoder, samples: Tensor, path: paths.Path = ()) -> None:
        self.encoder, self.inputs, self.path = encoder, samples, path
        self.normalisation = stated = normalisation_of(encoder)
        # As steps of a path: an application with one of these is not to be accused.
        self.other_normalisations: list[str] = [
            name for name, usual in USUAL.items() if stated and not usual.is_like(stated)
        ]
        self.other_normalisations += ["bgr"] * (encoder.spec.modality == "image")
        self.received = self.receive(samples)  # what the encoder gets of them
        with torch.no_grad():
            batches = [encoder.embed(batch, encoder.weights) for batch in self.received.split(BATCH)]
        views = [torch.cat(view) for view in zip(*batches, strict=True)]
        self._centres = [view.mean(0) for view in views]
        spreads = [(view - view.mean(0)).norm(dim=1).median().item() for view in views]
        if not all(spread > 1e-6 for spread in spreads):
            raise ModelprintError(
                f"{encoder.identity.name} gives one output for all the samples; check its weights"
            )
        self.scales = [spread * math.sqrt(len(views)) for spread in spreads]
        self.samples = self._place(views)  # [samples, features]

    def receive(self, inputs: Tensor, change: paths.Path = ()) -> Tensor:
        """What the stated preprocessing gets. A `change` is an undeclared path or normalisation."""
        steps = [step for step in change if step not in self.other_normalisations]
        inputs = paths.through(inputs, [*steps, *self.path], self.encoder.spec)
        inputs = inputs.flip(1) if "bgr" in change else inputs
        for name, usual in USUAL.items():
            if name in change and self.normalisation:
                gain, offset = inputs.new_tensor(usual.line_to(self.normalisation)).view(2, 3, 1, 1)
                inputs = gain * inputs + offset
        return inputs

    def embed(self, inputs: Tensor, weights: Weights) -> Tensor:
        """[n, features]"""
        return self._place(self.encoder.embed(inputs, weights))

    def embed_all(self, inputs: Tensor, weights: Weights) -> Tensor:
        """The same in batches, without gradients."""
        with torch.no_grad():
            return torch.cat([self.embed(batch, weights) for batch in inputs.split(BATCH)])

    def by_frame(self, embedded: Tensor) -> Tensor:
        """[..., features] to [..., frames, features], with a typical frame at distance 1 from the centre."""
        return embedded.unflatten(-1, (self.encoder.frames, -1)) * math.sqrt(self.encoder.frames)

    def _place(self, views: list[Tensor]) -> Tensor:
        parts = zip(views, self._centres, self.scales, strict=True)
        return torch.cat([(view - centre) / scale for view, centre, scale in parts], 1)


def gaps(embedded: Tensor) -> Tensor:
    """[n, 2, features] to [n]: the distance within each pair."""
    return ((embedded[:, 0] - embedded[:, 1]).square().sum(1) + 1e-10).sqrt()
