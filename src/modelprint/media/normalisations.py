"""The usual ways to scale a picture's values for an encoder."""

from typing import Annotated, Literal

from pydantic import Field

from modelprint.store.schema import Schema

Name = Literal["imagenet", "none", "half", "clip"]
_Positive = Annotated[float, Field(gt=0)]


class Normalisation(Schema):
    """Of values from 0 to 1, for red, green and blue."""

    mean: tuple[float, float, float]
    std: tuple[_Positive, _Positive, _Positive]

    def is_like(self, other: "Normalisation") -> bool:
        return all(
            abs(a - b) < 1e-4 for a, b in zip(self.mean + self.std, other.mean + other.std, strict=True)
        )

    def line_to(self, other: "Normalisation") -> tuple[list[float], list[float]]:
        """The gain and the offset of each channel that give `other` the same input as this one gets."""
        gains = [theirs / own for own, theirs in zip(self.std, other.std, strict=True)]
        return gains, [b - gain * a for a, b, gain in zip(self.mean, other.mean, gains, strict=True)]


USUAL: dict[Name, Normalisation] = {
    "imagenet": Normalisation(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    "none": Normalisation(mean=(0, 0, 0), std=(1, 1, 1)),
    "half": Normalisation(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    "clip": Normalisation(mean=(0.48145466, 0.4578275, 0.40821073), std=(0.26862954, 0.26130258, 0.27577711)),
}
WORDS: dict[Name, str] = {
    "imagenet": "ImageNet's normalisation",
    "none": "no normalisation",
    "half": "a mean and deviation of 0.5",
    "clip": "CLIP's normalisation",
}
