"""Each command and its Python call, on a small input and on one ten times larger.

The models are small and random, so that our own work shows. A call's time leaves out the imports.
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

import modelprint
from benchmarks.harness import built, measured, table
from benchmarks.servers import answering
from modelprint.media import drawings

OPTIONS = {"only": []}
QUICK = {"only": ["report, record size", "show, probes"]}
CALL = """
import json, sys, time, modelprint
verb, arguments, settings = json.loads(sys.argv[1])
if verb in ("fingerprint", "twins", "verify", "scan", "pin") and "http" not in arguments[1]:
    import modelprint.methods.probes.build, modelprint.methods.twins.build
    import transformers.models.gpt2.modeling_gpt2
shape = {name: settings.pop(name) for name in ("size", "seconds") if name in settings}
settings |= {"preprocessing": modelprint.Preprocessing(**shape)} if shape else {}
call, start = getattr(modelprint, verb), time.perf_counter()
call(*arguments, **settings)
print(time.perf_counter() - start)
"""


class Inputs:
    def __init__(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        self.folder = folder

    def model(self, seed: int, width: int = 32) -> str:
        def write(draft: Path) -> None:
            torch.manual_seed(seed)
            config = transformers.GPT2Config(
                n_embd=width, n_layer=2, n_head=2, n_positions=64, initializer_range=3 / width**0.5
            )
            transformers.GPT2LMHeadModel(config).save_pretrained(draft)
            transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(draft)

        return str(built(self.folder / f"model-{seed}-{width}", write))

    def panel(self, controls: int = 4) -> dict:
        return {
            "decoys": [self.model(1)],
            "controls": [self.model(2 + n) for n in range(controls)],
            "steps": 4,
        }

    def library(self, bases: int) -> str:
        def write(draft: Path) -> None:
            draft.mkdir()
            (draft / "bases.txt").write_text("\n".join(self.model(2 + number) for number in range(bases)))

        return str(built(self.folder / f"library-{bases}", write))

    def lineage(self, probes: int) -> str:
        return str(
            built(
                self.folder / f"{probes}.mpf",
                lambda draft: modelprint.fingerprint(self.model(0), draft, probes=probes, **self.panel()),
            )
        )

    def record(self, probes: int) -> str:
        return str(
            built(
                self.folder / f"{probes}.mpr",
                lambda draft: modelprint.verify(self.lineage(probes), self.model(99), record=draft),
            )
        )

    def encoder(self, speech: bool = False) -> list[str]:
        """With its samples."""

        def write(draft: Path) -> None:
            torch.manual_seed(0)
            (draft / "samples").mkdir(parents=True)
            if speech:
                convolutions = {"conv_dim": [16, 16], "conv_kernel": [40, 16], "conv_stride": [20, 16]}
                sizes = {
                    "hidden_size": 16,
                    "num_hidden_layers": 1,
                    "num_attention_heads": 1,
                    "intermediate_size": 32,
                }
                transformers.Wav2Vec2Model(
                    transformers.Wav2Vec2Config(**convolutions, **sizes)
                ).save_pretrained(draft)
                transformers.Wav2Vec2FeatureExtractor().save_pretrained(draft)
                for number, wave in enumerate(np.random.default_rng(0).normal(0, 0.1, (20, 64000))):
                    soundfile.write(draft / "samples" / f"{number}.wav", wave, 16000)
            else:
                config = transformers.ResNetConfig(
                    embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic"
                )
                transformers.ResNetModel(config).save_pretrained(draft)
                transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-18").save_pretrained(draft)
                drawings.draw(draft / "samples", 24, 128)

        folder = built(self.folder / ("ears" if speech else "eyes"), write)
        return [str(folder), str(folder / "samples")]

    def twins(self, pairs: int) -> str:
        size, quick = (
            modelprint.Preprocessing(32),
            {"exact_pairs": 0, "pairs": pairs, "steps": 40, "epsilon": 0.3, "batch": 50},
        )
        return str(
            built(
                self.folder / f"twins-{pairs}.mpf",
                lambda draft: modelprint.twins(*self.encoder(), draft, preprocessing=size, **quick),
            )
        )


def jobs(inputs: Inputs, url: str) -> dict:
    """Each takes 1 or 10, and gives the verb, its arguments and its settings."""
    out = str(inputs.folder / "out")
    new, twin = (
        {"overwrite": True, "seed": 0},
        {"overwrite": True, "seed": 0, "steps": 40, "epsilon": 0.3, "pairs": 4},
    )

    def fingerprint(probes: int = 16, controls: int = 4, width: int = 32) -> tuple:
        return "fingerprint", [inputs.model(0, width), out], new | inputs.panel(controls) | {"probes": probes}

    return {
        "fingerprint, probes": lambda n: fingerprint(probes=16 * n),
        "fingerprint, controls": lambda n: fingerprint(controls=4 * n),
        "fingerprint, model size": lambda n: fingerprint(width=32 if n == 1 else 288),
        "verify, probes": lambda n: ("verify", [inputs.lineage(16 * n), inputs.model(99)], {}),
        "verify, model size": lambda n: (
            "verify",
            [inputs.lineage(16), inputs.model(99, 32 if n == 1 else 288)],
            {},
        ),
        "verify a URL, pairs": lambda n: ("verify", [inputs.twins(20 * n), url], {"start": 0}),
        "scan, targets": lambda n: (
            "scan",
            [inputs.lineage(16), [inputs.model(2 + m) for m in range(4 * n)]],
            {},
        ),
        "twins, pairs": lambda n: ("twins", [*inputs.encoder(), out], twin | {"size": 32, "pairs": 6 * n}),
        "twins, pixels": lambda n: ("twins", [*inputs.encoder(), out], twin | {"size": round(32 * n**0.5)}),
        "twins, clip length": lambda n: ("twins", [*inputs.encoder(True), out], twin | {"seconds": 0.3 * n}),
        "report, record size": lambda n: ("report", [inputs.record(16 * n), out], {"overwrite": True}),
        "excerpt, probes": lambda n: (
            "excerpt",
            [inputs.lineage(16 * n), out],
            {"overwrite": True, "start": 0},
        ),
        "compare, model size": lambda n: (
            "compare",
            [inputs.model(s, 32 if n == 1 else 288) for s in (0, 99)],
            {},
        ),
        "identify, bases": lambda n: (
            "identify",
            [inputs.model(99)],
            {"library": inputs.library(4 * n), "known": False},
        ),
        "pin, model size": lambda n: ("pin", [inputs.model(0, 32 if n == 1 else 288), out], new),
        "show, probes": lambda n: ("load", [inputs.lineage(16 * n)], {}),
    }


def command(verb: str, arguments: list, settings: dict) -> list[str]:
    flags = {
        "fingerprint": ["-o"],
        "twins": ["--samples", "-o"],
        "report": ["-o"],
        "excerpt": ["-o"],
        "pin": ["-o"],
    }.get(verb)
    words = ["show" if verb == "load" else verb, arguments[0]]
    for number, value in enumerate(arguments[1:]):
        words += [flags[number], value] if flags else value if isinstance(value, list) else [value]
    for name, value in settings.items():
        if isinstance(value, list):
            words += [f"--{name.removesuffix('s')}={one}" for one in value]
        else:
            words.append(
                f"--{name}" if value is True else f"--no-{name}" if value is False else f"--{name}={value}"
            )
    return words


def run(options) -> None:
    def row(name: str, job) -> list:
        commands = [measured(*command(*job(n))) for n in (1, 10)]
        calls = [float(measured(json.dumps(job(n)), program=("-c", CALL)).output) for n in (1, 10)]
        sides = (
            ([c.seconds for c in commands], ".1f"),
            (calls, ".2f"),
            ([1000 * c.gigabytes for c in commands], ".0f"),
        )
        return [
            name,
            *(f"{small:{form}}, {large:{form}} (×{large / small:.1f})" for (small, large), form in sides),
        ]

    # A constant application is the worst case: the check reads every pair.
    with answering(lambda *_: (200, b"cat")) as url:
        chosen = {
            n: job
            for n, job in jobs(Inputs(options.cache / "scaling"), url).items()
            if n in (options.only or [n])
        }
        table(
            ["Job, and what grows", "Command, s", "Call, s", "Peak memory, MB"],
            map(row, chosen, chosen.values()),
        )
