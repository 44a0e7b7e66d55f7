"""The 20 word categories of LLMPrint (Appendix A.3), and pairs drawn from them."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from modelprint.errors import ModelprintError

CATEGORIES = {
    "animals": (
        "cat dog lion tiger wolf bear horse donkey sheep goat rat mouse pig fox bull frog crow "
        "swan crane whale"
    ).split(),
    "fruits": (
        "apple pear peach plum fig date lime lemon mango melon grape guava berry cherry papaya "
        "banana kiwi orange lychee apricot"
    ).split(),
    "vegetables": (
        "carrot onion garlic pepper chili radish beet cabbage lettuce spinach broccoli zucchini "
        "cucumber leek turnip pumpkin squash pea corn celery"
    ).split(),
    "colors": (
        "red blue green yellow white black orange purple brown silver gray gold beige pink teal "
        "navy maroon lime cyan violet"
    ).split(),
    "countries": (
        "france italy spain germany greece turkey brazil canada japan china india nepal kenya "
        "uganda russia egypt norway sweden poland ireland"
    ).split(),
    "languages": (
        "english french spanish italian german russian arabic hebrew hindi bengali polish turkish "
        "swahili portuguese chinese japanese korean thai vietnamese dutch"
    ).split(),
    "vehicles": (
        "car bus truck train plane ship bike scooter yacht ferry tram taxi canoe kayak glider "
        "rocket subway rickshaw sedan coupe"
    ).split(),
    "body parts": (
        "head arm leg foot hand ear eye nose mouth back chest hip brow cheek chin lip tooth tongue knee elbow"
    ).split(),
    "clothing": (
        "shirt pants dress skirt coat hat sock shoe glove tie belt scarf hoodie jacket sweater "
        "bra brief short apron visor"
    ).split(),
    "technology": (
        "phone laptop tablet router modem camera printer scanner keyboard mouse joystick console "
        "monitor speaker headset charger battery cable remote server"
    ).split(),
    "drinks": (
        "water soda juice coffee tea beer wine whisky vodka latte cocoa mocha cider tonic lager "
        "sake mead punch rum cola"
    ).split(),
    "sports": (
        "soccer tennis rugby hockey boxing racing skiing surfing golf cricket fencing archery "
        "bowling cycling judo karate wrestling polo diving badminton"
    ).split(),
    "furniture": (
        "table chair sofa couch shelf desk bed stool cabinet dresser closet bench cupboard cradle "
        "hammock ottoman sideboard vanity bookcase wardrobe"
    ).split(),
    "stationery": (
        "pen pencil ruler eraser paper notebook marker binder envelope folder stapler scissors "
        "highlighter sharpener chalk card clip staple label crayon"
    ).split(),
    "musical instruments": (
        "piano guitar violin cello trumpet trombone saxophone clarinet flute harp drum horn oboe "
        "bassoon banjo organ tuba bugle lyre mandolin"
    ).split(),
    "shapes": (
        "circle square triangle rectangle diamond pentagon hexagon octagon cylinder sphere cube "
        "cone torus rhombus trapezoid ellipse polygon oval star cross"
    ).split(),
    "music genres": (
        "rock pop jazz blues reggae techno hiphop funk disco metal country gospel opera trance "
        "house swing rap soul folk edm"
    ).split(),
    "programming languages": (
        "python java javascript csharp ruby php swift kotlin rust go typescript fortran cobol "
        "julia dart clojure scala perl groovy haskell"
    ).split(),
    "flowers": (
        "rose lily tulip daisy orchid iris violet poppy peony marigold hyacinth lavender "
        "carnation begonia sunflower dahlia zinnia aster cosmos jasmine"
    ).split(),
    "occupations": (
        "doctor lawyer teacher pilot nurse farmer writer actor singer dancer soldier tailor chef "
        "barber driver baker guard clerk banker painter"
    ).split(),
}


def draw_pairs(
    groups: Sequence[Sequence[str]], count: int, rng: np.random.Generator
) -> list[tuple[str, str]]:
    """Pick a group, then two of its words, until there are `count` different pairs."""
    groups = [group for group in groups if len(group) > 1]
    # A few words stand in two categories, so count each pair once. Huge groups have plenty.
    possible = len({frozenset(pair) for group in groups for pair in combinations(group[:200], 2)})
    if possible < count:
        raise ModelprintError(
            f"this tokenizer has only {possible} pairs of single-token words; "
            "lower --probes, or pass --pairs random"
        )
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    while len(pairs) < count:
        group = groups[rng.integers(len(groups))]
        first, second = (group[i] for i in rng.choice(len(group), 2, replace=False))
        pairs.setdefault(frozenset((first, second)), (first, second))
    return list(pairs.values())
