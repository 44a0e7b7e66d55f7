"""Each tiny model is the base in turn, with decoys, controls and suspects drawn apart from the rest."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RESAMPLES, table
from benchmarks.lineage import worlds
from benchmarks.lineage.nursery import SETTINGS
from benchmarks.lineage.world import ACCESSES, RATES, Outcome, rates

OPTIONS = worlds.OPTIONS | worlds.NURSERY | {"worlds": list(SETTINGS)}
del OPTIONS["world"]
QUICK = worlds.QUICK | {"bases": ["0", "1"]}
del QUICK["world"]
LEVELS = np.geomspace(0.002, 1, 40)


def share_below(negatives: list[Outcome], levels: np.ndarray) -> np.ndarray:
    """[3, levels]: the share of p-values at or below each level, and its 95% interval.

    The bootstrap draws training runs, and weighs a check by its base's and its suspect's draws.
    """
    pairs = [(o.result.base, o.case.suspect.run) for o in negatives]
    runs, indices = np.unique(pairs, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(runs), np.full(len(runs), 1 / len(runs)), RESAMPLES)
    weights = draws[:, indices.reshape(-1, 2)].prod(2)  # [resamples, checks]
    below = np.array([o.result.p_value for o in negatives])[:, None] <= levels
    shares = weights @ below / weights.sum(1, keepdims=True).clip(min=1)
    return np.vstack([below.mean(0), np.quantile(shares, [0.025, 0.975], axis=0)])


def run(options) -> None:
    outcomes = {}
    for name in options.worlds:
        options.world = name
        world, bases = worlds.chosen(options)
        outcomes |= world.judge([case for base in bases for case in world.cases(name, base)], ACCESSES)
    levels, rows = np.array([0.01, 0.05, 0.2]), []
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(LEVELS, LEVELS, "k--", linewidth=1, label="the budget")
    for (setting, access), found in outcomes.items():
        negatives = [o for o in found if not o.case.derived]
        cells = [f"{m:.1%} ({low:.1%} to {high:.1%})" for m, low, high in share_below(negatives, levels).T]
        rows.append([setting, access, *rates(found), *cells])
        middle, low, high = share_below(negatives, LEVELS)
        axes.plot(LEVELS, middle, label=f"{setting}, {access}")
        axes.fill_between(LEVELS, low, high, alpha=0.2)
    table(["Setting", "Access", *RATES, *(f"p ≤ {level}" for level in levels)], rows)
    axes.set(xscale="log", xlabel="α", ylabel="Independent models with p ≤ α")
    axes.set_yscale("symlog", linthresh=0.002, linscale=0.3)
    axes.set_ylim(-0.0005, 1)
    axes.legend()
    figure.savefig(options.cache / "calibration.png", dpi=110)
    print(f"The plot is {options.cache / 'calibration.png'}.")
