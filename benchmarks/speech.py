"""Verdicts on intact and tampered speech recognisers, from their transcripts alone.

    modelprint twins facebook/wav2vec2-base-960h --samples CLIPS -o speech.mpf
    python -m benchmarks.speech speech.mpf

The twins never see the model's CTC head. Needs optimum-quanto.
"""

import argparse
import copy
import io
from functools import cache
from pathlib import Path

import soundfile
import soxr
import torch
from transformers import AutoModelForCTC, AutoProcessor, WhisperForConditionalGeneration

import modelprint
from benchmarks import encoder_tamperings as tamper
from benchmarks.integrity import reordered, summary
from examples.classifier_app import Features
from modelprint.integrity.comparison import Comparer
from modelprint.store.observations import Answer

SWAP = "openai/whisper-tiny"
RATE = 16000


class Recogniser:
    def __init__(self, name: str) -> None:
        self.model, self.processor = (
            AutoModelForCTC.from_pretrained(name),
            AutoProcessor.from_pretrained(name),
        )
        self.encoder = self.model.base_model

    @torch.no_grad()
    def __call__(self, wave) -> str:
        values = self.processor(wave, sampling_rate=RATE, return_tensors="pt").input_values
        return self.processor.batch_decode(self.model(values.to(self.model.dtype)).logits.argmax(-1))[0]


def whisper():
    model, processor = (
        WhisperForConditionalGeneration.from_pretrained(SWAP),
        AutoProcessor.from_pretrained(SWAP),
    )

    def transcribe(wave) -> str:
        features = processor(wave, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(features, language="en", max_new_tokens=24)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return transcribe


@torch.no_grad()
def prune(recogniser: Recogniser) -> None:
    """Linear layers alone: the positional convolution's weight is computed, and cannot be set."""
    holder = copy.copy(recogniser)
    holder.encoder = torch.nn.ModuleList(
        m for m in recogniser.encoder.modules() if isinstance(m, torch.nn.Linear)
    )
    Features.prune(holder, 0.2)


def scenarios(intact: Recogniser):
    def changed(change) -> Recogniser:
        recogniser = copy.deepcopy(intact)
        change(recogniser)
        return recogniser

    def behind(rate: int):
        return lambda wave: intact(soxr.resample(soxr.resample(wave, RATE, rate), rate, RATE))

    yield "intact", intact
    yield "intact, bf16", changed(lambda recogniser: recogniser.model.bfloat16())
    yield "intact, 44.1 kHz", behind(44100)
    yield "intact, 8 kHz", behind(8000)
    yield "INT8, groups of 64", changed(tamper.grouped_int8)
    yield "20% pruned", changed(prune)
    yield "swapped for Whisper", whisper()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fingerprint", type=Path)
    parser.add_argument("--orders", type=int, default=20)
    arguments = parser.parse_args()
    made, comparer = modelprint.load(arguments.fingerprint), Comparer([], [], speech=True)
    print("| Application | Agreement | 5%/5% | 1%/1% |\n|---|---|---|---|")
    for name, transcribe in scenarios(Recogniser(made.encoder.name)):
        ask = cache(
            lambda file, transcribe=transcribe: transcribe(
                soundfile.read(io.BytesIO(file), dtype="float32")[0]
            )
        )
        answers = [
            [Answer(text=ask(file).strip() or "-") for file in p.files]
            for p in made.pairs
            if p.kind == "sensitive"
        ]
        agreed = sum(comparer.agree(*pair, 0) for pair in answers)
        cells = [
            summary(
                [
                    modelprint.verify(reordered(made, n), ask, alpha=rate, beta=rate)
                    for n in range(arguments.orders)
                ]
            )
            for rate in (0.05, 0.01)
        ]
        print(f"| {name} | {agreed}/{len(answers)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
