"""A few neurons of each of a model's layers: all that it takes to recognise that model in another."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from modelprint.store.schema import Schema

CHANNELS = ANCHORS = 256
MOST_BLOCKS = 1024

Place = Annotated[int, Field(ge=0, lt=1 << 31)]


class Sketch(Schema):
    """A `Sample` as it is stored. Its arrays are in base64; a neuron's row is scaled to signed bytes."""

    is_text: bool
    is_named: bool
    width: int = Field(ge=1)
    layers: list[Place] = Field(min_length=1, max_length=MOST_BLOCKS, repr=False)
    places: list[Place] = Field(min_length=1, max_length=64, repr=False)
    structure: float
    anchors: list[str] = Field(max_length=ANCHORS, repr=False)
    anchor_places: list[Place] = Field(max_length=ANCHORS, repr=False)
    weights: str = Field(repr=False)
    responses: str = Field(repr=False)
    gram: str = Field(repr=False)  # in float16

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        neurons, anchors = len(self.layers) * len(self.places), len(self.anchor_places)
        sizes = (
            (self.weights, neurons * CHANNELS),
            (self.responses, neurons * anchors),
            (self.gram, 2 * anchors**2),
        )
        if len(self.anchors) not in (0, anchors) or any(len(text) != (n + 2) // 3 * 4 for text, n in sizes):
            raise ValueError("the sketch's arrays do not have its shape")
        return self
