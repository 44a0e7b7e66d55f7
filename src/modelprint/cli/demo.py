"""modelprint demo"""

import modelprint
from modelprint.cli.console import ConsoleReporter, say
from modelprint.cli.options import Device
from modelprint.cli.verify import describe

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


def demo(device: Device = "auto") -> None:
    """Fingerprint a small public model, then check a descendant and a stranger."""
    reporter, options = ConsoleReporter(), modelprint.LoadOptions(device)
    reporter.note(f"Making a small fingerprint of {BASE}. The first run downloads about 4.3 GB.")
    made = modelprint.fingerprint(
        BASE, controls=CONTROLS, decoys=DECOYS, probes=16, steps=14, options=options, reporter=reporter
    )
    probe = made.probes[0]
    say(
        "",
        f"One of {len(made.probes)} probes: after {probe.prompt!r} the base expects {probe.positive!r}.",
    )
    for suspect, relation in SUSPECTS.items():
        say("", f"Checking {suspect}: {relation}.")
        say(*describe(modelprint.verify(made, suspect, options=options, reporter=reporter)))
