"""The stored clips whose blends cross boundaries between transcripts."""

import numpy as np
import torch
from torch import Tensor

from modelprint.media import files
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.schema import Pair

VOICE = (100, 0.9)  # in hertz, and as a share of the highest frequency: what resampling leaves alone
LEVELS = (0.55, 0.3)  # of the main sample and of the one that is mixed in, so that a clip can be doubled
HISS = 0.008  # in a band that is silent, rounding alone changes the frames
FADE = 0.01  # seconds; resamplers differ most at a clip's ends


def blends(samples: Tensor, count: int, spec: InputSpec, rng: np.random.Generator) -> list[Pair]:
    made = []
    for _ in range(count):
        hiss = in_voice(torch.tensor(rng.standard_normal(spec.size)).float(), spec)
        chosen = samples[rng.choice(len(samples), 2, replace=False)].cpu()
        main, other = torch.tensor(LEVELS)[:, None] * in_voice(chosen, spec)
        start = main + HISS * hiss / hiss.std()
        first, second = (files.encode(end.numpy(), spec) for end in (start, start + other))
        made.append(Pair(kind="blend", files=(first, second)))
    return made


def in_voice(waves: Tensor, spec: InputSpec) -> Tensor:
    return within((VOICE[0], VOICE[1] * (spec.sample_rate or 0) / 2), waves, spec)


def within(band: tuple[float, float], waves: Tensor, spec: InputSpec) -> Tensor:
    """[..., length] with these frequencies alone, faded in and out."""
    assert spec.sample_rate
    length = waves.shape[-1]
    hertz = torch.fft.rfftfreq(length, 1 / spec.sample_rate, device=waves.device)
    passed: Tensor = torch.fft.irfft(
        torch.fft.rfft(waves) * ((band[0] <= hertz) & (hertz <= band[1])), length
    )
    rise = (torch.arange(length, device=waves.device) / (FADE * spec.sample_rate)).clamp(max=1)
    return passed * (rise * rise.flip(0) * torch.pi / 2).sin().square()
