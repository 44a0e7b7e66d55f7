"""The options that choose a table's models."""

from benchmarks.lineage.nursery import Nursery
from benchmarks.lineage.zoo import BASES, DerivedWorld, Zoo

ZOO = {"world": "zoo", "bases": BASES, "seed": 300, "dtype": "bfloat16"}
NURSERY = {"world": "short-corpus", "bases": [], "small": 30, "independent": 6}
NURSERY |= {"large": 0, "training_steps": 0}  # 0 leaves them to the setting
OPTIONS = NURSERY | ZOO | {"recipe": {}}
QUICK = NURSERY | {"bases": ["0"], "small": 11, "large": 1, "training_steps": 120, "independent": 2}
QUICK |= {"recipe": {"probes": 10, "steps": 4}}


def chosen(options) -> tuple[DerivedWorld, list[str]]:
    """The world, and the bases to use: names in the zoo, or numbers in a nursery, where none means all."""
    if options.world == "zoo":
        return Zoo(options.cache, options.seed, options.dtype, options.recipe), options.bases
    world = Nursery(options, options.world)
    return world, [world.bases[int(number)] for number in options.bases] or world.bases
