"""Measure an exact pair from its files: its gap, those of its controls, and what half precision adds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from modelprint.media import paths
from modelprint.media.normalisations import Name
from modelprint.methods.twins.exact import painting
from modelprint.methods.twins.exact.lens import Lens
from modelprint.methods.twins.exact.schema import FLOAT16_NOISE, REFERENCE_CHANGE, Exactness
from modelprint.methods.twins.tamperings import Noise
from modelprint.models.encoder import Weights, cast_weights, storing_in_fp16

# A near twin changes about this many values, to set off half precision's noise; fewer if its gap would be
# more than a small share of the pair's opening.
CHANGES, LEAST_CHANGES, NEAR_SHARE = 64, 6, 1 / 16
MOST_STRENGTH = 64
DRAWS = 4  # near twins of each twin, that half precision is measured on
LEAST_DRIFT = 0.3  # of its noise
LEAST_GAP = 1e-7
_OF_HALF_PRECISION = {"noise_in_bf16", "drift_in_fp16", "drift_in_bf16"}

Embed = Callable[[Sequence[np.ndarray], Weights | None], Tensor]


@dataclass(frozen=True)
class Meter:
    lens: Lens
    path: paths.Path
    seed: int

    @torch.no_grad()
    def measure(
        self, site: int, name: Name | None, files: tuple[bytes, bytes], like: Exactness | None
    ) -> Exactness:
        """`like` is the site's pair for another normalisation, which half precision treats alike."""
        spec = self.lens.encoder.spec

        def embed(pictures: Sequence[np.ndarray], weights: Weights | None = None) -> Tensor:
            received = self.lens.received(torch.tensor(np.stack(pictures)).float(), name, self.path)
            return self.lens.embed(received, weights)

        def nears(strength: float, draw: int = 0) -> list[np.ndarray]:
            return [painting.stored_noise(file, spec, "near", strength, draw) for file in files]

        pictures = [painting.levels_of(file, spec) for file in files]
        twins, changed = embed(pictures), embed(pictures, self._changed)
        far, opening = _gap(*twins), _gap(changed[0] - changed[1], twins[0] - twins[1])
        strength, near = self._matched(lambda strength: _gap(embed(nears(strength)), twins), far, opening)
        ahead, behind, decoy = embed(
            [
                painting.stored_noise(files[0], spec, noise, strength)
                for noise in ("near", "mirrored", "decoy")
            ]
        )
        halved = (
            like.model_dump(include=_OF_HALF_PRECISION)
            if like
            else self._in_half_precision(embed, [nears(strength, draw) for draw in range(DRAWS)])
        )
        return Exactness(
            site=site, normalisation=name, strength=strength, far=far, near=near, opening=opening,
            bend=_gap(ahead + behind, 2 * twins[0]), decoy=_gap(decoy, twins[0]), **halved,
        )  # fmt: skip

    def _matched(self, gap_at: Callable[[float], float], far: float, opening: float) -> tuple[float, float]:
        """The strength at which near twins are as far apart as the twins, and their gap."""
        values = 3 * self.lens.encoder.spec.crop**2
        least, strength = math.sqrt(LEAST_CHANGES / values), math.sqrt(CHANGES / values)
        near = gap_at(strength)
        wanted, power = (
            max(far, min(near, NEAR_SHARE * opening)),
            0.5 if self.path else 1,
        )  # JPEG has a threshold
        for _ in range(8):
            if 0.85 * wanted <= near <= 1.3 * wanted or (near > wanted and strength == least):
                break
            strength = min(max(least, strength * min(4, (wanted / near) ** power)), MOST_STRENGTH)
            near = gap_at(strength)
        return strength, near

    def _in_half_precision(self, embed: Embed, draws: list[list[np.ndarray]]) -> dict[str, float]:
        def embedded(weights: Weights | None) -> Tensor:
            return torch.stack([embed(pair, weights) for pair in draws])  # [draws, 2, features]

        def split(errors: Tensor) -> tuple[float, float]:
            """Into the noise between two near twins of one twin, and the drift between the twins."""
            noise = 2 * errors.var(0).sum(1).mean().item()
            drift = max(_gap(*errors.mean(0)) ** 2 - noise / DRAWS, LEAST_DRIFT**2 * noise)
            return max(LEAST_GAP, math.sqrt(noise)), max(LEAST_GAP, math.sqrt(drift))

        encoder, exact = self.lens.encoder, embedded(None)
        noise, drift = split(embedded(cast_weights(encoder.weights, torch.bfloat16)) - exact)
        with storing_in_fp16(encoder.module):
            rounded = embedded(cast_weights(cast_weights(encoder.weights, torch.float16), torch.float32))
        in_fp16 = max(split(rounded - exact)[1], FLOAT16_NOISE * drift)
        return {"noise_in_bf16": noise, "drift_in_fp16": in_fp16, "drift_in_bf16": drift}

    @cached_property
    def _changed(self) -> Weights:
        encoder, rng = self.lens.encoder, np.random.default_rng([self.seed, 2])
        return Noise(encoder, encoder.weights, rng).draw(REFERENCE_CHANGE, rng)


def _gap(first: Tensor, second: Tensor) -> float:
    """The root mean square over any rows."""
    return max(LEAST_GAP, (first - second).square().sum(-1).mean().sqrt().item())
