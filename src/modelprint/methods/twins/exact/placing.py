"""The pictures of a boundary test that need the encoder: those along the dial, and new twins."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from modelprint.media.files import PIXEL_LEVELS
from modelprint.methods.twins.exact import painting
from modelprint.methods.twins.exact.lens import Lens
from modelprint.methods.twins.exact.meeting import Twin, pixel_lattice
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import BLEND_STEPS, DIAL_STEPS, Rendition

DISTANCE, LEAN = 8.0, 2.0  # of a twin's start, in levels
ROUGH_PASSES, LATER_ROUGH_PASSES = 36, 14
REACH = BLEND_STEPS // 8  # to either side along the blend, for its direction in the embedding


class Placer:
    """Pictures are crops [3, side, side] in levels. `blend` paints a rendition's blend."""

    def __init__(self, lens: Lens, blend: Callable[[Rendition], np.ndarray], strength: float) -> None:
        self.lens, self.blend, self.strength = lens, blend, strength
        self._gradient = lru_cache(maxsize=4)(self._work_out_gradient)
        self._site: tuple[tuple[Pipeline, int], Twin] | None = None

    def dialled(self, rendition: Rendition) -> np.ndarray:
        picture = self.blend(rendition)
        if rendition.dial:
            gradient = self._gradient(_point(rendition))
            sizes, order = gradient.abs().sort(descending=True)
            wanted = abs(rendition.dial) / DIAL_STEPS * self.strength * gradient.norm()
            chosen = order[: int(torch.searchsorted(sizes.cumsum(0) - sizes / 2, wanted))]
            picture.reshape(-1)[chosen.numpy()] += np.sign(rendition.dial) * gradient[chosen].sign().numpy()
        return picture

    def twin(self, rendition: Rendition) -> tuple[np.ndarray, dict[str, float]]:
        """With its gap, and that of the near twins that it is compared with."""
        pipeline, device = rendition.pipeline, self.lens.encoder.device
        partner = self.dialled(rendition)
        values, shape = torch.tensor(partner, device=device).flatten(), partner.shape
        rng, key = painting.generator(rendition.blend, rendition.draw), (pipeline, rendition.draw)
        if is_new := not self._site or self._site[0] != key:
            start = values + DISTANCE * torch.tensor(rng.choice([-1.0, 1.0], len(values))).to(values)
            if rendition.push:
                stated = _point(rendition).but(pipeline=pipeline.framing)
                start += rendition.push * LEAN * self._gradient(stated).sign().to(device)
            self._site = None  # its Jacobian is large
            self._site = (
                key,
                Twin(self.lens, lambda v: self._received(v.unflatten(1, shape), pipeline), start),
            )
        assert self._site
        twin, (gain, offset) = self._site[1], self.lens.line(None)
        lattice = pixel_lattice(gain, offset, offset, offset + PIXEL_LEVELS, shape[-1])
        if rendition.twin == "exact":
            found = twin.exactly(values, lattice)
            nears = [painting.with_noise(partner, self.strength, rng) for _ in range(2)]
        else:
            found = twin.roughly(values, lattice, ROUGH_PASSES if is_new else LATER_ROUGH_PASSES)
            nears = [self.blend(rendition.but(noise="dither", draw=draw)) for draw in range(2)]
        picture = found.view(shape).cpu().numpy()
        with torch.no_grad():
            embedded = self._embed(torch.tensor(np.stack([partner, picture, *nears])), pipeline)
        gaps = (embedded[1:] - embedded[0]).norm(dim=1).clamp(min=1e-9)
        return picture, {"far": gaps[0].item(), "near": gaps[1:].mean().item()}

    def _work_out_gradient(self, point: Rendition) -> Tensor:
        """[values]: of the embedding's place along the blend."""
        assert point.blend
        places = [
            point.blend.model_copy(update={"position": point.blend.position + step})
            for step in (0, -REACH, REACH)
        ]
        here, *ends = (torch.tensor(self.blend(point.but(blend=place)))[None] for place in places)
        with torch.no_grad():
            before, after = self._embed(torch.cat(ends), point.pipeline)
        with torch.enable_grad():
            place = self._embed(here.requires_grad_(), point.pipeline)[0] @ (after - before)
            return torch.autograd.grad(place, here)[0].flatten()

    def _embed(self, pictures: Tensor, pipeline: Pipeline) -> Tensor:
        return self.lens.embed(self._received(pictures.float(), pipeline))

    def _received(self, pictures: Tensor, pipeline: Pipeline) -> Tensor:
        return self.lens.received(pictures.flip(1) if pipeline.is_bgr else pictures, pipeline.normalisation)


def _point(rendition: Rendition) -> Rendition:
    return Rendition(pair=rendition.pair, pipeline=rendition.pipeline, blend=rendition.blend)
