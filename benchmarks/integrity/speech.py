"""Verdicts on speech recognisers, from their transcripts. The twins never see the CTC head."""

import copy
import io
from functools import cache

import soundfile
import soxr
import torch
from transformers import AutoModelForCTC, AutoProcessor, WhisperForConditionalGeneration, logging

import modelprint
from benchmarks.harness import key, needed, table
from benchmarks.integrity import tamperings as tamper
from benchmarks.integrity.checks import contents, uploads, verdicts
from examples.classifier_app import Features
from modelprint.methods.twins.comparison import Comparer
from modelprint.store.journal import Journal
from modelprint.targets.observations import Answer

OPTIONS = {"encoder": "facebook/wav2vec2-base-960h", "clips": "/usr/share/asterisk/sounds/en_US_f_Allison"}
OPTIONS |= {"seed": 73, "recipe": {"pairs": 20}, "orders": 20, "scenarios": []}
QUICK = {"recipe": {"method": "paper", "pairs": 3, "steps": 2}, "scenarios": ["intact", "20% pruned"]}
PAPER = {"recipe": {"method": "paper", "pairs": 200}}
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


def fine_tune(recogniser: Recogniser, clips: list) -> None:
    """20 Adam steps at 1e-5, towards the model's own transcripts of noisier clips."""
    torch.manual_seed(0)
    optimiser = torch.optim.Adam(recogniser.encoder.encoder.parameters(), 1e-5, fused=True)
    recogniser.model.freeze_feature_encoder()
    for wave in clips[:20]:
        values = recogniser.processor(wave, sampling_rate=RATE, return_tensors="pt").input_values
        labels = recogniser.processor.tokenizer(recogniser(wave), return_tensors="pt").input_ids
        recogniser.model(values + 0.1 * torch.randn_like(values), labels=labels).loss.backward()
        optimiser.step()
        recogniser.model.zero_grad()


def scenarios(name: str, clips) -> dict:
    """Each makes a function from a waveform to its transcript."""
    intact = cache(lambda: Recogniser(name))

    def changed(change):
        def make() -> Recogniser:
            change(recogniser := copy.deepcopy(intact()))
            return recogniser

        return make

    def behind(rate: int):
        return lambda: lambda wave: intact()(soxr.resample(soxr.resample(wave, RATE, rate), rate, RATE))

    def waves() -> list:
        read = (soundfile.read(path, dtype="float32") for path in sorted(clips.glob("vm-*.wav"))[:40])
        return [soxr.resample(wave, rate, RATE)[: 2 * RATE] for wave, rate in read if len(wave) > rate]

    return {
        "intact": intact,
        "intact, bf16": changed(lambda recogniser: recogniser.model.bfloat16()),
        "intact, 44.1 kHz": behind(44100),
        "intact, 8 kHz": behind(8000),
        "INT8, optimum-quanto": changed(tamper.quanto_int8),
        "20% pruned": changed(prune),
        "20 steps at 1e-5": changed(lambda recogniser: fine_tune(recogniser, waves())),
        "swapped for Whisper": whisper,
    }


def run(options) -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    clips = needed(options.clips, "Debian's asterisk-core-sounds-en-wav")
    path = options.cache / f"speech-{key(options.encoder, options.seed, options.recipe)}.mpf"
    if not path.exists():
        modelprint.twins(options.encoder, clips, path, seed=options.seed, **options.recipe)
    made = modelprint.load(path)
    comparers = [Comparer([], [], made.rule, speech=True, forgiving=forgiving) for forgiving in (False, True)]
    files, journal = (
        uploads(made),
        Journal(options.cache / "transcripts.jsonl"),
    )
    makers = scenarios(options.encoder, clips)

    def row(name: str) -> list:
        def transcribe() -> list[str]:
            recognise = makers[name]()
            return [recognise(soundfile.read(io.BytesIO(file), dtype="float32")[0]) for file in files]

        texts = dict(zip(files, journal.once(key(name, made.items(), len(files)), transcribe), strict=True))
        sensitive = [
            [texts[file].strip() for file in pair.files] for pair in made.pairs if pair.kind == "sensitive"
        ]
        answered = [[Answer(text=text) for text in pair] for pair in sensitive if all(pair)]
        agreed = [f"{sum(one.agree(*pair, 0) for pair in answered)}/{len(answered)}" for one in comparers]
        enough = made.recipe.method == "default" or made.size >= 53
        return [
            name,
            *agreed,
            *(verdicts(made, [texts.get], r, options.orders) if enough else "" for r in (0.05, 0.01)),
        ]

    print(contents(made), "Cells: intact / tampered / inconclusive (median pairs, controls included)\n")
    table(
        ["Application", "Agree by WER", "Or within a letter", "5%", "1%"],
        map(row, options.scenarios or makers),
    )
