"""Secret texts of each kind that deployments are known to break."""

import random
from collections.abc import Sequence

from modelprint.media.words import ADJECTIVES, NOUNS, VERBS
from modelprint.methods.vectors.schema import Category

EACH, PASSAGES = 6, 256
LENGTHS = (40, 80, 160, 320, 640, 1280, 2560, 5120, 10240)  # in words
_SCRIPTS = (
    "дом река утро книга хлеб зима город окно",
    "河 山 书 城市 早晨 面包 冬天 窗户",
    "بيت نهر صباح كتاب خبز شتاء مدينة",
    "été forêt garçon Größe Mädchen señor mañana",
    "σπίτι ποτάμι πρωί βιβλίο ψωμί πόλη",
    "घर नदी सुबह किताब रोटी शहर 🙂",
)


def probes(rng: random.Random) -> list[tuple[Category, str]]:
    found: list[tuple[Category, str]] = []
    for index in range(EACH):
        noun, other, verb = *rng.sample(NOUNS, 2), rng.choice(VERBS)
        found += [
            ("short", f"{rng.choice(ADJECTIVES)} {noun}"),
            ("upper case", _sentence(rng).upper()),
            ("scripts", " ".join(rng.sample(_SCRIPTS[index % len(_SCRIPTS)].split(), 4))),
            (
                "digits",
                f"{rng.randrange(10**6)} {rng.uniform(-99, 99):.3f} {rng.randrange(1900, 2100)}-0{index + 1}",
            ),
            ("code", f"def {verb}_{noun}(x):\n\treturn {{'{other}': x[{rng.randrange(99)}:] + [None]}}"),
        ]
    return found


def passages(own: Sequence[str], rng: random.Random) -> list[tuple[Category, str]]:
    """Ours fall into topics, so that they have neighbours as real ones do."""
    if own:
        return [("passage", text) for text in rng.sample(own, min(len(own), 3 * PASSAGES))]
    topics, made = [rng.sample(NOUNS, 6) for _ in range(PASSAGES // 16)], dict[str, None]()
    while len(made) < PASSAGES:
        topic = rng.choice(topics)
        made[" ".join(_sentence(rng, topic) for _ in range(rng.randint(1, 3)))] = None
    return [("passage", text) for text in made]


def of_length(words: int, rng: random.Random) -> str:
    """Each part has a topic of its own, so that cutting the end off changes its meaning."""
    text: list[str] = []
    while len(text) < words:
        topic = rng.sample(NOUNS, 3)
        text += " ".join(_sentence(rng, topic) for _ in range(max(1, words // 40))).split()
    return " ".join(text[:words])


def respaced(text: str, rng: random.Random) -> str:
    """Another text to a cache, and the same one to a tokenizer that splits at white space."""
    return text.replace(" ", " " * rng.randint(2, 200), 1)


def _sentence(rng: random.Random, nouns: Sequence[str] = NOUNS) -> str:
    first, second, third = rng.sample(nouns, 3)
    return f"The {rng.choice(ADJECTIVES)} {first} {rng.choice(VERBS)} the {second} near the {third}."
