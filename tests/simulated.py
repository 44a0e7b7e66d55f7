"""An integrity fingerprint whose files name themselves, and applications that answer them by rule."""

import random

import modelprint
from modelprint.integrity.build import interleaved
from modelprint.store.integrity import InputSpec, Pair, Rates, TwinRecipe
from modelprint.store.schema import ModelIdentity

RATES = {
    "sensitive": Rates(tolerance=0.1, slip=0.04, leak=0.4),
    "weight-proof": Rates(tolerance=0.3, slip=0.2, leak=0.15),
    "path-proof": Rates(tolerance=0.5, slip=0.3, leak=0.1),
}
COUNTS = {"sensitive": 20, "weight-proof": 12, "path-proof": 16}

# The chance that the encoder tells each kind of pair's two files apart.
INTACT = {"sensitive": 0.02, "weight-proof": 0.02, "path-proof": 0.02}
LIGHT = {"sensitive": 0.6, "weight-proof": 0.1, "path-proof": 0.1}
OTHER_PATH = {"sensitive": 1.0, "weight-proof": 0.85, "path-proof": 0.3}
SWAPPED = {"sensitive": 1.0, "weight-proof": 1.0, "path-proof": 1.0}


def fingerprint(counts=COUNTS, rates=RATES, recipe=None):
    return modelprint.IntegrityFingerprint(
        seed=0,
        encoder=ModelIdentity(name="encoder", digest="0"),
        input=InputSpec(modality="image", size=16, crop=16),
        recipe=recipe or TwinRecipe(),
        pairs=interleaved(
            [
                Pair(kind=kind, files=(f"{kind} {index} a".encode(), f"{kind} {index} b".encode()))
                for kind, count in counts.items()
                for index in range(count)
            ]
        ),
        rates={"labels": rates, "scores": rates},
        covered={"labels": ["noise"], "scores": ["noise"]},
    )


def application(splits, seed, shares=(1,) * 10):
    """Deterministic. `shares` are how often each label is given."""

    def classify(content):
        kind, index, side = content.decode().split()
        apart = random.Random(f"{seed} {kind} {index}").random() < splits[kind]
        rng = random.Random(f"label {seed} {kind} {index} {side if apart else ''}")
        return f"class {rng.choices(range(len(shares)), shares)[0]}"

    return classify


swapped = application(SWAPPED, 0)
