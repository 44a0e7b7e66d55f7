"""Seconds for each accepted pair: ours, and Algorithm 1 of Fingerprint Twins at 1,000 steps.

Every step of Algorithm 1 costs the same, so a few are timed and scaled up.
"""

import modelprint
from benchmarks.harness import Stopwatch, needed, table

OPTIONS = {"encoder": "microsoft/resnet-50", "size": 64, "seed": 42, "paper_steps": 10}
QUICK = {"encoder": "microsoft/resnet-18", "size": 32, "paper_steps": 5}
PAPER_STEPS = 1000


def run(options) -> None:
    samples = needed(options.data, "--data") / "cifar10" / "test"

    def timed(**settings) -> tuple[float, int]:
        watch, size = Stopwatch(), modelprint.Preprocessing(size=options.size)
        made = modelprint.twins(
            options.encoder, samples, preprocessing=size, seed=options.seed, reporter=watch, **settings
        )
        return sum(watch.seconds.values()), len({pair.exact.site for pair in made.pairs if pair.exact})

    whole, accepted = timed()
    rows = [
        ["an exact pair, with its other normalisations and the loose pairs", f"{whole / accepted:.1f}", 1]
    ]
    plain = {"batch": 1, "options": modelprint.LoadOptions(dtype="float32")}
    for label, settings in (("one pair at a time, in float32", plain), ("with our batches and dtype", {})):
        # The difference of two runs leaves out the scoring of weights, which is done once.
        short, long = (
            timed(method="paper", pairs=4, steps=n * options.paper_steps, **settings)[0] for n in (1, 3)
        )
        each = (long - short) / 4 * PAPER_STEPS / (2 * options.paper_steps)
        rows.append([f"Algorithm 1, {label}", f"{each:.0f}", f"{each * accepted / whole:.0f}"])
    table(["Method", "Seconds for a pair", "Times ours"], rows)
