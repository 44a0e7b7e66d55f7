"""Spaces in which a sample's neurons and a suspect's can be compared by their cosine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelprint.neurons.layout import Tower
from modelprint.neurons.sampling import Sample, centred, first_weights, unit
from modelprint.neurons.sketch import CHANNELS

LEAST_ANCHORS = 24
DAMPING = 1.0  # of the whitening: the anchors' mean eigenvalue


@dataclass(frozen=True, eq=False)
class Space:
    sampled: np.ndarray  # [blocks, places, features], of unit length
    project: Callable[[np.ndarray], np.ndarray]  # from the suspect's rows [neurons, width]
    freedom: int  # the directions that a neuron can take in it
    width: int | None = None  # of the suspect's blocks that it applies to

    def describe(self, rows: np.ndarray) -> np.ndarray | None:
        return unit(self.project(rows)) if self.width in (None, rows.shape[1]) else None


def by_weights(sample: Sample, suspect: Tower) -> Space:
    freedom = min(CHANNELS, sample.width, *(block.width for block in suspect.blocks))
    return Space(unit(sample.weights), first_weights, freedom)


@dataclass(frozen=True, eq=False)
class SharedAnchors:
    sample: Sample
    suspect: Tower

    @cached_property
    def places(self) -> dict[int, int]:
        """From an anchor's index in the sample to its place in the suspect. Empty if they are too few."""
        sample, suspect = self.sample, self.suspect
        if not sample.anchor_places or sample.is_text != suspect.is_text:
            return {}
        if sample.anchors and suspect.anchors:
            named = enumerate(map(suspect.anchors.get, sample.anchors))
            found = {index: at for index, at in named if at is not None}
        else:  # without a tokenizer, a copy may still have its tokens in the same places
            found = {index: at for index, at in enumerate(sample.anchor_places) if at < suspect.anchor_count}
        return found if len(found) >= LEAST_ANCHORS else {}

    @cached_property
    def agreement(self) -> float | None:
        """The positive control: all trained models find the same words alike, related or not."""
        if not self.places:
            return None
        pairs = np.triu_indices(len(self.places), 1)
        ours, theirs = ((one := _cosines(gram)[0][pairs]) - one.mean() for gram in self._grams)
        return float(unit(ours) @ unit(theirs))

    def space(self) -> Space | None:
        """Whitened, as the leading directions are those of meaning, which independent models share."""
        if not self.places:
            return None
        ours, theirs = map(_whitening, self._grams)
        responses = self.sample.responses[..., list(self.places)]
        sampled, basis = (responses - responses.mean(-1, keepdims=True)) @ ours, self._embeddings.T @ theirs
        freedom = min(len(self.places), self.sample.width, self.suspect.width)
        return Space(unit(sampled), lambda rows: rows @ basis, freedom, self.suspect.width)

    @cached_property
    def _embeddings(self) -> np.ndarray:
        return centred(self.suspect.embed(list(self.places.values())))

    @cached_property
    def _grams(self) -> tuple[np.ndarray, np.ndarray]:
        ours = self.sample.gram[np.ix_(list(self.places), list(self.places))]
        return centred(ours), self._embeddings @ self._embeddings.T


def _cosines(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the lengths."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-6 * gram.max() + 1e-30))
    return gram / lengths / lengths[:, None], lengths


def _whitening(gram: np.ndarray) -> np.ndarray:
    """[anchors, anchors]. The symmetric root, as only that one means the same in both models."""
    cosines, lengths = _cosines(gram)
    values, vectors = np.linalg.eigh(cosines)
    return vectors / np.sqrt(np.maximum(values, 0) + DAMPING) @ vectors.T / lengths[:, None]
