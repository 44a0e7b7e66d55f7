"""Seconds for each sensitive pair: ours, and Algorithm 1 of Fingerprint Twins at 1,000 steps.

    python -m benchmarks.twin_speed microsoft/resnet-50 --size 64 --samples DATA/cifar10/test

Every step of Algorithm 1 costs the same, so a few are timed and scaled up.
"""

import argparse
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import modelprint

PAPER_STEPS = 1000


class Stopwatch(modelprint.Reporter):
    def __init__(self) -> None:
        self.seconds = Counter()

    @contextmanager
    def stage(self, label: str, total: int):
        start = time.perf_counter()
        yield lambda _: None
        self.seconds[label] += time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("--samples", type=Path, required=True)
    parser.add_argument("--size", type=int)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--paper-steps", type=int, default=10)
    parser.add_argument("-o", "--output", type=Path, help="keep our twins")
    arguments = parser.parse_args()

    def timed(output=None, **settings):
        watch, size = Stopwatch(), modelprint.Preprocessing(size=arguments.size)
        made = modelprint.twins(
            arguments.encoder, arguments.samples, output, preprocessing=size, seed=arguments.seed,
            reporter=watch, **settings,
        )  # fmt: skip
        spent = watch.seconds["Making sensitive"] + watch.seconds["Judging sensitive"]
        return spent / made.count("sensitive"), sum(watch.seconds.values())

    ours, whole = timed(arguments.output)
    print(
        f"ours: {ours:.1f} s for each accepted pair, and {whole:.0f} s for the whole fingerprint", flush=True
    )
    plain = {"batch": 1, "options": modelprint.LoadOptions(dtype="float32")}
    for label, settings in (("one pair at a time, in float32", plain), ("with our batches and dtype", {})):
        each = timed(method="paper", pairs=4, steps=arguments.paper_steps, **settings)[0]
        each *= PAPER_STEPS / arguments.paper_steps
        print(f"Algorithm 1, {label}: {each:.0f} s for each pair, or {each / ours:.0f} times ours")


if __name__ == "__main__":
    main()
