"""False alarms in simulated years of daily checks, and whether a late change is still found at once."""

from contextlib import ExitStack

import numpy as np

import modelprint
from benchmarks.harness import rate, table
from benchmarks.sameness import language
from benchmarks.sameness.language import ROWS, Pins
from benchmarks.sameness.serving import Fleet
from modelprint.core.documents import load_record
from modelprint.methods.pins.answers import answer_of
from modelprint.methods.pins.tally import Tally
from modelprint.methods.pins.yardstick import Yardstick
from modelprint.stats.sequential import share_of_alpha

OPTIONS = {
    "model": language.OPTIONS["model"],
    "seed": 2027,
    "years": 1000,
    "checks": 20,
    "columns": ["URL, lists"],
}
QUICK = {"model": language.QUICK["model"], "years": 3, "checks": 2, "columns": ["weights, lists"]}
ALPHA, DAYS, ASKED = 0.01, 365, 60


def factors(pins: Pins, column: str, checks: int) -> tuple[np.ndarray, np.ndarray]:
    """[answers, bets] twice: whether each event happened in real checks with no change, and its chances."""
    made, rows = pins.pin(column), []
    for name in (name for name, (_, change) in ROWS.items() if change is None):
        with pins.gateway(column, ROWS[name][0]) as url:
            for seed in range(checks):
                path = pins.fleet.folder / "check.mpr"
                result = modelprint.verify(
                    made, url, seed=seed, request=pins.request, record=path, overwrite=True
                )
                prompts = {prompt.text: prompt for prompt in made.prompts}
                tally = Tally(result.way, result.shows, Yardstick(made.references[result.way], made.rule), [])
                for one in (one for one in load_record(path)[0].exchanges if one.query.role == "secret"):
                    if reading := tally.yardstick.read(prompts[one.query.text], answer_of(one), result.shows):
                        tally.add(one.query.item, reading)
                rows += zip(*tally.bets.trials.values(), strict=True)
    trials = np.array(rows, dtype=float)
    return trials[..., 0] > 0, trials[..., 1:]


def alarms(happened: np.ndarray, chances: np.ndarray, years: int, *, at_the_bound: bool) -> list[bool]:
    """Each day draws from the real answers. At the bound, events are as likely as the rule allows."""
    rng, found = np.random.default_rng(0), []
    limits = 1 / (ALPHA * np.array([share_of_alpha(day) for day in range(1, DAYS + 1)]))
    for _ in range(years):
        drawn = rng.integers(len(happened), size=(DAYS, ASKED))
        null, changed = np.moveaxis(chances[drawn], -1, 0)  # each [days, answers, bets]
        events = rng.random((DAYS, ASKED, 1)) < null if at_the_bound else happened[drawn]
        ratios = np.where(changed > null, np.where(events, changed / null, (1 - changed) / (1 - null)), 1)
        found.append(bool((ratios.cumprod(1).mean(2).max(1) >= limits).any()))
    return found


def run(options) -> None:
    def row(pins: Pins, column: str) -> list:
        real, made = factors(pins, column, options.checks // 4 + 1), pins.pin(column)
        with pins.gateway(column, ROWS["Q4_K_M"][0]) as url:
            last_day = {"alpha": ALPHA * share_of_alpha(DAYS), "request": pins.request}
            found = [
                modelprint.verify(made, url, seed=seed, **last_day).verdict == "changed"
                for seed in range(options.checks)
            ]
        return [
            column,
            *(rate(alarms(*real, options.years, at_the_bound=one)) for one in (False, True)),
            rate(found),
        ]

    with ExitStack() as stack:
        pins = Pins(Fleet(options.model, options.cache, stack), options.seed)
        header = [
            "Pin",
            "Years with a false alarm",
            "With noise at the rule's bound",
            "Q4_K_M found on day 365",
        ]
        table(header, (row(pins, column) for column in options.columns))
