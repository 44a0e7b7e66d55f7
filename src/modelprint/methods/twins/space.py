"""Embeddings on a common scale: centred, with a typical input at distance 1 from the centre."""

import math

import torch
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.media import paths
from modelprint.models.encoder import Encoder, Weights

BATCH = 16


class Space:
    """Distance, not cosine similarity, as an application's head is not blind to length."""

    def __init__(self, encoder: Encoder, samples: Tensor, path: paths.Path = ()) -> None:
        self.encoder, self.inputs = encoder, samples
        self.received = paths.through(samples, path, encoder.spec)  # what the encoder gets of them
        with torch.no_grad():
            batches = [encoder.embed(batch, encoder.weights) for batch in self.received.split(BATCH)]
        views = [torch.cat(view) for view in zip(*batches, strict=True)]
        self._centres = [view.mean(0) for view in views]
        spreads = [(view - view.mean(0)).norm(dim=1).median().item() for view in views]
        if not all(spread > 1e-6 for spread in spreads):
            raise ModelprintError(
                f"{encoder.identity.name} gives one output for all the samples; check its weights"
            )
        self._scales = [spread * math.sqrt(len(views)) for spread in spreads]
        self.samples = self._place(views)  # [samples, features]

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
        parts = zip(views, self._centres, self._scales, strict=True)
        return torch.cat([(view - centre) / scale for view, centre, scale in parts], 1)


def gaps(embedded: Tensor) -> Tensor:
    """[n, 2, features] to [n]: the distance within each pair."""
    return ((embedded[:, 0] - embedded[:, 1]).square().sum(1) + 1e-10).sqrt()
