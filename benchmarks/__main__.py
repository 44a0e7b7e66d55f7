"""python -m benchmarks TABLE [flags]. `quick` in place of a table runs a small version of each."""

import argparse
import gc
import json
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import MissingError

TABLES = {
    "lineage": ("lineage.verdicts", "Rates and ROC-AUC on the zoo (LLMPrint, Tables 2, 3, 9 and 13)"),
    "error-rate": ("lineage.error_rate", "The calibration of p-values, on models trained from scratch"),
    "baselines": ("lineage.baselines", "TRAP, IPGuard, the Combined Attack and random prompts (Table 4)"),
    "ablations": ("lineage.ablations", "What each setting does (Figure 2, Tables 11 and 12)"),
    "filters": ("lineage.filters", "Checks behind prompt filters (Table 5)"),
    "attacks": ("lineage.attacks", "Adaptive attacks, and the damage that an escape takes (Table 14, 5.3)"),
    "endpoints": ("lineage.endpoints", "Verdicts through a real llama-server"),
    "chat-probes": ("lineage.chat_probes", "Fingerprints made with --chat, through a server that only chats"),
    "weights": (
        "weights.verdicts",
        "`compare` on the zoo and its disguises, beside modelDNA and Cisco's kit",
    ),
    "weights-null": ("weights.null", "The p-values of `compare`, on tiny models trained from scratch"),
    "weights-library": (
        "weights.library",
        "`compare` on each pair of 26 public bases, and `identify` among them",
    ),
    "weights-speed": ("weights.speed", "`compare` at Llama-3-8B's shape, and `identify` against 60 sketches"),
    "exact": ("integrity.exact", "Verdicts from exact twins, with scores or from labels"),
    "images": (
        "integrity.images",
        "Accuracy, consistency and verdicts (Fingerprint Twins, Tables 1, 3, 5 to 11)",
    ),
    "twin-ablations": ("integrity.ablations", "Importance, ε, γ and the paper's step size (Table 4)"),
    "speech": ("integrity.speech", "Verdicts on speech recognisers, from their transcripts"),
    "picture": ("integrity.picture", "Some twins, with their PSNR"),
    "pins": ("sameness.language", "Verdicts of pins, and the changes that they name"),
    "ollama": ("sameness.ollama", "Pins against a real Ollama"),
    "embeddings": ("sameness.embeddings", "Pins of embedding models, and the overlap that they predict"),
    "years": ("sameness.years", "False alarms in simulated years of daily checks"),
    "pin-peers": ("sameness.peers", "Pins beside Model Equality Testing, log-probability tracking and B3IT"),
    "hostile": ("hostile.verdicts", "Verdicts behind caches, balancers, filters and other misbehaviours"),
    "search-speed": ("speed.search", "The prompt search beside nanoGCG"),
    "twin-speed": ("speed.twins", "The twin search beside Algorithm 1"),
    "efficiency": ("speed.efficiency", "Inner loops and start-up, beside what the machine can do"),
    "scaling": ("speed.scaling", "Each command and call, on a small input and on one ten times larger"),
    "overhead": ("speed.overhead", "Our share of the time of checking an API"),
    "sweeps": ("speed.sweeps", "A sweep of many URLs, beside one at a time"),
    "busy": ("speed.busy", "Commands beside a busy process, their forecasts, and hashing"),
    "cluster": ("speed.cluster", "One Ray worker beside two"),
}


def run(name: str, arguments: list[str], scale: str) -> None:
    """A table's module has OPTIONS, the changes that QUICK and PAPER make to them, and run(options)."""
    table = import_module(f"benchmarks.{TABLES[name][0]}")
    parser = argparse.ArgumentParser(
        f"python -m benchmarks {name}",
        description=table.__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--scale", choices=["quick", "laptop", "paper"], default=scale, help="sets the defaults"
    )
    parser.add_argument(
        "--cache", type=Path, default=Path.home() / ".cache" / "modelprint-benchmarks", help=" "
    )
    parser.add_argument("--data", type=Path, help="holds cifar10/ and gtsrb/, as {train,test}/CLASS/FILE")
    parser.add_argument("--nanogcg-python", help="an interpreter that has nanoGCG")
    scale = parser.parse_known_args([one for one in arguments if one not in ("-h", "--help")])[0].scale
    for option, default in (table.OPTIONS | getattr(table, scale.upper(), {})).items():
        kind = {"nargs": "*"} if isinstance(default, list) else {}
        kind |= {} if kind else {"type": json.loads if isinstance(default, dict) else type(default)}
        parser.add_argument(f"--{option.replace('_', '-')}", default=default, help=" ", **kind)
    options = parser.parse_args(arguments)
    options.cache.mkdir(parents=True, exist_ok=True)
    gc.freeze()  # closing a model runs the collector, which need not walk the libraries each time
    print(f"\n## {TABLES[name][1]}\n", flush=True)
    table.run(options)


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--list"]
    if name not in (*TABLES, "quick"):
        print(__doc__, *(f"{table:<16}{about}" for table, (_, about) in TABLES.items()), sep="\n")
        sys.exit(0 if name in ("--list", "--help", "-h") else 2)
    for table in TABLES if name == "quick" else [name]:
        try:
            run(table, arguments, "quick" if name == "quick" else "laptop")
        except MissingError as error:
            if name != "quick":
                sys.exit(f"error: {error}")
            print(f"Skipped: {error}.")


if __name__ == "__main__":
    main()
