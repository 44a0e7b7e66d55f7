"""One setting at a time. The paper's method gets a longer search here than at equal cost."""

from benchmarks.harness import table
from benchmarks.lineage import variants, worlds
from benchmarks.lineage.world import PAPER_AT_EQUAL_COST, RATES, rates
from modelprint.methods.probes.objectives import llmprint_loss, log_probability

OPTIONS = (
    worlds.OPTIONS | worlds.NURSERY | {"bases": ["30", "31"], "paper": PAPER_AT_EQUAL_COST | {"steps": 30}}
)
OPTIONS |= {"sharing": "EleutherAI/pythia-160m"}  # a model with another tokenizer
QUICK = worlds.QUICK | {"paper": PAPER_AT_EQUAL_COST | {"steps": 3, "probes": 20}}
PAPER = worlds.ZOO | {"paper": {"method": "paper"}}

OF_DEFAULT = {
    "as it is": {},
    "no base prompt": {"base_prompt": "."},
    "n = 16": {"probes": 16},
    "1 step": {"steps": 1},
    "no decoy in the search": {"decoy_weight": 0},
}
OF_PAPER = {
    "as it is": {},
    "no base prompt": {"base_prompt": "."},
    "random pairs": {"pairs": "random"},
    "n = 10": {"probes": 10},
    "α = 0": {"margin_weight": 0},
    "α = 2": {"margin_weight": 2},
    "β = 0": {"robustness_weight": 0},
    "β = 4": {"robustness_weight": 4},
    "3 steps": {"steps": 3},
}
SAMPLES = {f"T = {count}": {"access": "samples", "samples": count} for count in (5, 20, 100, 500)}


def other_objectives(world, made, sharing: str) -> dict:
    pairs = variants.word_pairs(made)
    weights = made.recipe.margin_weight, made.recipe.robustness_weight

    def make() -> dict:
        return {
            "a single token": variants.searched(made, pairs, lambda z, word, _: -log_probability(z, word)),
            "a shared vocabulary": variants.searched(
                made, pairs, lambda *given: llmprint_loss(*given, *weights), sharing=sharing
            ),
        }

    return variants.cached(world, made, "objectives", ["a single token", "a shared vocabulary"], make)


def run(options) -> None:
    world, bases = worlds.chosen(options)
    cases = []
    for base in bases:
        for method, given, changes in (("default", {}, OF_DEFAULT), ("paper", options.paper, OF_PAPER)):
            for name, change in changes.items():
                cases += world.cases_of(f"{method} | {name}", world.fingerprint(base, **given | change))
        paper = world.fingerprint(base, **options.paper)
        for name, made in other_objectives(world, paper, options.sharing).items():
            cases += world.cases_of(f"paper | {name}", made)
    rows = [[group, *rates(found)] for (group, _), found in world.judge(cases, {"full": {}}).items()]
    plain = [case for case in cases if case.group.endswith("as it is")]
    for (group, samples), found in world.judge(plain, SAMPLES).items():
        rows.append([group.replace("as it is", samples), *rates(found)])
    table(["Method", "Change", *RATES], sorted(rows, key=lambda row: row[0].split()[0]))
