"""The ways in which applications usually prepare a picture."""

from modelprint.media.normalisations import WORDS, Name
from modelprint.media.spec import InputSpec, centre_crops
from modelprint.store.schema import Schema

CROP_SHARES = (0.875, 224 / 232, 0.95, 224 / 236, 0.9)  # those of torchvision and timm


class Pipeline(Schema):
    frame: InputSpec  # the size that it resizes to, and the part that it keeps
    normalisation: Name | None = None  # None for the stated one
    is_bgr: bool = False

    @property
    def framing(self) -> "Pipeline":
        return Pipeline(frame=self.frame)

    def __str__(self) -> str:
        frame = self.frame
        crop = [f"a crop to {frame.crop}"] * (frame.crop < frame.size)
        normalisation = WORDS[self.normalisation] if self.normalisation else "the stated normalisation"
        return ", ".join([f"a resize to {frame.size}", *crop, *["BGR order"] * self.is_bgr, normalisation])


def frames(stated: InputSpec) -> list[InputSpec]:
    """All give the encoder a picture of the same size. The likeliest come first."""
    sizes = [stated.crop, *(int(stated.crop / share + 1e-6) for share in CROP_SHARES)]
    return list(
        dict.fromkeys([stated, *(frame for size in sizes for frame in centre_crops(size, stated.crop))])
    )


def usual(frame: InputSpec, others: list[Name]) -> list[Pipeline]:
    return [
        Pipeline(frame=frame, normalisation=name, is_bgr=is_bgr)
        for is_bgr in (False, True)
        for name in (None, *others)
    ]
