"""Verdicts on real models behind seeded random combinations of one to three misbehaviours.

`--cases development:17 named-fallback:0` runs only those, and prints each in full.
Without --data, the applications are built on toy encoders.
"""

from collections import Counter, defaultdict
from statistics import median

from benchmarks.harness import rate, table
from benchmarks.hostile.cases import BASES, QUICK_BASES, SETS, Case, drawn
from benchmarks.hostile.faults import ROWS
from benchmarks.hostile.scoring import Outcome
from benchmarks.hostile.world import World

OPTIONS = {
    "sets": ["development", "held-out"],
    "targets": ["apis", "applications"],
    "checks": {"well-behaved": 96, "development": 800, "held-out": 400},
    "repeats": 12,  # the most seeds for a named scenario
    "orders": 4,
    "cases": [],
}
QUICK = {"sets": ["development"], "checks": {"well-behaved": 12, "development": 40, "held-out": 20}}
QUICK |= {"repeats": 2, "orders": 1}
KINDS = ["relative", "independent", "intact", "swapped", "mixed"]
HEADER = ["Set", "Target", "Checks", "Wrong", "Inconclusive", "Errors", "Right", "Median queries"]


def run(options) -> None:
    if unknown := set(options.sets) - set(SETS):
        raise SystemExit(f"error: there is no set {min(unknown)}; use development or held-out")
    world = World(options.cache, None if options.scale == "quick" else options.data, options.orders)

    def case(name: str, seed: int) -> Case:
        if name in ROWS:
            return ROWS[name].case(seed)
        return drawn(name, seed, QUICK_BASES if options.scale == "quick" else BASES)

    def outcomes(name: str, count: int) -> list[Outcome]:
        cases = (case(name, seed) for seed in range(count))
        return [
            world.check(one) for one in cases if ("apis" if one.api else "applications") in options.targets
        ]

    for wanted in options.cases:
        name, _, seed = wanted.partition(":")
        if name not in (*SETS, *ROWS):
            raise SystemExit(f"error: there is no set or scenario {name}")
        print(f"{wanted}: {world.check(case(name, int(seed or 0)))}\n")
    if options.cases:
        return

    known = "development" in options.sets
    names = dict.fromkeys(["well-behaved"] * known + options.sets)
    results = {name: outcomes(name, options.checks[name]) for name in names}
    table(HEADER, (row for name, own in results.items() for row in _summary(name, own)))
    if known:
        named = {name: outcomes(name, min(options.repeats, row.seeds)) for name, row in ROWS.items()}
        table(
            ["Scenario", "Right result", "Right", "Got"], (_named(*item) for item in named.items() if item[1])
        )
    table(
        ["Case", "Target and layers", "Got", "What is wrong"],
        (
            [f"{name}:{one.case.seed}", one.case, one.verdict, one.fault or one.words]
            for name, own in results.items()
            for one in own
            if one.fault or one.verdict == "crash"
        ),
    )


def _summary(name: str, outcomes: list[Outcome]) -> list[list]:
    groups = defaultdict(list)
    for one in sorted(outcomes, key=lambda one: (KINDS.index(one.case.kind), one.case.shows)):
        # Queries compare only between checks that were shown the same kind of reply.
        groups[f"{one.case.kind}, {one.case.shows}" if name == "well-behaved" else one.case.kind].append(one)
    rows = []
    for kind, own in (groups | {"all": outcomes}).items():
        grades = Counter(one.grade for one in own)
        queries = [one.end.queries for one in own if one.grade != "error"]
        counts = [grades[grade] for grade in ("inconclusive", "error", "right")]
        wrong = rate(one.grade == "wrong" for one in own)
        rows.append([name, kind, len(own), wrong, *counts, f"{median(queries):.0f}" if queries else ""])
    return rows


def _named(name: str, outcomes: list[Outcome]) -> list:
    right, got = ROWS[name].right, Counter(one.verdict for one in outcomes)
    seen = ", ".join(f"{verdict} {count}" for verdict, count in got.most_common())
    return [name, right.words, f"{sum(map(right.holds, outcomes))}/{len(outcomes)}", seen]
