"""Every file of a check with exact pairs, described so that a replay can name it without making it."""

import hashlib
from typing import Literal, Self

from modelprint.core.transcript import Query, Role
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.store.schema import Schema

BLEND_STEPS = 1 << 16
DIAL_STEPS = 4  # move the embedding as far along the dial's direction as a near twin typically does
Filter = Literal["nearest", "bicubic", "bilinear", "lanczos"]
FILTERS: tuple[Filter, ...] = ("bicubic", "bilinear", "nearest", "lanczos")

# Asks this side, not the application, whether new twins can be made.
ENCODER_QUERY = Query(name="encoder", role="preflight", text="encoder")


class Blend(Schema):
    other: str  # the key of the pair whose first picture is the far end
    position: int = 0  # of BLEND_STEPS
    texture: int  # a seed


class Rendition(Schema):
    """The steps are applied in this order."""

    pair: str  # its key
    side: int = 0
    pipeline: Pipeline
    blend: Blend | None = None
    dial: int = 0  # single levels, changed along the gradient of the blend's direction
    twin: Literal["exact", "rough"] | None = None  # a new picture with the embedding of the one so far
    push: int = 0  # its start leans this way along the gradient under the stated preprocessing
    noise: Literal["near", "mirrored", "decoy", "dither", "detail"] | None = None
    # margin: a change that the pipeline drops. ring: the outermost pixels that it keeps.
    # enlarged: twice the size. A filter: that, resized back.
    edit: Literal["margin", "ring", "enlarged"] | Filter | None = None
    draw: int = 0  # tells apart twins, noise, edits and repeats

    @classmethod
    def of(cls, query: Query) -> Self | None:
        return cls.model_validate(query.settings) if "pipeline" in query.settings else None

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def query(self, item: int) -> Query:
        role: Role = "negative" if self.noise == "decoy" else "positive" if self.noise else "secret"
        name = self.file_name()
        return Query(
            name=name, role=role, text=name, item=item, settings=self.model_dump(exclude_defaults=True)
        )

    def file_name(self) -> str:
        """It reveals nothing."""
        return f"f{hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]}.png"
