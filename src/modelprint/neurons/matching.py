"""Look for a sample's neurons in a suspect: first in their own places, then anywhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from modelprint.checkpoints.checkpoint import Checkpoint
from modelprint.neurons.evidence import Evidence, LayerMatch, WeightRule
from modelprint.neurons.layout import Block, Tower, towers
from modelprint.neurons.sampling import Sample, glimpse, rows_at, sample, sampled_blocks, structure, unit
from modelprint.neurons.spaces import SharedAnchors, Space, by_weights
from modelprint.progress import SILENT, Reporter
from modelprint.stats.ranks import ranks_in_order

SEARCHED_LAYERS, SEARCHED_REMOTE_LAYERS = 4, 2
MOST_REMOTE_NEURONS = 1 << 15  # of one layer's experts
READ_NEURONS = 2048
# A neuron is found if its best match closes this share of the gap between a runner-up and a perfect match.
# The first filters of all convolutional networks are alike, so those must match far better.
LEAD, CONVOLUTION_LEAD = 0.3, 0.9
GROUPS, RUNNER_UP = 16, 4  # the runner-up is the best of the fourth best group, as a neuron may have copies
CHANCE = 1e-3  # that random neurons give such a match
MATCHED_SHARE, WHOLE_SHARE = 0.3, 0.9  # of a layer's sampled neurons
FOUND = 1e-4  # a p-value at which the layer map is worth its cost


class _InOrder(NamedTuple):
    ranks: list[int] | None  # None for a copy of an earlier block, whose order is not its own
    similarity: float
    match: LayerMatch


def paired_towers(base: Checkpoint, suspect: Checkpoint) -> tuple[Tower, Tower]:
    """A vision tower counts only against a model that has no language model."""
    ours, theirs = towers(base), towers(suspect)
    pairs = ((one, other) for one in ours for other in theirs if one.is_text == other.is_text)
    return next(pairs, (ours[0], theirs[0]))


def examine(
    base: Tower,
    suspect: Tower,
    rng: np.random.Generator,
    reporter: Reporter = SILENT,
    *,
    with_map: bool = True,
) -> Evidence:
    """Two models that are both at hand. An undisguised pair needs no tokenizer, and few reads."""
    quick = Matcher(glimpse(base, suspect, rng), suspect).in_order()
    ours, theirs = (sum(block.count for block in one.blocks) / len(one.blocks) for one in (base, suspect))
    is_whole = theirs >= ours and sum(one.share >= WHOLE_SHARE for one in quick.matches) == suspect.layers
    if quick.judge(WeightRule(), 1e-20).verdict == "derived" and (is_whole or not with_map):
        return quick
    return Matcher(sample(base, rng, suspect.anchors), suspect).search(reporter, with_map=with_map)


@dataclass(frozen=True, eq=False)
class Matcher:
    sample: Sample
    suspect: Tower

    def glance(self) -> bool:
        """Whether any layer has the sample's first weights in their places."""
        unanchored = replace(self.sample, anchor_places=[])
        return bool(Matcher(unanchored, self.suspect).in_order().matches)

    def in_order(self) -> Evidence:
        """From the suspect's neurons in the sample's own places."""
        measured = self._in_order
        return Evidence(
            base_layers=max(self.sample.layers) + 1,
            layers=self.suspect.layers,
            ranks=[one.ranks for one in measured if one.ranks],
            order_similarity=max((one.similarity for one in measured), default=0),
            searched=[],
            candidates=len(self.sample.layers) * len(self._spaces),
            matches=_layer_map([one.match for one in measured]),
            is_complete=True,
            agreement=self.anchors.agreement,
            structure=min(self.sample.structure, structure(self._windows)),
            needs_anchors=self.sample.is_text and self.suspect.is_text,
        )

    def search(self, reporter: Reporter = SILENT, *, with_map: bool = True) -> Evidence:
        """A few layers decide, as the sample covers every layer of the base. The rest fill the map."""
        evidence, suspect = self.in_order(), self.suspect
        settled = {match.layer for match in evidence.matches if match.share >= WHOLE_SHARE}
        if len(settled) == suspect.layers:
            return evidence
        count = SEARCHED_REMOTE_LAYERS if suspect.checkpoint.is_remote else SEARCHED_LAYERS
        first = {int((n + 0.5) / count * suspect.layers) for n in range(count)}
        if not suspect.is_named or any(block.width != suspect.width for block in suspect.blocks):
            first |= {0}  # only its first layer may read the inputs
        searched = self._search(sorted(first), "Searching neurons", reporter)
        evidence = evidence.model_copy(update={"searched": searched})
        rest = sorted(set(range(suspect.layers)) - first - settled)
        if (
            with_map
            and not suspect.checkpoint.is_remote
            and evidence.judge(WeightRule(), FOUND).verdict == "derived"
        ):
            searched, rest = searched + self._search(rest, "Mapping layers", reporter), []
        matches = _layer_map([*evidence.matches, *searched])
        return evidence.model_copy(update={"matches": matches, "is_complete": not rest})

    @cached_property
    def anchors(self) -> SharedAnchors:
        return SharedAnchors(self.sample, self.suspect)

    @cached_property
    def _spaces(self) -> list[Space]:
        return [by_weights(self.sample, self.suspect), *filter(None, [self.anchors.space()])]

    @cached_property
    def _windows(self) -> list[np.ndarray]:
        places = self.sample.places
        return self.suspect.checkpoint.map(lambda block: rows_at(block, places), sampled_blocks(self.suspect))

    @cached_property
    def _in_order(self) -> list[_InOrder]:
        measured, earlier = [], dict[tuple[int, ...], list[np.ndarray]]()
        for block, rows in zip(sampled_blocks(self.suspect), self._windows, strict=True):
            if len(rows) < 2:
                continue
            held = [index for index, place in enumerate(self.sample.places) if place < block.count]
            choices = [
                (space, np.abs(space.sampled[:, held] @ features.T))  # [blocks, places, places]
                for space in self._spaces
                if (features := space.describe(rows)) is not None
            ]
            # The block and the space are chosen with no regard to the order, so the test stays exact.
            space, cosines = max(choices, key=lambda choice: choice[1].max(2).mean(1).max())
            cosines = cosines[best := int(cosines.max(2).mean(1).argmax())]
            own = cosines.diagonal()
            found = (own >= cosines.max(1)) & (own >= _beyond_chance(space, 1))
            seen = earlier.setdefault(rows.shape, [])
            is_copy = _repeats(rows := unit(rows), seen)
            seen.append(rows)
            match = self._match(block.layer, best, own, found, is_in_order=True)
            measured.append(
                _InOrder(None if is_copy else ranks_in_order(cosines), float(np.median(own)), match)
            )
        return measured

    def _search(self, layers: Sequence[int], label: str, reporter: Reporter) -> list[LayerMatch]:
        matches = []
        with reporter.stage(label, len(layers)) as advance:
            for layer in layers:
                matches.append(self._search_layer(layer))
                advance(1)
        return matches

    def _search_layer(self, layer: int) -> LayerMatch:
        blocks = [block for block in self.suspect.blocks if block.layer == layer]
        if self.suspect.checkpoint.is_remote:
            before = accumulate((block.count for block in blocks), initial=0)
            blocks = [block for block, n in zip(blocks, before, strict=False) if n < MOST_REMOTE_NEURONS]
        lead = (
            LEAD
            if self.sample.is_named and (self.suspect.is_named or self.suspect.is_text)
            else CONVOLUTION_LEAD
        )
        floors = np.array([_beyond_chance(space, sum(one.count for one in blocks)) for space in self._spaces])
        cosines = np.zeros((len(self._spaces), *self.sample.weights.shape[:2]))  # of those that are found
        for block in blocks:
            maxima, partners = self._maxima(block)
            runner_up, best = np.sort(maxima)[..., [-RUNNER_UP, -1]].transpose(3, 0, 1, 2)
            is_found = (best - runner_up >= lead * (1 - runner_up)) & (best >= floors[:, None, None])
            partner = np.take_along_axis(partners, maxima.argmax(3)[..., None], 3)
            # One odd neuron can resemble a whole layer, so each counts only for the one nearest to it.
            is_outdone = ((partner == partner.swapaxes(2, 3)) & (best[..., None] <= best[:, :, None])).sum(
                3
            ) > 1
            cosines = np.maximum(cosines, best * (is_found & ~is_outdone))
        space, best_block = np.unravel_index(cosines.sum(2).argmax(), cosines.shape[:2])
        own = cosines[space, best_block]
        return self._match(layer, int(best_block), own, own > 0, is_in_order=False)

    def _maxima(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Both [spaces, blocks, places, groups]: the best cosine in each group of its neurons, and whose."""
        edges = np.linspace(0, block.count, min(GROUPS, block.count) + 1).astype(int)
        reads = 1 if block.stride else math.ceil(block.count / READ_NEURONS)
        shape = (len(self._spaces), *self.sample.weights.shape[:2], len(edges) - 1)
        maxima, partners = np.zeros(shape, np.float32), np.zeros(shape, int)

        def fill(groups: np.ndarray) -> None:
            first = edges[groups[0]]
            rows = block.rows(np.arange(first, edges[groups[-1] + 1]))
            for index, space in enumerate(self._spaces):
                if (features := space.describe(rows)) is None:
                    continue
                sampled = space.sampled.reshape(-1, features.shape[1])
                for group in groups:
                    cosines = np.abs(sampled @ features[edges[group] - first : edges[group + 1] - first].T)
                    nearest = cosines.argmax(1)
                    maxima[index, ..., group] = cosines[np.arange(len(cosines)), nearest].reshape(shape[1:3])
                    partners[index, ..., group] = edges[group] + nearest.reshape(shape[1:3])

        self.suspect.checkpoint.map(fill, np.array_split(np.arange(shape[3]), min(reads, shape[3])))
        return maxima, partners

    def _match(
        self, layer: int, block: int, cosines: np.ndarray, found: np.ndarray, *, is_in_order: bool
    ) -> LayerMatch:
        return LayerMatch(
            layer=layer,
            base_layer=self.sample.layers[block],
            found=int(found.sum()),
            sampled=len(self.sample.places),
            similarity=min(1.0, float(np.median(cosines[found]))) if found.any() else 0,
            is_in_order=is_in_order,
        )


def _beyond_chance(space: Space, neurons: int) -> float:
    """Random directions in d dimensions pass a cosine c with a chance of at most (1 − c²)^((d − 1) / 2)."""
    return math.sqrt(1 - (CHANCE / neurons) ** (2 / max(1, space.freedom - 1)))


def _repeats(rows: np.ndarray, earlier: list[np.ndarray]) -> bool:
    """Whether most of these neurons are nearest to those in their own places in an earlier block."""
    if not earlier:
        return False
    nearest = np.abs(np.concatenate([one[:, :512] for one in earlier]) @ rows[:, :512].T).argmax(1)
    return bool(((nearest.reshape(-1, len(rows)) == np.arange(len(rows))).mean(1) > 0.5).any())


def _layer_map(matches: Sequence[LayerMatch]) -> list[LayerMatch]:
    """The best match of each layer that has one."""
    ordered = sorted(
        matches, key=lambda one: (one.layer, one.share * one.similarity + 1e-3 * one.is_in_order)
    )
    return list({one.layer: one for one in ordered if one.share >= MATCHED_SHARE}.values())
