"""Sample a model's neurons, and describe each in two ways.

By its first weights, which survive a new vocabulary. And by its responses to the anchors, which survive any
permutation or rotation of the residual stream, and compare between models of any width.
"""

import base64
import heapq
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Self

import numpy as np

from modelprint.neurons.layout import Block, Tower
from modelprint.neurons.sketch import ANCHORS, CHANNELS, MOST_BLOCKS, Sketch

RUN = 16  # neighbouring neurons, which one range holds
EXPERTS = 2  # of each layer
_WORD = re.compile(" [a-z]{3,}")


@dataclass(frozen=True, eq=False)
class Sample:
    is_text: bool
    is_named: bool
    width: int  # of the narrowest block
    layers: list[int]  # of each sampled block
    places: list[int]  # of the sampled neurons, in every block
    structure: float  # how much more alike a block's neurons are than random ones
    anchors: list[str]  # empty if the model has no names for them
    anchor_places: list[int]
    weights: np.ndarray  # [blocks, places, CHANNELS]
    responses: np.ndarray  # [blocks, places, anchors]
    gram: np.ndarray  # [anchors, anchors]: their inner products

    def sketch(self) -> Sketch:
        def octets(rows: np.ndarray) -> np.ndarray:
            return np.round(127 * rows / np.abs(rows).max(-1, keepdims=True, initial=1e-30)).astype(np.int8)

        arrays = {"weights": octets(self.weights), "responses": octets(self.responses)}
        arrays["gram"] = (self.gram / self.gram.max(initial=1e-30)).astype("<f2")
        texts = {name: base64.b64encode(one.tobytes()).decode() for name, one in arrays.items()}
        return Sketch.model_validate(vars(self) | texts)

    @classmethod
    def of(cls, sketch: Sketch) -> Self:
        def array(text: str, dtype: str, *shape: int) -> np.ndarray:
            return np.nan_to_num(
                np.frombuffer(base64.b64decode(text), dtype).reshape(shape).astype(np.float32)
            )

        neurons, anchors = (len(sketch.layers), len(sketch.places)), len(sketch.anchor_places)
        arrays: dict[str, Any] = {
            "weights": array(sketch.weights, "i1", *neurons, CHANNELS),
            "responses": array(sketch.responses, "i1", *neurons, anchors),
            "gram": array(sketch.gram, "<f2", anchors, anchors),
        }
        return cls(**dict(sketch) | arrays)


def sample(tower: Tower, rng: np.random.Generator, known: Container[str] | None = None) -> Sample:
    """Two runs of neurons, with anchors that are `known` to the other model, if that is at hand."""
    count = min(block.count for block in sampled_blocks(tower))
    size = min(RUN, count // 2)
    first = int(rng.integers(max(1, count // 4 - size + 1)))  # it outlasts the cutting of a layer's end
    second = int(rng.integers(first + size, count - size + 1))
    places = [*range(first, first + size), *range(second, second + size)]
    usable = [(token, at) for token, at in tower.anchors.items() if not known or token in known]
    # A tokenizer's first words are its commonest, which most other tokenizers have too.
    named = dict(heapq.nsmallest(ANCHORS, usable, key=lambda one: (not _WORD.fullmatch(one[0]), one[1])))
    if not (tower.is_text and tower.anchors):
        spread = np.linspace(0, min(tower.anchor_count, 16 * ANCHORS), ANCHORS, endpoint=False)
        chosen, names = sorted(set(spread.astype(int).tolist()))[: tower.anchor_count], list(tower.anchors)
        return _sample(tower, places, [names[at] for at in chosen if names], chosen)
    return _sample(tower, places, list(named), list(named.values()))


def glimpse(tower: Tower, other: Tower, rng: np.random.Generator) -> Sample:
    """One run that both models have, and no anchors: the least that can settle an undisguised pair."""
    count = min(block.count for one in (tower, other) for block in sampled_blocks(one))
    first = int(rng.integers(max(1, count - RUN + 1)))
    return _sample(tower, list(range(first, min(count, first + RUN))), [], [])


def sampled_blocks(tower: Tower) -> list[Block]:
    layers = groupby(tower.blocks, lambda block: block.layer)
    return [block for _, blocks in layers for block in islice(blocks, EXPERTS)][:MOST_BLOCKS]


def rows_at(block: Block, places: Sequence[int]) -> np.ndarray:
    """[places, width], of those places that the block has."""
    held = np.array([place for place in places if place < block.count], int)
    if not len(held):
        return np.zeros((0, block.width), np.float32)
    runs = [held] if block.stride else np.split(held, 1 + np.flatnonzero(np.diff(held) != 1))
    return np.concatenate([block.rows(run) for run in runs])


def first_weights(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows[:, :CHANNELS], ((0, 0), (0, max(0, CHANNELS - rows.shape[1]))))


def centred(embeddings: np.ndarray) -> np.ndarray:
    """[anchors, width]"""
    return (rows := embeddings - embeddings.mean(0)) - rows.mean(1, keepdims=True)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.einsum("...i,...i", rows, rows)), 1e-30)[..., None]


def structure(blocks: Sequence[np.ndarray]) -> float:
    """1 for random weights."""
    squares = [
        (unit(rows) @ unit(rows).T)[np.triu_indices(len(rows), 1)] ** 2 * (rows.shape[1] - 1)
        for rows in blocks
    ]
    return float(np.concatenate([*squares, [1]]).mean())


def _sample(tower: Tower, places: list[int], anchors: list[str], anchor_places: list[int]) -> Sample:
    blocks = sampled_blocks(tower)
    rows = tower.checkpoint.map(lambda block: rows_at(block, places), blocks)
    inputs = centred(tower.embed(anchor_places)) if anchor_places else np.zeros((0, 0), np.float32)
    unread = np.zeros((len(places), len(inputs)), np.float32)
    return Sample(
        is_text=tower.is_text,
        is_named=tower.is_named,
        width=min(block.width for block in blocks),
        layers=[block.layer for block in blocks],
        places=places,
        structure=structure(rows),
        anchors=anchors,
        anchor_places=anchor_places,
        weights=np.array(list(map(first_weights, rows))),
        responses=np.array([one @ inputs.T if one.shape[1] == inputs.shape[1] else unread for one in rows]),
        gram=inputs @ inputs.T,
    )
