"""modelprint demo"""

import tempfile
from pathlib import Path

import modelprint
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import Device

BASE = "HuggingFaceTB/SmolLM2-135M"
DECOYS = ["HuggingFaceTB/SmolLM-135M", "openai-community/gpt2"]
CONTROLS = [
    "EleutherAI/pythia-70m",
    "EleutherAI/pythia-160m",
    "EleutherAI/gpt-neo-125m",
    "EleutherAI/pythia-410m",
]
SUSPECTS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "a fine-tune of the base",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "the same maker, data and tokenizer, but another training run",
}
ENCODER, SIZE = "microsoft/resnet-50", 64
CLASSIFIERS = {  # the model, and the bits that its weights are rounded to
    "as it was published": (ENCODER, None),
    "with its weights rounded to 6 bits": (ENCODER, 6),
    "on another encoder": ("microsoft/resnet-18", None),
}


def demo(device: Device = "auto") -> None:
    """Ask all three questions of small public models."""
    reporter, options = ConsoleReporter(), modelprint.LoadOptions(device)
    reporter.note("The first run downloads about 4.7 GB.")
    _lineage(options, reporter)
    _integrity(options, reporter)
    _sameness(options, reporter)


def _lineage(options: "modelprint.LoadOptions", reporter: ConsoleReporter) -> None:
    say(f"Lineage: making a small fingerprint of {BASE}.")
    made = modelprint.fingerprint(
        BASE, controls=CONTROLS, decoys=DECOYS, probes=16, steps=12, options=options, reporter=reporter
    )
    probe = made.probes[0]
    say(
        "",
        f"One of {len(made.probes)} probes: after {probe.prompt!r} the base expects {probe.positive!r}.",
    )
    for suspect, relation in SUSPECTS.items():
        say("", f"Checking {suspect}: {relation}.")
        say(*modelprint.verify(made, suspect, options=options, reporter=reporter).lines())


def _integrity(options: "modelprint.LoadOptions", reporter: ConsoleReporter) -> None:
    from modelprint.media.drawings import draw
    from modelprint.models.classifier import classifier

    say("", f"Integrity: making a few twins for {ENCODER} at {SIZE} pixels.")
    with tempfile.TemporaryDirectory() as folder:
        draw(Path(folder), 48, SIZE)
        small = modelprint.Preprocessing(size=SIZE)
        made = modelprint.twins(
            ENCODER,
            folder,
            preprocessing=small,
            exact_pairs=4,
            pairs=3,
            steps=5,
            options=options,
            reporter=reporter,
        )
    for about, (name, bits) in CLASSIFIERS.items():
        say("", f"Checking a classifier {about}.")
        say(*modelprint.verify(made, classifier(name, SIZE, bits)).lines())


def _sameness(options: "modelprint.LoadOptions", reporter: ConsoleReporter) -> None:
    from modelprint.models.copies import running_as
    from modelprint.models.loading import resolve

    say("", f"Sameness: pinning {BASE}.")
    made = modelprint.pin(BASE, options=options, reporter=reporter)
    with resolve(BASE, options).open(exact=True) as model:
        model.network.config.name_or_path = BASE
        for copy in ("16-bit", "8-bit"):
            say("", f"Checking its {copy} copy.")
            with running_as(copy, model.network):
                say(*modelprint.verify(made, (model.network, model.tokenizer)).lines())
