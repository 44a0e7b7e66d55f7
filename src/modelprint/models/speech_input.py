"""Differentiable forms of the speech feature extractors. Each takes waveforms [n, length]."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

from modelprint.errors import ModelprintError

Preprocess = Callable[[Tensor], Tensor]

TOLERANCE = 1e-3
KALDI_WINDOW, KALDI_HOP, KALDI_FFT, KALDI_EMPHASIS, KALDI_LOWEST = 400, 160, 512, 0.97, 20


def front_end(extractor: Any, length: int, name: str) -> Preprocess:
    """The one that gives the extractor's own features for a clip of this length."""
    clip = np.random.default_rng(0).uniform(-0.4, 0.5, length).astype(np.float32)
    features = extractor(clip, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    theirs = features[extractor.model_input_names[0]]
    for make in (_waveform, _log_mel, _filter_bank):
        with suppress(AttributeError, RuntimeError):  # it lacks this one's settings, or they do not fit
            candidate = make(extractor)
            ours = candidate(torch.tensor(clip)[None])
            if ours.shape == theirs.shape and torch.allclose(ours, theirs.float(), atol=TOLERANCE):
                return candidate
    raise ModelprintError(
        f"the features of {name} are not a waveform, Whisper's log-mel or AST's filter bank; "
        "pass a CustomEncoder with their differentiable form to the Python API"
    )


def _waveform(extractor: Any) -> Preprocess:
    def standardise(waves: Tensor) -> Tensor:
        variance, mean = torch.var_mean(waves, dim=-1, keepdim=True, correction=0)
        return (waves - mean) / (variance + 1e-7).sqrt() if extractor.do_normalize else waves

    return standardise


def _log_mel(extractor: Any) -> Preprocess:
    """Whisper's: the clip is padded to a fixed length, and kept within 80 dB of its peak."""
    filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32)  # [mels, frequencies]

    def log_mel(waves: Tensor) -> Tensor:
        if waves.shape[-1] > extractor.n_samples:  # applications differ in what they do with the rest
            most = extractor.n_samples / extractor.sampling_rate
            raise ModelprintError(f"this encoder hears {most:g} s at a time; lower --seconds")
        padded = F.pad(waves, (0, extractor.n_samples - waves.shape[-1]))
        window = torch.hann_window(extractor.n_fft).to(waves)
        spectrum = torch.stft(padded, len(window), extractor.hop_length, window=window, return_complex=True)
        levels = (filters.to(waves) @ _power(spectrum[..., :-1])).clamp(min=1e-10).log10()
        return (levels.maximum(levels.amax((1, 2), keepdim=True) - 8) + 4) / 4  # [n, mels, frames]

    return log_mel


def _filter_bank(extractor: Any) -> Preprocess:
    """Kaldi's, padded to a fixed number of frames, as AST takes it."""
    rate = extractor.sampling_rate
    with warnings.catch_warnings(action="ignore"):  # with 128 filters some are empty, in the model's own too
        bank = mel_filter_bank(
            KALDI_FFT // 2 + 1, extractor.num_mel_bins, KALDI_LOWEST, rate // 2, rate,
            mel_scale="kaldi", triangularize_in_mel_space=True,
        )  # fmt: skip
    filters = torch.tensor(bank, dtype=torch.float32)  # [frequencies, mels]

    def filter_bank(waves: Tensor) -> Tensor:
        frames = waves.unfold(-1, KALDI_WINDOW, KALDI_HOP)  # [n, frames, window]
        frames = frames - frames.mean(-1, keepdim=True)
        frames = frames - KALDI_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        window = torch.hann_window(KALDI_WINDOW, periodic=False).to(waves)
        energies = _power(torch.fft.rfft(frames * window, KALDI_FFT)) @ filters.to(waves)
        levels = energies.clamp(min=torch.finfo(torch.float32).eps).log()
        levels = F.pad(levels, (0, 0, 0, extractor.max_length - levels.shape[1]))  # [n, frames, mels]
        return (levels - extractor.mean) / (2 * extractor.std) if extractor.do_normalize else levels

    return filter_bank


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()
