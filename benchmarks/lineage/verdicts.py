"""Verdicts on suspects with known ancestry, for both methods and three kinds of access."""

from pathlib import Path
from statistics import mean, median

from benchmarks.harness import rate, table
from benchmarks.lineage import worlds
from benchmarks.lineage.world import ACCESSES, PAPER_AT_EQUAL_COST, RATES, Case, Suspect, rates
from benchmarks.lineage.zoo import SMOL_135M, SMOL_360M, Zoo

OPTIONS = worlds.OPTIONS | {"paper": PAPER_AT_EQUAL_COST, "no_paper_for": [SMOL_360M]}
QUICK = worlds.QUICK
PAPER = {"paper": {"method": "paper"}, "no_paper_for": []}
WITH_PARENT = "default, with --parent"


def parent_cases(zoo: Zoo) -> list[Case]:
    """The Instruct model's own quantisations, against its parent and its siblings."""
    made = zoo.fingerprint(f"{SMOL_135M}-Instruct", parent=SMOL_135M)
    own = {"tuned-int4", "Q8_0.gguf", "Q4_K_M.gguf"}
    family = [s for s in zoo.family(SMOL_135M) if s.change not in ("instruct", "merged")]
    family.append(Suspect(SMOL_135M, "unchanged", SMOL_135M))
    return [Case(WITH_PARENT, made, suspect, derived=suspect.change in own) for suspect in family]


def run(options) -> None:
    world, bases = worlds.chosen(options)
    cases = [case for base in bases for case in world.cases("default", base)]
    for base in bases:
        cases += [] if base in options.no_paper_for else world.cases("paper", base, **options.paper)
    cases += parent_cases(world) if SMOL_135M in bases else []
    print(f"{len({case.suspect for case in cases})} suspects.\n")
    outcomes = world.judge(cases, ACCESSES)

    def means(found: list) -> str:
        sides = (
            [o.result.scores.suspect for o in found if o.result.scores and o.case.derived == d]
            for d in (1, 0)
        )
        return ", ".join(f"{mean(side):.2f}" if side else "none" for side in sides)

    table(
        ["Method", "Access", *RATES, "Mean scores", "Probes"],
        (
            [
                *names,
                *rates(found),
                means(found),
                median(o.result.looks[-1].probes for o in found if o.result.looks),
            ]
            for names, found in outcomes.items()
        ),
    )
    table(
        ["Base", "Method", "Access", *RATES],
        (
            [Path(base).name, *names, *rates(own)]
            for base in bases
            for names, found in outcomes.items()
            if names[1] != "top-k" and (own := [o for o in found if o.result.base == base])
        ),
    )
    table(
        ["Distilled models", "Access", "Found", "Closeness"],
        (
            [*names, rate(o.found for o in own), ", ".join(f"{o.closeness:.2f}" for o in own)]
            for names, found in outcomes.items()
            if (own := [o for o in found if o.case.derived and "distilled" in o.case.suspect.change])
        ),
    )
    table(
        ["Unsettled or wrong by default", "Base", "Access", "Derived", "Verdict", "Closeness"],
        (
            [
                Path(o.case.suspect.location).name,
                Path(o.result.base).name,
                access,
                o.case.derived,
                o.result.verdict,
                f"{o.closeness:.2f}",
            ]
            for (method, access), found in outcomes.items()
            for o in found
            if method != "paper" and o.result.verdict != ("derived" if o.case.derived else "not-detected")
        ),
    )
