"""Verdicts on suspects with known ancestry, for three bases and three kinds of access.

    python -m benchmarks.lineage --cache ~/.cache/modelprint-benchmarks

Needs llama.cpp's llama-quantize and Debian's fortunes. Every step is cached, so a run resumes.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import modelprint
from benchmarks.zoo import BASES, SMOL_135M, Suspect, Zoo
from modelprint.lineage.verdict import Finding, decide
from modelprint.models.loading import resolve
from modelprint.stats.intervals import exact_interval
from modelprint.store.journal import Journal
from modelprint.store.lineage import Response
from modelprint.store.observations import Access
from modelprint.targets.local import Answer, ask, observe

ACCESSES = [Access(kind=kind) for kind in ("full", "top-k", "samples")]


@dataclass(frozen=True)
class Case:
    group: str
    fingerprint: modelprint.LineageFingerprint
    suspect: Suspect
    derived: bool


def cached_fingerprint(path: Path, model: str, seed: int, **arguments) -> modelprint.LineageFingerprint:
    if not path.exists():
        start = time.perf_counter()
        modelprint.fingerprint(model, path, seed=seed, **arguments)
        print(f"made {path.name} in {time.perf_counter() - start:.0f} s", flush=True)
    return modelprint.load(path)


def without_run(fingerprint: modelprint.LineageFingerprint, run: str) -> modelprint.LineageFingerprint:
    """What --exclude gives for a control's run: the search never sees the controls."""
    controls = [control for control in fingerprint.controls if control.model.name != run]
    return fingerprint.model_copy(update={"controls": controls})


def base_cases(base: str, suspects: list[Suspect], folder: Path, seed: int) -> list[Case]:
    """A default fingerprint, and a second with its decoys excluded, to judge those by."""
    name = base.split("/")[-1]
    default = cached_fingerprint(folder / f"{name}-{seed}.mpf", base, seed)
    decoys = [decoy.name for decoy in default.decoys]
    second = cached_fingerprint(folder / f"{name}-{seed}-excluding.mpf", base, seed + 1, exclude=decoys)
    return [
        Case(name, second if s.run in decoys else without_run(default, s.run), s, derived=s.run == base)
        for s in suspects
        if s.location != base
    ]


def parent_cases(zoo: Zoo, folder: Path, seed: int) -> list[Case]:
    instruct = f"{SMOL_135M}-Instruct"
    made = cached_fingerprint(folder / f"instruct-{seed}.mpf", instruct, seed, parent=SMOL_135M)
    own = {"tuned-int4", "Q8_0.gguf", "Q4_K_M.gguf"}
    family = [s for s in zoo.family(SMOL_135M) if s.change not in ("instruct", "merged")]
    family.append(Suspect(SMOL_135M, "unchanged", SMOL_135M))
    return [Case("Instruct, with --parent", made, s, derived=s.change in own) for s in family]


def judge(cases: list[Case], journal: Journal, seed: int):
    """Load each suspect once, and read its answers under every access."""
    by_suspect = defaultdict(list)
    for case in cases:
        by_suspect[case.suspect].append(case)
    for number, (suspect, its_cases) in enumerate(by_suspect.items()):
        keys = {
            f"{suspect.location} {c.fingerprint.base.model.name} {c.fingerprint.created}": c
            for c in its_cases
        }
        if missing := [key for key in keys if key not in journal.entries]:
            with resolve(suspect.location, modelprint.LoadOptions()).open(exact=True) as model:
                for key in missing:
                    answers = ask(model, keys[key].fingerprint.questions)
                    journal.put(key, [(answer.response.model_dump(), answer.likeliest) for answer in answers])
        for key, case in keys.items():
            answers = [
                Answer(Response(**response), likeliest) for response, likeliest in journal.entries[key]
            ]
            for access in ACCESSES:
                yield (
                    case,
                    access,
                    verdict_on(case.fingerprint, observe(answers, access, seed + number), access),
                )


def verdict_on(made: modelprint.LineageFingerprint, seen: list, access: Access) -> Finding:
    return decide(
        made, seen[made.size :], lambda wanted: seen[wanted.start : wanted.stop],
        planned=made.size, access=access, method="default", rule=made.rule,
    )  # fmt: skip


def print_table(results: list) -> None:
    groups = defaultdict(list)
    for case, access, result in results:
        groups[case.group, access.kind].append((case, result))
    for case, access, result in results:
        if "parent" not in case.group:
            groups["all three bases", access.kind].append((case, result))
    print("| Base | Access | Found | Accused | Inconclusive | Probes | Highest other |")
    print("|---|---|---|---|---|---|---|")
    for (group, access), members in groups.items():
        cells = []
        for derived in (True, False):
            side = [result for case, result in members if case.derived == derived]
            hits = Counter(result.verdict for result in side)["derived"]
            low, high = exact_interval(hits, len(side))
            cells.append(f"{hits}/{len(side)} ({low:.0%} to {high:.0%})")
        unsure = sum(result.verdict == "inconclusive" for _, result in members)
        probes = median(len(result.probes) for _, result in members)
        highest = max(
            r.scores.suspect / r.scores.threshold for case, r in members if r.scores and not case.derived
        )
        print("", group, access, *cells, unsure, f"{probes:g}", f"{highest:.2f}", "", sep=" | ")
    print("\nProbes is the median used. The last column is a score over the threshold.\n")
    for case, access, result in results:
        if result.verdict != ("derived" if case.derived else "not-detected"):
            print(
                f"{case.group}, {access.kind}: {Path(case.suspect.location).name} "
                f"is {result.verdict}, p = {result.p_value:.2g}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--bases", nargs="*", default=BASES)
    parser.add_argument("--seed", type=int, default=300)
    arguments = parser.parse_args()
    zoo, folder, seed = Zoo(arguments.cache / "zoo"), arguments.cache, arguments.seed
    suspects = zoo.everything()
    cases = [case for base in arguments.bases for case in base_cases(base, suspects, folder, seed)]
    cases += parent_cases(zoo, folder, seed)
    print_table(list(judge(cases, Journal(folder / "answers.jsonl"), seed)))


if __name__ == "__main__":
    main()
