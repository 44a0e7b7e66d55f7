"""The files that an encoder takes."""

from typing import Literal

from pydantic import Field

from modelprint.store.schema import Schema


class InputSpec(Schema):
    modality: Literal["image", "speech"]
    size: int = Field(ge=8, le=1_000_000)  # of a file: pixels along a side, or samples
    crop: int = Field(ge=8)  # the part that the encoder sees
    sample_rate: int | None = None

    @property
    def suffix(self) -> str:
        return ".png" if self.modality == "image" else ".wav"
