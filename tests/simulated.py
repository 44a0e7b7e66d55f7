"""An integrity fingerprint whose pictures spell their own names, and applications that answer by rule."""

import io
import random
from functools import cache

from PIL import Image

import modelprint
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.build import interleaved
from modelprint.methods.twins.schema import Pair, Rates, TwinRecipe, TwinRule
from modelprint.store.schema import ModelIdentity

RATES = {
    "sensitive": Rates(tolerance=0.1, intact_disagreement=0.04, tampered_agreement=0.4),
    "weight-robust": Rates(tolerance=0.3, intact_disagreement=0.2, tampered_agreement=0.15),
    "preprocessing-robust": Rates(tolerance=0.5, intact_disagreement=0.3, tampered_agreement=0.1),
}
COUNTS = {"sensitive": 20, "weight-robust": 12, "preprocessing-robust": 16}
SIZE = 8

# The chance that the encoder tells each kind of pair's two files apart.
INTACT = {"sensitive": 0.02, "weight-robust": 0.02, "preprocessing-robust": 0.02}
EXACT = dict.fromkeys(INTACT, 0)
LIGHT = {"sensitive": 0.6, "weight-robust": 0.1, "preprocessing-robust": 0.1}
OTHER_PATH = {"sensitive": 1.0, "weight-robust": 0.85, "preprocessing-robust": 0.3}
SWAPPED = {"sensitive": 1.0, "weight-robust": 1.0, "preprocessing-robust": 1.0}


def picture(name):
    file = io.BytesIO()
    Image.frombytes("RGB", (SIZE, SIZE), name.encode().rjust(3 * SIZE * SIZE)).save(file, "PNG")
    return file.getvalue()


@cache
def name_of(content):
    """[kind, index, side]. Like a real encoder, it is blind to a change of the first pixel."""
    return Image.open(io.BytesIO(content)).tobytes()[3:].decode().split()


def fingerprint(counts=COUNTS, rates=RATES, recipe=None):
    recipe = recipe or TwinRecipe()
    return modelprint.IntegrityFingerprint(
        seed=0,
        encoder=ModelIdentity(name="encoder", digest="0"),
        input=InputSpec(modality="image", size=SIZE, crop=SIZE),
        recipe=recipe,
        rule=TwinRule.of(recipe.method),
        pairs=interleaved(
            [
                Pair(kind=kind, files=(picture(f"{kind} {index} a"), picture(f"{kind} {index} b")))
                for kind, count in counts.items()
                for index in range(count)
            ]
        ),
        rates={"labels": rates, "scores": rates},
        covered={"labels": ["noise"], "scores": ["noise"]},
    )


def embedding(splits, seed, content):
    """A generator that two files share if the encoder sees them as one."""
    kind, index, side = name_of(content)
    apart = random.Random(f"{seed} {kind} {index}").random() < splits[kind]
    return random.Random(f"label {seed} {kind} {index} {side if apart else ''}")


def application(splits, seed, shares=(1,) * 10):
    """Deterministic. `shares` are how often each label is given."""

    def classify(content):
        return f"class {embedding(splits, seed, content).choices(range(len(shares)), shares)[0]}"

    return classify


swapped = application(SWAPPED, 0)
