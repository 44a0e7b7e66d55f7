"""The contents of an embedding model's pin, and the result of checking it.

A *gap* is the distance between two vectors, once each has a length of 1.
"""

from typing import Literal

from pydantic import Field

from modelprint.core.results import Rows
from modelprint.core.sameness import Estimate, PinnedModel, SamenessResult
from modelprint.store.schema import (
    MAX_ITEMS,
    Rule,
    Schema,
    Share,
)

RULE = "vectors/1"
# passage: ordinary text, which stands for an index. long: a length within the window. beyond: one past it.
Category = Literal["short", "upper case", "scripts", "digits", "code", "passage", "long", "beyond"]
ODD: tuple[Category, ...] = ("upper case", "scripts", "digits", "code")
Change = Literal[
    "noise",
    "8-bit",
    "4-bit",
    "another model",
    "dimension",
    "normalisation",
    "prefix",
    "window",
    "some inputs",
]


class Text(Schema):
    """Vectors are float32 in base64."""

    category: Category
    text: str = Field(max_length=200_000)
    vector: str
    in_8_bits: str | None = None  # from weights, like the next two
    in_whole_window: str | None = None  # where engines may read further than the model's makers do
    prefixed: dict[str, str] = Field(default_factory=dict)


class VectorRule(Rule):
    name: str = RULE
    beta: float = Field(default=0.01, gt=0, lt=0.5)
    batch: int = Field(default=32, ge=8)  # texts in a request, which is TEI's default limit
    passages: int = Field(default=64, ge=8)  # that a check embeds
    repeats: int = Field(default=6, ge=0)  # texts that it embeds twice, in different requests
    neighbours: int = Field(default=10, ge=1)

    allowance_quantile: Share = 0.75
    allowance_margin: float = Field(default=1.25, ge=1)
    least_allowance: float = Field(default=0.003, gt=0)
    past_allowance: Share = 0.3  # the chance of that, for an honest answer
    far_from: float = Field(default=4.0, gt=1)  # allowances
    far_chance: Share = 1e-4
    nearer_copy: Share = 0.3  # the chance that noise leaves a vector nearer to the 8-bit copy's
    length_tolerance: float = Field(default=0.02, gt=0)  # of a vector's length, as a share


class VectorPin(PinnedModel):
    ITEMS, LABEL = "texts", "category"

    kind: Literal["embeddings"] = "embeddings"
    rule: VectorRule = VectorRule()
    dimension: int = Field(ge=2)
    noise: list[float] = Field(
        min_length=1, max_length=MAX_ITEMS
    )  # gaps to its 16-bit copy, or between repeats
    copies: dict[Literal["8-bit", "4-bit"], float] = Field(default_factory=dict)  # their median gaps
    has_own_passages: bool = False
    ignores_spacing: bool = False  # so that a check can get past a cache
    texts: list[Text] = Field(max_length=MAX_ITEMS, repr=False)


class Conditions(Schema):
    beta: float = Field(gt=0, lt=0.5)


class VectorResult(SamenessResult):
    kind: Literal["embeddings"] = "embeddings"
    change: Change | None = None
    noise_floor: float | None = None  # the gap between two answers to one text, in this check
    # Of a new query's nearest neighbours in an index of the pinned vectors, the share that it had before.
    overlap: Estimate | None = None
    indexed: int = 0  # passages
    gaps: dict[Category, float] = Field(default_factory=dict)  # the median of each kind of text

    def own_figures(self) -> Rows:
        rows = [("noise", f"{self.noise_floor:.2g} between repeats")] if self.noise_floor is not None else []
        if self.overlap:
            rows.append(
                ("overlap", f"{self.overlap:.0%} of nearest neighbours, among {self.indexed} passages")
            )
        return rows
