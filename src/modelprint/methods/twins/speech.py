"""Pairs of clips. Both open with the same words; the second goes on with more, which the search hides.

Two different clips would meet only in silence, where an application has nothing to say.
"""

from collections.abc import Iterator
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from modelprint.media import paths
from modelprint.methods.twins.design import Design, Effort
from modelprint.methods.twins.schema import Kind

CUT_BETWEEN = (0.4, 0.6)  # as shares of a clip, like the next two
LULL, PAUSE = 0.03, 0.04
ASIDE = 0.35  # the loudness of the hidden words
HISS = 0.004  # in digital silence, rounding alone changes the frames
FIRST_WEIGHT, LAST_WEIGHT = 0.5, 15.0
AIM_FROM = 0.25
KEPT_FRAMES, SLACK, KEEP_WEIGHT = (
    8,
    0.5,
    2.0,
)  # the opening's boldest frames stay this near to where they were


class Speech(Design):
    EFFORT: ClassVar[dict[Kind, Effort]] = {
        "sensitive": Effort(1, 0.6, 1.4, 0.03),
        "preprocessing-robust": Effort(3 / 7, 0.8, 1, 0.05),
    }
    EPSILON, PAIRS, STEPS = 0.02, 28, 150

    def start(self, first: int) -> Tensor:
        clip = self.space.inputs[first]
        cut, time = _quietest(clip), torch.arange(len(clip))
        opening = clip * (time < cut) + HISS * torch.tensor(self.rng.standard_normal(len(clip))).to(clip)
        resumes = cut + int(PAUSE * len(clip))
        return torch.stack([opening, opening + ASIDE * self.unlike(first).roll(resumes) * (time >= resumes)])

    def __call__(self, pairs: Tensor, step: int) -> Iterator[Tensor]:
        perturbations, space, progress = self.perturbations, self.space, step / self.steps
        if self.kind == "sensitive":
            heard = space.by_frame(perturbations.embed(pairs, perturbations.intact_at(step, self.steps)))
        else:
            change = paths.random_change(space.encoder.spec, self.rng)
            heard = space.by_frame(perturbations.embed(pairs, perturbations.intact, change))
        if step == 0:
            self._keep_words(heard[:, 0].detach())
        weight = FIRST_WEIGHT * (LAST_WEIGHT / FIRST_WEIGHT) ** progress
        loss = weight * (_size(heard[:, 0] - heard[:, 1]) + KEEP_WEIGHT * self._drift(heard.mean(1)))
        if self.kind == "sensitive" and progress > AIM_FROM:
            tampered = space.by_frame(
                perturbations.embed(pairs[:, 1:], perturbations.in_turn(step, self.rng))
            )
            loss = loss - _size(tampered[:, 0] - heard[:, 1]).log()
        yield loss

    def _keep_words(self, opening: Tensor) -> None:
        """`opening` is [n, frames, features]. Most frames hold no letter, so the median is silence."""
        silence = self.space.by_frame(self.space.samples).flatten(0, 1).median(0).values
        self._opening = opening
        self._boldest = (opening - silence).norm(dim=2).topk(min(KEPT_FRAMES, opening.shape[1])).indices

    def _drift(self, frames: Tensor) -> Tensor:
        """[n]: how far the opening's words have faded."""
        return ((frames - self._opening).norm(dim=2).gather(1, self._boldest) - SLACK).relu().mean(1)


def _size(difference: Tensor) -> Tensor:
    """[n, frames, features] to [n]. A transcript changes with any one frame, so the worst count most."""
    return (difference.square().sum(2) + 1e-8).sqrt().norm(3, dim=1)


def _quietest(wave: Tensor) -> int:
    low, high = (int(share * len(wave)) for share in CUT_BETWEEN)
    width = max(1, int(LULL * len(wave)))
    return low + width // 2 + int(F.avg_pool1d(wave[None, low:high].abs(), width, 1).argmin())
