"""`compare` of each base with every model of the zoo, then whole commands beside the peers'."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch

import modelprint
from benchmarks.harness import built, key, rate, table
from benchmarks.lineage import attacks, derivatives
from benchmarks.lineage.world import Suspect
from benchmarks.lineage.zoo import BASES, GPT2, SMOL_135M, SMOL_360M, Zoo, fortunes
from benchmarks.weights.disguises import DISGUISES, WITH_ANOTHER_TOKENIZER, Disguised
from modelprint.checkpoints.files import locate

OPTIONS = {"bases": BASES, "seed": 15, "rates": ["1e-3"], "disguises": [*DISGUISES, *WITH_ANOTHER_TOKENIZER]}
OPTIONS |= {"peers": ["modeldna", "provenancekit"], "peer_bases": [SMOL_360M, GPT2], "whole_zoo": 1}
QUICK = {"bases": [GPT2], "peer_bases": [GPT2], "rates": [], "disguises": ["all together"], "whole_zoo": 0}
OTHER_TOKENIZER = "EleutherAI/pythia-70m"
FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"
KNOWN_PROBES = {SMOL_135M: "lineage-v1.mpf", SMOL_360M: "lineage-360m-v1.mpf"}
# What each part of a suspect's name means. SmolLM2's GGUF files are of its Instruct versions.
NAMED = {"int": "quantisation", "gguf": "quantisation", "pruned": "pruning", "distilled": "pruning"}
TRAINED = ("tuned", "instruct", "lora", "merged", "attacked", "distilled")


def changes_of(suspect: Suspect) -> set[str]:
    is_trained = any(part in suspect.change for part in TRAINED) or (
        "gguf" in suspect.change and suspect.run != GPT2
    )
    return {change for part, change in NAMED.items() if part in suspect.change} | set(
        ["fine-tune"] * is_trained
    )


def harder(zoo: Zoo, base: str, options) -> dict[str, list[Suspect]]:
    def load(name: str = base):
        return zoo.load(name), zoo.tokenizer(base)

    def disguised(name: str) -> Suspect:
        def write(draft: Path) -> None:
            model = Disguised(*load(zoo.tuned(base).location), options.seed)
            hidden = (
                DISGUISES[name](model)
                if name in DISGUISES
                else WITH_ANOTHER_TOKENIZER[name](model, OTHER_TOKENIZER)
            )
            hidden.save(draft, torch.bfloat16)

        return Suspect(
            base, name, str(built(zoo.folder / "disguises" / f"{Path(base).name}-{key(name)}", write))
        )

    def overtrained(speed: str) -> Suspect:
        text = fortunes() / "computers"
        return zoo.derived(
            base, f"tuned-at-{float(speed)}", lambda: derivatives.fine_tune(*load(), text, 3, float(speed))
        )

    def attacked():
        return attacks.dodging(*load(), modelprint.load(FIXTURES / KNOWN_PROBES[base]).probes, 30, 5e-4)

    trained = [*map(overtrained, options.rates)]
    trained += [zoo.derived(base, "attacked", attacked)] if base in KNOWN_PROBES and options.whole_zoo else []
    names = [name for name in options.disguises if name != "upcycled" or base != GPT2]
    return {"attacked or overtrained": trained, "disguised": list(map(disguised, names))}


def local(name: str) -> str:
    """So that no tool spends time on the network."""
    return name if Path(name).exists() else str(locate(name).folder)


def ours(base: str, suspect: str) -> tuple[list, object]:
    return [sys.executable, "-m", "modelprint", "compare", base, suspect, "--json"], lambda out: out[
        "verdict"
    ]


def modeldna(base: str, suspect: str) -> tuple[list, object]:
    names = {
        "NO_MATCH": "not-detected",
        "INSUFFICIENT": "inconclusive",
        "SAME_FAMILY_UNRESOLVED": "inconclusive",
    }
    return ["modeldna", "compare", suspect, base, "--json"], lambda out: names.get(
        out["verdict"]["verdict"], "derived"
    )


def provenancekit(base: str, suspect: str) -> tuple[list, object]:
    def verdict(out: dict) -> str:
        decision = out["scores"]["provenance_decision"]
        is_sure = decision.startswith(("Confirmed", "High"))
        return "derived" if is_sure else "not-detected" if decision.startswith("Not") else "inconclusive"

    return ["provenancekit", "compare", base, suspect, "--json"], verdict


def beside_peers(pairs: list[tuple[str, Suspect]], peers: list[str]) -> None:
    tools = {"modelprint": ours} | {one.__name__: one for one in (modeldna, provenancekit)}
    tools = {
        name: one for name, one in tools.items() if one is ours or (name in peers and shutil.which(name))
    }
    seen, links = defaultdict(list), tempfile.TemporaryDirectory()

    def short(name: str) -> Path:
        """modelDNA names a file after both paths, and fails on long ones."""
        if not (link := Path(links.name) / Path(name).name).exists():
            link.symlink_to(local(name))
        return link

    for base, suspect in pairs:
        for name, tool in tools.items():
            command, read = tool(short(base), short(suspect.location))
            start, output = (
                time.perf_counter(),
                subprocess.run(command, capture_output=True, text=True).stdout,
            )
            seconds = time.perf_counter() - start
            verdict = read(json.loads(output[output.index("{") :])) if "{" in output else "error"
            seen[name].append((suspect.run == base, verdict, seconds))
            print(name, suspect.run, suspect.change, verdict, f"{seconds:.1f} s", file=sys.stderr)
    table(
        [
            "Command",
            "Relatives found",
            "Independent accused",
            "Unsettled or failed",
            "Median time",
            "Total time",
        ],
        (
            [
                name,
                *(rate(v == "derived" for is_kin, v, _ in own if is_kin == side) for side in (True, False)),
                sum(verdict in ("inconclusive", "error") for _, verdict, _ in own),
                f"{median(seconds for *_, seconds in own):.2f} s",
                f"{sum(seconds for *_, seconds in own):.0f} s",
            ]
            for name, own in seen.items()
        ),
    )


def run(options) -> None:
    zoo, groups = Zoo(options.cache, options.seed), defaultdict(list)
    public = [Suspect(name, "unchanged", name) for name in (f"{GPT2}-medium", f"{GPT2}-large")]
    groups["zoo"] = list(dict.fromkeys([*zoo.suspects(GPT2), *public])) if options.whole_zoo else public[:1]
    for base in options.bases:
        for group, suspects in harder(zoo, base, options).items():
            groups[group] += suspects

    def row(base: str) -> list:
        results = {
            (group, one): modelprint.compare(
                local(base), local(one.location), seed=int(key(options.seed, one), 16)
            )
            for group, suspects in groups.items()
            for one in suspects
            if one.location != base
        }
        for (_, one), result in results.items():
            print(base, one.run, one.change, result.verdict, result.test, result.changes, file=sys.stderr)
        kin = {pair: result for pair, result in results.items() if pair[1].run == base}
        others = [result for pair, result in results.items() if pair not in kin]
        plain = [result for (group, _), result in kin.items() if group != "disguised"]
        named = [
            set(one.changes) == changes_of(pair[1]) for pair, one in kin.items() if pair[0] != "disguised"
        ]
        shared = max(match.share for result in others for match in result.evidence.searched)
        return [
            Path(base).name,
            *(
                rate(one.verdict == "derived" for pair, one in kin.items() if pair[0] == group)
                for group in groups
            ),
            rate(result.verdict == "derived" for result in others),
            sum(result.verdict == "inconclusive" for result in results.values()),
            f"{max((result.p_value for result in plain), default=1):.0e}",
            f"{shared:.0%}",
            f"{sum(named)}/{len(named)}",
        ]

    found = [f"Found: {group}" for group in groups]
    more = ["Accused", "Inconclusive", "Largest undisguised p", "Most shared by a stranger", "Change named"]
    table(["Base", *found, *more], map(row, options.bases))
    everyone = [suspect for suspects in groups.values() for suspect in suspects]
    for base in options.peer_bases:
        print(f"Against {base}:\n")
        chosen = [
            one for one in everyone if one.location != base and (one.run == base or one.change == "unchanged")
        ]
        beside_peers([(base, one) for one in chosen], options.peers)
