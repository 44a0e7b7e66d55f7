"""Verdicts from exact twins, on classifiers in several precisions, runtimes and preprocessings."""

import random
import re
import sys
import time
from collections import Counter
from statistics import median
from unittest.mock import patch

import modelprint
from benchmarks.harness import table
from benchmarks.integrity import tamperings as tamper
from benchmarks.integrity.applications import Applications, Setting
from benchmarks.integrity.deployments import Preparation, Served, deployments
from modelprint.media.normalisations import USUAL
from modelprint.methods.twins.exact.studio import Studio

OPTIONS = {
    "encoder": "facebook/dinov2-small",
    "size": 0,  # of a plain resize, in place of the published preprocessing
    "seed": 2027,
    "recipe": {},
    "heads": 10,
    "forms": ["top five", "confidence"],  # or "linear probe", "vector" or "label"
    "checks": 20,  # of each form
    "intact_checks": 150,
    "first_check": 0,
    "only": "",  # a pattern for the deployments' names
}
QUICK = {"encoder": "microsoft/resnet-18", "size": 64, "heads": 2, "checks": 2, "intact_checks": 4}
QUICK |= {"only": "^(intact|10% pruned|swapped)$", "recipe": {"exact_pairs": 4, "pairs": 6}}


def setting(encoder: str, size: int) -> Setting:
    is_resnet = "resnet" in encoder
    other = "microsoft/resnet-18" if encoder == "microsoft/resnet-50" else "microsoft/resnet-50"
    return Setting(
        size or None, 300, 40, tamper.Backdoor(40, 2e-4 if is_resnet else 2e-5, 4), (other, size or None)
    )


def shuffled(made: modelprint.IntegrityFingerprint, seed: int) -> modelprint.IntegrityFingerprint:
    """With its sites, and its loose pairs, in an order of their own."""
    rng = random.Random(seed)
    places = {site: rng.random() for site in range(made.recipe.exact_pairs)}
    order = [places[pair.exact.site] if pair.exact else rng.random() for pair in made.pairs]
    return made.take(sorted(range(made.size), key=order.__getitem__))


def making_files_once():
    """Thousands of checks send the same few hundred files, and encoding them would take most of the time."""
    make, made = Studio.file, {}

    def file(studio: Studio, rendition):
        if rendition.blend:
            return make(studio, rendition)
        return made.get(rendition) or made.setdefault(rendition, make(studio, rendition))

    return patch.object(Studio, "file", file)


@making_files_once()
def run(options) -> None:
    apps = Applications(options, setting(options.encoder, options.size))
    made = apps.twins(**options.recipe)
    typical, stated = made.reading.typical, made.reading.normalisation
    print(
        f"A typical pair's gap is {typical.far:.2g}, and random changes of 0.5% open it by "
        f"{typical.opening:.2g}."
    )
    print("Cells: intact / tampered / inconclusive (median queries; median resolution)\n")
    name = next(name for name, usual in USUAL.items() if usual.is_like(stated))
    named = deployments(Preparation(made.input.size, made.input.crop, name))

    def cell(served: Served, form: str, count: int) -> str:
        results, start = [], time.perf_counter()
        for number in range(options.first_check, options.first_check + count):
            seed = options.seed + number
            # Heads come in turn from each data set.
            head = number // 2 + number % 2 * options.heads if number < 2 * options.heads else number
            results.append(modelprint.verify(shuffled(made, seed), served.application(head, form), seed=seed))
            if results[-1].verdict == "inconclusive":
                print(f"{form}, check {number}: {results[-1].reason}", file=sys.stderr)
        counts, resolutions = (
            Counter(one.verdict for one in results),
            [one.resolution for one in results if one.resolution],
        )
        figures = [
            f"{median(one.queries for one in results):g}",
            *[f"{100 * median(resolutions or [0]):.2g}%"] * bool(resolutions),
        ]
        figures += [f"{(time.perf_counter() - start) / count:.0f} s"] * (form == "label")
        return f"{counts['intact']} / {counts['tampered']} / {counts['inconclusive']} ({'; '.join(figures)})"

    def row(name: str) -> list[str]:
        served, count = (
            Served(apps, named[name]),
            options.intact_checks if name == "intact" else options.checks,
        )
        return [name, *(cell(served, form, count) for form in options.forms)]

    table(["Application", *options.forms], (row(name) for name in named if re.search(options.only, name)))
