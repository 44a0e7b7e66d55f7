"""Make the exact pairs of one site."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from modelprint.media import paths
from modelprint.media.files import PIXEL_LEVELS
from modelprint.media.jpeg import Coefficients
from modelprint.media.normalisations import USUAL, Name
from modelprint.methods.twins.exact import painting
from modelprint.methods.twins.exact.lens import Lens
from modelprint.methods.twins.exact.measuring import Meter
from modelprint.methods.twins.exact.meeting import Twin, pixel_lattice
from modelprint.methods.twins.schema import Pair
from modelprint.search.lattice import Lattice

LEAST_SPAN = 40  # levels that a picture may use, and still be shown under every normalisation
# As shares of those: a sample's contrast, and the room that a twin has to move in.
CONTRAST, ROOM = 0.45, 0.08
TEXTURE, MOST_TEXTURE = 0.115, 14.0  # a share, and levels
LEAST_OPENING = 0.05  # times the gap: a pair that opens less would show little but a swap


@dataclass(frozen=True)
class Maker:
    lens: Lens
    path: paths.Path
    seed: int

    @cached_property
    def others(self) -> list[Name]:
        """The usual normalisations that leave a picture enough of a range. A declared path has none."""
        stated, names = self.lens.normalisation, list[Name]()
        for name, usual in USUAL.items():
            if stated and not self.path and not usual.is_like(stated):
                low, high = self._range([*names, name])
                names += [name] * bool((high - low).min() >= LEAST_SPAN)
        return names

    def site(self, number: int, sample: Tensor, advance: Callable[[], None]) -> Iterator[Pair]:
        """A pair for each normalisation, or none if the encoder has no exact twins here."""
        rng, spec = np.random.default_rng([self.seed, number, 1]), self.lens.encoder.spec
        low, high = self._range(self.others)
        span, middle = high - low, (high + low) / 2
        if not self.path:
            sample = sample[:, spec.start : spec.start + spec.crop, spec.start : spec.start + spec.crop]
        textures = torch.tensor(rng.standard_normal((2, *sample.shape))).to(span)
        plain = middle + CONTRAST * span * (sample.to(span) - 0.5)
        textured = plain + (TEXTURE * span).clamp(max=MOST_TEXTURE) * textures
        anchor, start = textured.clamp(low + ROOM * span, high - ROOM * span)
        exact = None
        is_jpeg = bool(self.path) and self.path[0].startswith("jpeg")
        for name, pictures in (
            self._in_jpeg(anchor, start, advance) if is_jpeg else self._in_pixels(anchor, start, advance)
        ):
            first, second = (
                painting.file_of(one if self.path else painting.framed(one, spec), spec)
                for one in pictures.cpu().numpy()
            )
            exact = self._meter.measure(number, name, (first, second), exact)
            if exact.opening >= LEAST_OPENING * exact.far:
                yield Pair(kind="exact", files=(first, second), exact=exact)
            elif name is None:
                return

    def _in_pixels(
        self, anchor: Tensor, start: Tensor, advance: Callable[[], None]
    ) -> Iterator[tuple[Name | None, Tensor]]:
        def render(values: Tensor) -> Tensor:
            return paths.smoothly(values.unflatten(1, anchor.shape), self.path, self.lens.encoder.spec)

        twin, partner = (
            Twin(self.lens, render, start.flatten(), not self.path, advance),
            anchor.round().flatten(),
        )
        for name in (None, *self.others):
            gain, offset = self.lens.line(name)
            lattice = pixel_lattice(gain, offset, *self._range(self.others), anchor.shape[-1])
            first = lattice.nearest(partner)
            yield (
                name,
                (torch.stack([first, twin.exactly(first, lattice)]).unflatten(1, anchor.shape) - offset)
                / gain,
            )

    def _in_jpeg(
        self, anchor: Tensor, start: Tensor, advance: Callable[[], None]
    ) -> Iterator[tuple[Name | None, Tensor]]:
        """The application rounds coefficients, so those are the lattice."""
        spec = self.lens.encoder.spec
        jpeg = Coefficients(spec.size, int(self.path[0].partition(":")[2]), anchor.device)
        first, second = jpeg.of(torch.stack([anchor, start]))
        first = (first / jpeg.steps).round() * jpeg.steps
        reach = torch.where(jpeg.is_whole, math.inf, 0.0)
        lattice = Lattice(torch.zeros_like(first), jpeg.steps, first - reach, first + reach)

        def render(values: Tensor) -> Tensor:
            return paths.smoothly(jpeg.decoded(values).clamp(0, PIXEL_LEVELS), self.path[1:], spec)

        second = Twin(self.lens, render, second, False, advance).exactly(first, lattice)
        yield None, jpeg.source(torch.stack([first, second]))

    def _range(self, names: list[Name]) -> tuple[Tensor, Tensor]:
        """[3, 1, 1]: the stated levels that all these normalisations can stand for."""
        lines = [self.lens.line(name) for name in (None, *names)]
        lows, highs = zip(*((offset, offset + PIXEL_LEVELS * gain) for gain, offset in lines), strict=True)
        return torch.stack(lows).amax(0), torch.stack(highs).amin(0)

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self.lens, self.path, self.seed)
