"""Explain a suspect's choices of words as a blend of the known models, and find the base's share of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from modelprint.lineage.chats import Slot, words_in
from modelprint.stats.choice import fit
from modelprint.store.record import PanelScores, Share

LEAST_REPLIES = 8
LEAST_WEIGHT = 0.1  # of all the models together; below it the choices are noise
CONTROL_SLOTS = 500  # a control shows its whole distribution, so these are plenty
UNKNOWN = Share(estimate=0, error=1)


@dataclass(frozen=True)
class View:
    """One model's log-probabilities [slots, words] of the base's likeliest words; NaN if it splits one."""

    here: np.ndarray
    anywhere: np.ndarray  # their mean over all slots: the model's taste, which fine-tuning changes most


def measure(
    slots: Sequence[Slot],
    words: list[list[str]],
    first_tokens: list[str],
    base: View,
    runs: list[list[View]],
    decoys: list[View],
) -> PanelScores:
    """`words` [slots][words] are the base's likeliest; `first_tokens` start the suspect's choices."""
    with_lists = any(slot.alternatives for slot in slots)
    own, fresh = [], []
    for slot, row, first in zip(slots, words, first_tokens, strict=True):
        shown = {text: math.exp(value) for text, value in slot.alternatives} if with_lists else {first: 1.0}
        before = words_in(slot.context)  # models differ in their taste for repeating, whatever their ancestry
        own.append([shown.get(word, 0.0) for word in row])
        fresh.append([word.strip().lower() not in before for word in row])
    others = [*decoys, *(view for run in runs for view in run)]
    offered = np.array(fresh) & ~np.isnan([view.here for view in (base, *others)]).any(0)
    replies = np.array([slot.reply for slot in slots])

    def share(chances: np.ndarray, rivals: list[View], most: int) -> Share:
        chances = np.where(offered, chances, 0)
        rows = np.flatnonzero(chances.sum(1) > 0)[:most]
        if len(set(replies[rows])) < LEAST_REPLIES:
            return UNKNOWN
        views = [base, *rivals]
        columns = [view.here[rows] for view in views] + [view.anywhere[rows] for view in views]
        chosen = (chances[rows] / chances[rows].sum(1, keepdims=True)).astype(np.float32)
        weights, covariance = fit(np.nan_to_num(np.stack(columns, -1)), offered[rows], chosen, replies[rows])
        # A ratio, so that the suspect's temperature cancels.
        total = weights[: len(views)].sum()
        if total < LEAST_WEIGHT:
            return UNKNOWN
        estimate = weights[0] / total
        slope = (np.eye(len(views))[0] - estimate) / total
        return Share(
            estimate=estimate, error=math.sqrt(max(0, slope @ covariance[: len(views), : len(views)] @ slope))
        )

    def as_suspect(view: View, run: list[View]) -> float:
        rivals = [other for other in others if not any(other is member for member in run)]
        return share(
            special.softmax(np.nan_to_num(view.here, nan=-np.inf), axis=1), rivals, CONTROL_SLOTS
        ).estimate

    controls = [max(as_suspect(view, run) for view in run) for run in runs]
    return PanelScores(suspect=share(np.array(own), others, len(slots)), runs=controls)
