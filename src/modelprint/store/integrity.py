"""The contents of an integrity fingerprint."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modelprint.store.schema import Manifest, Method, ModelIdentity, Schema

MAX_PAIRS = 2000

# sensitive: agrees only on the intact encoder, behind the expected input path.
# weight-proof: agrees under light tampering, but not behind another path.
# path-proof: agrees behind other paths, but not on another encoder.
Kind = Literal["sensitive", "weight-proof", "path-proof"]
KINDS: tuple[Kind, ...] = ("sensitive", "weight-proof", "path-proof")
Output = Literal["labels", "scores"]
Share = Annotated[float, Field(ge=0, le=1)]
PathStep = Annotated[
    str,
    Field(
        pattern=r"^(jpeg:([1-9]\d?|100)|resize:[1-9]\d{1,3}(:(bilinear|bicubic|lanczos))?|resample:[1-9]\d{3,4})$"
    ),
]


class InputSpec(Schema):
    modality: Literal["image", "speech"]
    size: int = Field(ge=8, le=1_000_000)  # of a file: pixels along a side, or samples
    crop: int = Field(ge=8)  # the part that the encoder sees
    sample_rate: int | None = None

    @property
    def suffix(self) -> str:
        return ".png" if self.modality == "image" else ".wav"


class TwinRecipe(Schema):
    """How pairs are made. `TwinRecipe()` is the default method, and `TwinRecipe.paper()` the paper's."""

    method: Method = "default"
    pairs: int = Field(
        default=28, ge=3, le=MAX_PAIRS // 3
    )  # sensitive ones; the other kinds are in proportion
    steps: int = Field(default=150, ge=1)
    epsilon: float | None = Field(default=None, gt=0, le=1)  # None: 16/255 for images, 0.02 for speech
    learning_rate: float | None = Field(default=None, gt=0)  # None: in proportion to epsilon
    batch: int | None = Field(default=None, ge=1)  # None: as memory allows
    input_path: tuple[PathStep, ...] = ()  # what the application does before the encoder's preprocessing

    # The paper's method.
    importance: bool = True
    similarity_band: tuple[Share, Share] = (0.8, 0.999)

    @classmethod
    def paper(cls) -> Self:
        return cls(method="paper", pairs=53, steps=1000, learning_rate=1e-3)


class Pair(Schema):
    kind: Kind
    files: tuple[bytes, bytes] = Field(exclude=True, repr=False)  # stored beside the manifest


class Rates(Schema):
    """How one kind of pair behaves, for one kind of output."""

    tolerance: float = Field(ge=0)  # scores agree within this share of the distance between unrelated inputs
    slip: float = Field(gt=0, lt=1)  # disagreement where it should agree
    leak: Share  # agreement beyond chance where it should not


class IntegrityFingerprint(Manifest):
    kind: Literal["integrity"] = "integrity"
    encoder: ModelIdentity
    input: InputSpec
    recipe: TwinRecipe
    pairs: list[Pair] = Field(min_length=1, max_length=MAX_PAIRS, repr=False)
    rates: dict[Output, dict[Kind, Rates]]
    covered: dict[Output, list[str]]  # the tamperings for which the miss rate is bounded
    sharpened_on: str | None = None

    def count(self, kind: Kind) -> int:
        return sum(pair.kind == kind for pair in self.pairs)

    @property
    def size(self) -> int:
        return len(self.pairs)

    def items(self) -> list[tuple[str, object]]:
        return [(pair.kind, [hashlib.sha256(file).hexdigest() for file in pair.files]) for pair in self.pairs]

    def take(self, indices: Sequence[int]) -> Self:
        return self.model_copy(update={"pairs": [self.pairs[index] for index in indices]})

    def summary(self, *, reveal: bool = False) -> dict[str, object]:
        """A description for JSON. The seed is left out unless revealed."""
        summary = self.model_dump(mode="json", exclude={"pairs", "excerpt", *["seed"] * (not reveal)})
        return summary | {"method": self.recipe.method, "pairs": {kind: self.count(kind) for kind in KINDS}}

    @model_validator(mode="after")
    def _is_calibrated(self) -> Self:
        kinds = {pair.kind for pair in self.pairs} | {"sensitive"}
        for output in ("labels", "scores"):
            if output not in self.covered or not kinds <= self.rates.get(output, {}).keys():
                raise ValueError("every kind of pair needs its rates")
        return self
