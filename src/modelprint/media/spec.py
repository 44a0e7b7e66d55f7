"""The files that an encoder takes."""

from typing import Literal

from pydantic import Field

from modelprint.store.schema import Schema


class InputSpec(Schema):
    modality: Literal["image", "speech"]
    size: int = Field(ge=8, le=1_000_000)  # of a file: pixels along a side, or samples
    crop: int = Field(ge=8)  # the part that the encoder sees
    sample_rate: int | None = None
    offset: int | None = Field(
        default=None, ge=0
    )  # of the crop, where it is not half the margin, rounded down

    @property
    def start(self) -> int:
        """The first row and column of the crop."""
        return (self.size - self.crop) // 2 if self.offset is None else self.offset

    @property
    def suffix(self) -> str:
        return ".png" if self.modality == "image" else ".wav"


def centre_crops(size: int, crop: int) -> list[InputSpec]:
    """Where the margin is odd, torchvision rounds half of it to an even number, and transformers down."""
    offsets = dict.fromkeys([round((size - crop) / 2), (size - crop) // 2])
    return [
        InputSpec(modality="image", size=size, crop=crop, offset=offset if 2 * offset > size - crop else None)
        for offset in offsets
    ]
