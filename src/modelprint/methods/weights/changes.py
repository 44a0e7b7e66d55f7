"""Name what was done to a relative, from the neurons that were matched."""

import math
from typing import Literal

import numpy as np

from modelprint.checkpoints.checkpoint import naming_faults
from modelprint.neurons.evidence import Evidence
from modelprint.neurons.layout import Tower
from modelprint.neurons.sampling import RUN, unit

Change = Literal["copy", "quantisation", "fine-tune", "pruning", "merge", "disguise"]

ROUNDING = 0.0035  # the distance that 16 bits explain
LAYERS, OTHER_TENSORS = 4, 48
PRUNED_SHARE = 0.02  # of the weights, set to zero
WHOLE = 0.85  # of the base's neurons, less those that a fine-tune's noise hides
REVERSALS = 0.3  # of those that a random change of that size would make


def changes(base: Tower, suspect: Tower, evidence: Evidence) -> list[Change]:
    matches, found = evidence.matches, list[Change]()
    sources = [match.base_layer for match in matches]
    is_narrower = suspect.blocks[0].width < base.blocks[0].width or _neurons(suspect) < _neurons(base)
    if is_narrower or suspect.layers < base.layers or (evidence.is_complete and evidence.present < WHOLE):
        found.append("pruning")
    has_more_experts = len(suspect.blocks) * base.layers > len(base.blocks) * suspect.layers
    has_others = evidence.is_complete and len(matches) < suspect.layers
    if len(set(sources)) < len(sources) or has_more_experts or has_others:
        found.append("merge")
    with naming_faults(suspect.checkpoint.name):
        pair = _stored_pair(base, suspect, evidence)
        has_moved = (evidence.distance or 0) > ROUNDING
        is_packed = base.blocks[0].weight.kind != suspect.blocks[0].weight.kind and not all(
            one.blocks[0].weight.is_float for one in (base, suspect)
        )
        if pair and _distance(*pair) <= 1.5 * (evidence.distance or 0) + ROUNDING:
            found += _of_values(*pair)
        elif not is_narrower:
            found += ["disguise", "fine-tune"] if has_moved and not is_packed else ["disguise"]
        found += ["quantisation"] if is_packed else []
        if not found and (
            suspect.checkpoint.is_adapted or base.checkpoint.is_adapted or _differs(base, suspect)
        ):
            found.append("fine-tune")
    return list(dict.fromkeys(found)) or ["copy"]


def _neurons(tower: Tower) -> float:
    return sum(block.count for block in tower.blocks) / tower.layers


def _stored_pair(base: Tower, suspect: Tower, evidence: Evidence) -> tuple[np.ndarray, np.ndarray] | None:
    """The first neurons of some matched layers, as they are stored: both [neurons, width]."""
    ours, theirs = ({block.layer: block for block in reversed(one.blocks)} for one in (base, suspect))
    pairs = [(ours[one.base_layer], theirs[one.layer]) for one in evidence.matches if one.is_in_order]
    widths = [one.width for one, other in pairs if one.width == other.width]
    pairs = [
        (one, other) for one, other in pairs if one.width == other.width == max(widths, key=widths.count)
    ]
    if not pairs:
        return None
    pairs = pairs[:: math.ceil(len(pairs) / LAYERS)]
    places = np.arange(min(RUN, *(block.count for pair in pairs for block in pair)))
    first, second = (
        np.nan_to_num(np.concatenate([one.stored(places) for one in side]))
        for side in zip(*pairs, strict=True)
    )
    return first, second


def _of_values(ours: np.ndarray, theirs: np.ndarray) -> list[Change]:
    """Rounding never swaps two neighbouring weights, as training does. Pruning leaves the rest alone."""
    kept = (theirs != 0) & (ours != 0)
    is_sparse = abs((theirs == 0).mean() - (ours == 0).mean()) > PRUNED_SHARE
    distance = _distance(ours * kept, theirs * kept)
    first, second = (np.where(kept, one, np.nan) for one in (ours, theirs))
    reversals = min(
        float((np.diff(first, axis=axis) * np.diff(second, axis=axis) < 0).mean()) for axis in (0, 1)
    )
    if distance <= ROUNDING and not reversals:
        return ["pruning"] if is_sparse else []
    moves = np.abs(ours - theirs)
    is_pruned = is_sparse and moves[~kept].mean() > 1.5 * moves[kept].mean()
    is_rounded = distance > ROUNDING and reversals < REVERSALS * math.asin(distance) / math.pi
    found: list[Change] = ["quantisation"] if is_rounded else ["fine-tune"]
    if not is_rounded and _is_coarse(theirs) != _is_coarse(ours):
        found.append("quantisation")
    return [*found, "pruning"] if is_pruned else found


def _is_coarse(rows: np.ndarray) -> bool:
    """Neighbouring weights are often equal, as on a grid of five bits or fewer."""
    return any(((np.diff(one) == 0) & (one[:, 1:] != 0)).mean() > 0.02 for one in (rows, rows.T))


def _distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    cosine = float(np.median((unit(ours.astype(float)) * unit(theirs.astype(float))).sum(1)))
    return math.sqrt(1 - min(1.0, max(0.0, cosine)) ** 2)


def _differs(base: Tower, suspect: Tower) -> bool:
    """In any other matrix of the same name, as a fine-tune may leave the MLPs alone."""
    ours, theirs = base.checkpoint.weights, suspect.checkpoint.weights
    names = [
        name
        for name, weight in sorted(ours.items())
        if len(weight.shape) > 1
        and not weight.is_integer
        and name in theirs
        and theirs[name].shape == weight.shape
    ]
    names = [names[at] for at in np.random.default_rng(0).permutation(len(names))[:OTHER_TENSORS]]
    rows, others = (
        one.checkpoint.map(lambda weight: weight.rows(0, 1), [one.checkpoint.weights[name] for name in names])
        for one in (base, suspect)
    )
    return any(
        np.linalg.norm(a - b) > ROUNDING * np.linalg.norm(a) for a, b in zip(rows, others, strict=True)
    )
