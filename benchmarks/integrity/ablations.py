"""The consistency of the paper's twins, one setting at a time."""

from benchmarks.harness import table
from benchmarks.integrity import applications
from benchmarks.integrity.applications import Applications, consistency

OPTIONS = applications.OPTIONS | {
    "seed": 80,
    "paper": {"pairs": 32, "steps": 150, "learning_rate": 0.004, "batch": 32},
}
QUICK = applications.QUICK | {"paper": {"pairs": 8, "steps": 5, "batch": 8}}
PAPER = {"simclr_steps": 200_000, "paper": {"pairs": 600}}
SCENARIOS = ["intact", "BadEncoder", "DRUPE", "INT8, optimum-quanto", "20% pruned", "swapped"]


def run(options) -> None:
    apps = Applications(options)
    steps = options.paper.get("steps", 1000)
    changes = {
        "as it is": {},
        "no importance": {"importance": False},
        "ε = 4/255": {"epsilon": 4 / 255},
        "ε = 8/255": {"epsilon": 8 / 255},
        "γ for a similarity of 0.9": {"similarity_band": (0.9, 0.999)},
        "γ for 0.99": {"similarity_band": (0.99, 0.9999)},
        "η = 0.001": {"learning_rate": 0.001},
        "η = 0.016": {"learning_rate": 0.016},
        f"η = 0.001, {min(1000, 7 * steps)} steps": {"learning_rate": 0.001, "steps": min(1000, 7 * steps)},
    }

    def row(name: str) -> list:
        made = apps.twins(method="paper", **options.paper | changes[name])
        return [name, *(consistency(made, apps.replies(scenario, made)) for scenario in SCENARIOS)]

    table(["Change", *SCENARIOS], map(row, changes))
