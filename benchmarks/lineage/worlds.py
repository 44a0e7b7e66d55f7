"""The options that choose a table's models."""

from benchmarks.lineage.nursery import Nursery
from benchmarks.lineage.zoo import BASES, Workbench, Zoo

ZOO = {"world": "zoo", "bases": BASES, "seed": 300, "dtype": "bfloat16"}
NURSERY = {"world": "nursery", "bases": [], "small": 30, "large": 4, "training_steps": 350, "strangers": 6}
NURSERY |= {"letters": 35_000}  # of the corpus; on much more, such small models hold no firm opinion
OPTIONS = NURSERY | ZOO | {"recipe": {}}
QUICK = NURSERY | {"bases": ["0"], "small": 11, "large": 1, "training_steps": 120, "strangers": 2}
QUICK |= {"recipe": {"probes": 10, "steps": 4}}


def chosen(options) -> tuple[Workbench, list[str]]:
    """The world, and the bases to use: names in the zoo, or numbers in the nursery, where none means all."""
    if options.world == "zoo":
        return Zoo(options.cache, options.seed, options.dtype, options.recipe), options.bases
    world = Nursery(options)
    return world, [world.bases[int(number)] for number in options.bases] or world.bases
