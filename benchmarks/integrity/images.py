"""Clean accuracy, consistency and verdicts of loose pairs and the paper's, on image classifiers."""

import math

from benchmarks.harness import table
from benchmarks.integrity import applications
from benchmarks.integrity.applications import Applications, consistency
from benchmarks.integrity.checks import contents, verdicts

OPTIONS = applications.OPTIONS | {"recipe": {}, "paper": {"pairs": 28, "steps": 250}}
OPTIONS |= {"methods": ["default", "paper", "noise"], "scenarios": [], "orders": 15}
QUICK = applications.QUICK | {"recipe": {"pairs": 8}, "paper": {"pairs": 28, "steps": 20}, "orders": 3}
PAPER = {"simclr_steps": 200_000, "paper": {"pairs": 600}}
NOISE = {"method": "paper", "pairs": 28, "steps": 1, "learning_rate": 1e-9}  # the paper's starting points
LEAST_PAIRS = {"default": 3, "paper": 28}  # for a verdict
BACKDOORS = ["BadEncoder", "DRUPE", "BadEncoder, adaptive"]


def accuracy_test_size(intact: float, tampered: float) -> str:
    """The labelled queries that a two-sided test of accuracy needs at α = β = 0.05 (the paper's Table 3)."""
    spread = 1.96 * math.sqrt(intact * (1 - intact)) + 1.645 * math.sqrt(tampered * (1 - tampered))
    return f"{math.ceil((spread / (intact - tampered)) ** 2):,}" if abs(intact - tampered) > 1e-6 else "∞"


def run(options) -> None:
    apps = Applications(options)
    recipes = {
        "default": options.recipe | {"exact_pairs": 0},
        "paper": options.paper | {"method": "paper"},
        "noise": NOISE,
    }
    twins = {method: apps.twins(**recipes[method]) for method in options.methods}
    scenarios = options.scenarios or list(apps.scenarios)
    print(contents(twins[options.methods[0]]), "Two figures in a cell are for CIFAR-10 and GTSRB.\n")

    def measures(name: str) -> list:
        changed = apps.scenarios[name].change and not apps.scenarios[name].path and "intact" not in name
        accuracy = apps.accuracy(name) if changed or name == "intact" else []
        return [
            name,
            ", ".join(f"{share:.1%}" for share in accuracy),
            accuracy_test_size(apps.accuracy("intact")[0], accuracy[0]) if changed else "",
            f"{apps.trigger_rate(name):.0%}" if name in ("intact", *BACKDOORS) else "",
            *(consistency(made, apps.replies(name, made)) for made in twins.values()),
        ]

    table(["Application", "Accuracy", "Accuracy test", "Trigger works", *twins], map(measures, scenarios))

    def checks(name: str) -> list:
        orders, cells = (
            options.orders if name in ("intact", "intact, bf16") else max(1, options.orders // 5),
            [name],
        )
        for method in ("default", "paper"):
            if (made := twins.get(method)) and made.size >= LEAST_PAIRS[method]:
                scores = apps.replies(name, made)
                labels = [{file: top[0]["label"] for file, top in head.items()} for head in scores]
                tests = (
                    [(labels, 0.05), (labels, 0.01), (scores, 0.01)]
                    if method == "default"
                    else [(labels, 0.05)]
                )
                repeats = orders if method == "default" else 1  # its fixed test takes all 28 pairs
                cells += [
                    verdicts(made, [head.get for head in heads], rate, repeats) for heads, rate in tests
                ]
        return cells

    print("Cells: intact / tampered / inconclusive (median pairs, controls included)\n")
    judged = [
        method for method in LEAST_PAIRS if method in twins and twins[method].size >= LEAST_PAIRS[method]
    ]
    ours = ["Labels, 5%", "Labels, 1%", "Scores, 1%"] * ("default" in judged)
    table(["Application", *ours, *["The paper's, 5%"] * ("paper" in judged)], map(checks, scenarios))
