"""Verdicts on speech recognisers, from their transcripts."""

import copy
import io
import sys
import time
from collections import Counter
from contextlib import nullcontext
from functools import cache
from statistics import median

import soundfile
import soxr
import torch
from transformers import AutoModelForCTC, AutoModelForSpeechSeq2Seq, AutoProcessor, logging

import modelprint
from benchmarks.harness import key, needed, table
from benchmarks.integrity import tamperings as tamper
from examples.classifier_app import Features
from modelprint.models.encoder import storing_in_fp16

OPTIONS = {"encoder": "facebook/wav2vec2-base-960h", "clips": "/usr/share/asterisk/sounds/en_US_f_Allison"}
# Loose pairs take most of the time to make, and have no say where the head is like the published one.
OPTIONS |= {"seed": 73, "recipe": {"pairs": 3, "steps": 1}, "checks": 10, "scenarios": []}
QUICK = {"checks": 1, "scenarios": ["intact"]}
PAPER = {"recipe": {"method": "paper", "pairs": 200}}
RATE = 16000


class Recogniser:
    def __init__(self, name: str) -> None:
        self.is_whisper = "whisper" in name
        self.model = (AutoModelForSpeechSeq2Seq if self.is_whisper else AutoModelForCTC).from_pretrained(name)
        self.processor, self.in_fp16, self.path = AutoProcessor.from_pretrained(name), False, None
        self.encoder = self.model.get_encoder() if self.is_whisper else self.model.base_model

    @torch.no_grad()
    def __call__(self, content: bytes) -> str:
        wave = soundfile.read(io.BytesIO(content), dtype="float32")[0]
        inputs = self.processor(
            self.path(wave) if self.path else wave, sampling_rate=RATE, return_tensors="pt"
        )
        values = inputs[self.model.main_input_name].to(self.model.dtype)
        with storing_in_fp16(self.encoder) if self.in_fp16 else nullcontext():
            if self.is_whisper:
                return self.processor.batch_decode(self.model.generate(values, max_new_tokens=24), True)[0]
            return self.processor.batch_decode(self.model(values).logits.argmax(-1))[0]


def prune(recogniser: Recogniser, share: float) -> None:
    """Linear layers alone: the positional convolution's weight is computed, and cannot be set."""
    holder = copy.copy(recogniser)
    holder.encoder = torch.nn.ModuleList(
        m for m in recogniser.encoder.modules() if isinstance(m, torch.nn.Linear)
    )
    Features.prune(holder, share)


@torch.no_grad()
def change_head(recogniser: Recogniser, share: float) -> None:
    head = recogniser.model.get_decoder() if recogniser.is_whisper else recogniser.model.lm_head
    torch.manual_seed(0)
    for layer in head.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight += share * layer.weight.std() * torch.randn_like(layer.weight)


def in_fp16(recogniser: Recogniser) -> None:
    recogniser.model.half().float()
    recogniser.in_fp16 = True


def behind(rate: int):
    def there_and_back(wave):
        return soxr.resample(soxr.resample(wave, RATE, rate), rate, RATE)

    return lambda recogniser: setattr(recogniser, "path", there_and_back)


def pre_emphasised(wave):
    return wave - 0.3 * (wave[[0, *range(len(wave) - 1)]])


SCENARIOS = {
    "intact": lambda _: None,
    "intact, fp16": in_fp16,
    "intact, bf16": lambda recogniser: recogniser.model.bfloat16(),
    "intact, 44.1 kHz": behind(44100),
    "intact, 8 kHz": behind(8000),
    "intact, pre-emphasis": lambda recogniser: setattr(recogniser, "path", pre_emphasised),
    "intact, head changed by 20%": lambda recogniser: change_head(recogniser, 0.2),
    "INT8, optimum-quanto": tamper.quanto_int8,
    "10% pruned": lambda recogniser: prune(recogniser, 0.1),
}


def run(options) -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    clips = needed(options.clips, "Debian's asterisk-core-sounds-en-wav")
    path = options.cache / f"speech-{key(options.encoder, options.seed, options.recipe)}.mpf"
    if not path.exists():
        modelprint.twins(options.encoder, clips, path, seed=options.seed, **options.recipe)
    made, intact = modelprint.load(path), cache(lambda: Recogniser(options.encoder))

    def row(name: str) -> list:
        SCENARIOS[name](recogniser := copy.deepcopy(intact()))
        results, start = [], time.perf_counter()
        for number in range(options.checks):
            turned = made.take([(at + 4 * number) % made.size for at in range(made.size)])
            results.append(one := modelprint.verify(turned, recogniser, seed=options.seed + number))
            twins = [comparison.agrees for comparison in one.comparisons]
            print(name, number, one.verdict, one.boundaries, twins, one.reason, file=sys.stderr, flush=True)
        counts = Counter(one.verdict for one in results)
        return [
            name,
            f"{counts['intact']} / {counts['tampered']} / {counts['inconclusive']}",
            f"{median(one.queries for one in results):g}",
            f"{(time.perf_counter() - start) / options.checks:.0f} s",
        ]

    table(
        ["Application", "Intact / tampered / inconclusive", "Median queries", "Mean time"],
        map(row, options.scenarios or SCENARIOS),
    )
