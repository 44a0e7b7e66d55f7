"""The side of the test that needs the recogniser: its own boundaries, and new twins. Waves are in levels."""

import math
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple, get_args

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import JsonValue
from torch import Tensor

from modelprint.media import files
from modelprint.media.files import WAVE_LEVELS
from modelprint.methods.twins.comparison import words
from modelprint.methods.twins.exact.schema import REFERENCE_CHANGE
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.spoken.blends import in_voice, within
from modelprint.methods.twins.spoken.schema import Boundary, Clip, Edit, Placed, SpokenRule, Topic
from modelprint.methods.twins.tamperings import channel_sizes
from modelprint.models.encoder import Encoder, Weights
from modelprint.models.recognisers import Head
from modelprint.progress import Reporter
from modelprint.search.lattice import Lattice, Problem, descend

SPAN, BISECTIONS = 0.7, 10  # of the blend, in which a boundary is looked for
DISTANCE, PASSES = 80.0, 50  # of a twin's start, and to pull it back
LEAST_START, MOST_STRETCH = 0.05, 20  # a less sensitive encoder needs a start that is further away
OTHER_FRAMES = 0.03  # their weight: they need only keep their letters
RUMBLE, WHISTLE = (10, 60), (0.96, 1.0)  # in hertz, and as shares of the highest frequency
PUSH = 8  # margins, that an edit of a band moves a clip by
GRID = 4  # gradients for each shift along the blend
PADDING = 0.4  # of the clip's length


@dataclass
class Decision:
    """The one choice of the head that turns one transcript into the other."""

    encoder: Encoder
    head: Head
    choices: list[int]
    step: int
    rival: int

    def lead(self, frames: Tensor) -> Tensor:
        """The rival's logit less the chosen one's."""
        logits = self.head.logits(frames, self.choices, self.step)
        return logits[self.rival] - logits[self.choices[self.step]]

    def at(self, wave: Tensor) -> float:
        return float(self.lead(frames_of(self.encoder, wave)))

    @torch.enable_grad()
    def gradient(self, wave: Tensor) -> Tensor:
        wave = wave.clone().requires_grad_()
        return torch.autograd.grad(self.lead(frames_of(self.encoder, wave)), wave)[0]

    @torch.enable_grad()
    def deviation(self, wave: Tensor, less: Tensor | None = None) -> float:
        """Of the lead, or of its difference between two waves, under the reference change of the weights."""
        encoder = self.encoder
        # Tools quantise the linear layers, and leave the convolutions before them alone.
        matrices = {name: encoder.weights[name] for name in encoder.matrices}
        free = {name: one.detach().requires_grad_() for name, one in matrices.items() if one.ndim == 2}
        lead = self.lead(frames_of(encoder, wave, encoder.weights | free))
        if less is not None:
            lead = lead - self.lead(frames_of(encoder, less, encoder.weights | free))
        gradients = torch.autograd.grad(lead, list(free.values()), materialize_grads=True)
        parts = zip(gradients, free.values(), strict=True)
        return REFERENCE_CHANGE * math.hypot(
            *(float((g * channel_sizes(w.detach())).norm()) for g, w in parts)
        )


@dataclass
class Site:
    decision: Decision
    origin: Tensor  # on the boundary
    direction: Tensor  # one shift along the blend
    shift: float  # in logits
    _gradients: dict[int, Tensor] = field(default_factory=dict)

    def at(self, offset: float) -> Tensor:
        return self.origin + offset * self.direction

    def offset_of(self, wave: Tensor, base: Tensor) -> float:
        """As far as the decision goes."""
        return (self.decision.at(wave) - self.decision.at(base)) / self.slope(base)

    def slope(self, wave: Tensor) -> float:
        """Logits for each shift."""
        ahead, behind = (self.decision.at(wave + side * self.direction / 16) for side in (1, -1))
        return 8 * (ahead - behind) or self.shift

    def gradient(self, offset: float) -> Tensor:
        if (cell := round(GRID * offset)) not in self._gradients:
            self._gradients[cell] = self.decision.gradient(self.at(cell / GRID))
        return self._gradients[cell]


class Twin(NamedTuple):
    wave: Tensor
    step: Tensor  # that moves it by one shift
    gradient: Tensor
    gap: float


class Placer:
    def __init__(
        self, fingerprint: IntegrityFingerprint, encoder: Encoder, head: Head, reporter: Reporter
    ) -> None:
        self.encoder, self.head, self.reporter, self.spec = encoder, head, reporter, fingerprint.input
        self.rule: SpokenRule = fingerprint.rule.spoken
        self.pairs = {pair.key: pair for pair in fingerprint.pairs}
        self._site, self._twin = cache(self._find_site), cache(self._make_twin)

    @torch.no_grad()
    def answer(self, topic: Topic, clip: Clip) -> JsonValue:
        if not (site := self._site(clip.pair, clip.seed)):
            return None
        if topic == "edits":
            return {edit: self._is_kept(site, clip.but(edit=edit)) for edit in get_args(Edit)}
        if topic == "twin":
            return self._placed(site, clip).model_dump(mode="json")
        low, high = (self._transcript(self._wave(one)) for one in clip.sides(self.rule.margin))
        if not (words(low) and words(high)) or words(low) == words(high):
            return None
        return Boundary(low=low, high=high).model_dump()

    @torch.no_grad()
    def file(self, clip: Clip) -> bytes:
        return files.encode(self._wave(clip).cpu().numpy() / WAVE_LEVELS, self.spec)

    def _wave(self, clip: Clip) -> Tensor:
        site = self._site(clip.pair, clip.seed)
        assert site
        if clip.is_twin:
            twin = self._twin(clip.but(margin=0))
            return _rounded(twin.wave + clip.margin * twin.step, twin.gradient)
        if clip.edit in ("rumble", "whistle"):
            # Pushed within the band and taken back along the blend. A filter would upset the balance.
            highest = (self.spec.sample_rate or 0) / 2
            band = RUMBLE if clip.edit == "rumble" else (WHISTLE[0] * highest, WHISTLE[1] * highest)
            gradient, wanted = site.gradient(clip.offset), PUSH * abs(clip.margin)
            push = within(band, gradient, self.spec)
            push *= wanted * site.shift / max(float(push @ gradient), 1e-30)
            return _rounded(site.at(clip.offset - wanted + PUSH / 2 * clip.margin) + push, gradient)
        wave = _rounded(site.at(place := clip.offset + clip.margin), site.gradient(place))
        if clip.edit == "padded":
            return F.pad(wave, (0, int(PADDING * len(wave))))
        return 2 * wave if clip.edit == "louder" else wave

    def _is_kept(self, site: Site, clip: Clip) -> bool | None:
        """Whether the edit leaves the two clips on their sides, for our encoder. None if that is close."""
        base = site.at(clip.offset)
        low, high = (site.offset_of(self._wave(one), base) / clip.margin for one in clip.sides(clip.margin))
        if clip.edit in ("rumble", "whistle"):
            return (-PUSH < low < -PUSH / 4 and PUSH / 4 < high < PUSH) or None
        return True if abs(low + high) < 1 else False if abs(low + high) > PUSH else None

    def _find_site(self, key: str, seed: int) -> Site | None:
        with files.stored():
            first, second = (
                WAVE_LEVELS * torch.tensor(files.decode(file, self.spec), device=self.encoder.device)
                for file in self.pairs[key].files
            )

        def heard(position: float) -> list[int]:
            return self.head.choices(frames_of(self.encoder, first.lerp(second, position)))

        def said(choices: list[int]) -> tuple[str, ...]:
            return words(self.head.text(choices))

        low = np.random.default_rng([seed, int(key, 16)]).uniform(0, 1 - SPAN)
        high, below, above = low + SPAN, heard(low), heard(low + SPAN)
        for _ in range(BISECTIONS):
            if said(below) == said(above):
                return None
            if said(there := heard(middle := (low + high) / 2)) == said(below):
                low, below = middle, there
            else:
                high, above = middle, there
        step = next(step for step, (a, b) in enumerate(zip(below, above, strict=False)) if a != b)
        decision = Decision(self.encoder, self.head, below, step, above[step])
        before, after = (decision.at(first.lerp(second, position)) for position in (low, high))
        if not before < 0 < after:
            return None
        slope = (after - before) / (high - low)
        origin = first.lerp(second, low - before / slope)
        shift = decision.deviation(origin)
        return Site(decision, origin, shift / slope * (second - first), shift)

    def _make_twin(self, clip: Clip) -> Twin:
        """A wave that the deciding frames take for the clip."""
        site = self._site(clip.pair, clip.seed)
        assert site
        partner, encoder = site.at(clip.offset), self.encoder
        with torch.enable_grad():
            target = frames_of(encoder, partner).requires_grad_()
            counts = torch.autograd.grad(site.decision.lead(target), target)[0].norm(dim=2, keepdim=True)
        target, counts = target.detach(), counts / counts.max()  # [1, frames, 1]

        def wave(change: Tensor) -> Tensor:
            return partner + in_voice(change, self.spec)

        def gap_of(other: Tensor) -> float:
            return float(((frames_of(encoder, other) - target) * counts).norm() / (target * counts).norm())

        def residual(changes: Tensor) -> Tensor:
            return ((frames_of(encoder, wave(changes[0])) - target) * counts.clamp(min=OTHER_FRAMES)).flatten(
                1
            )

        noise = np.random.default_rng([clip.seed, int(clip.pair, 16), 1]).standard_normal(len(partner))
        start = in_voice(torch.tensor(noise).to(partner), self.spec)
        start *= DISTANCE / start.std()
        start *= min(max(1, LEAST_START / max(gap_of(wave(start)), 1e-9)), MOST_STRETCH)
        reach = torch.full_like(partner, WAVE_LEVELS / 4)
        with self.reporter.stage("Placing a twin", PASSES + 1) as advance:
            unrounded = Lattice(torch.zeros_like(reach), torch.ones_like(reach), -reach, reach)
            problem = Problem(residual, unrounded, partial(advance, 1))
            twin = wave(descend(problem, start, PASSES))
        gap = gap_of(twin)
        gradient, slope = site.decision.gradient(twin), site.slope(partner)
        step = gradient * slope / gradient.square().sum()
        for _ in range(2):
            twin = twin - (site.decision.at(twin) - site.decision.at(partner)) / slope * step
        return Twin(twin, step, gradient, gap)

    def _placed(self, site: Site, clip: Clip) -> Placed:
        twin, partner = self._twin(clip.but(is_twin=True, margin=0)), site.at(clip.offset)
        # Our own recogniser's boundary tells which transcripts go with the two sides.
        own = twin.wave - site.decision.at(twin.wave) / (slope := site.slope(partner)) * twin.step
        low, high = (self._transcript(own + side * twin.step / 2) for side in (-1, 1))
        opening = site.decision.deviation(twin.wave, partner) / abs(slope)
        return Placed(gap=twin.gap, opening=max(opening, 1e-9), transcripts=(low, high))

    def _transcript(self, wave: Tensor) -> str:
        return self.head.text(self.head.choices(frames_of(self.encoder, wave)))


def frames_of(encoder: Encoder, wave: Tensor, weights: Weights | None = None) -> Tensor:
    """[1, frames, features]"""
    frames: Tensor = encoder.run(wave[None] / WAVE_LEVELS, weights or encoder.weights).last_hidden_state
    return frames


def _rounded(wave: Tensor, gradient: Tensor) -> Tensor:
    """To whole levels. Some close calls go the other way, so that the errors cancel in the decision."""
    rounded = wave.round()
    harm = (rounded - wave) * gradient
    total = harm.sum()
    order = torch.where(harm * total > 0, (rounded - wave).abs(), -1).argsort(descending=True)
    sizes = gradient[order].abs()
    turned = order[: int(torch.searchsorted(sizes.cumsum(0) - sizes / 2, total.abs()))]
    rounded[turned] -= (rounded - wave)[turned].sign()
    return rounded
