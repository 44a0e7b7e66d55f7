"""The constants of the test from transcripts, and the clips and questions that it asks for.

Along the blend of two stored clips, the published recogniser's transcript changes at a boundary. Distances
from it are in *shifts*: the standard deviation by which the reference change of the weights would move it.
"""

import hashlib
from typing import Literal, Self

from pydantic import Field, JsonValue

from modelprint.core.transcript import Query
from modelprint.store.schema import Schema, Share

BLENDS_FOR_A_PAIR = 4  # of the recipe's exact pairs; many a boundary is of no use
# louder, padded: twice the level, and silence at the end. rumble, whistle: a push in the outermost bands.
Edit = Literal["louder", "padded", "rumble", "whistle"]
Topic = Literal["boundary", "edits", "twin"]


class SpokenRule(Schema):
    margin: float = Field(default=0.25, gt=0)  # of the clips on either side of the published boundary
    holds_when_same: Share = 0.9
    holds_when_changed: Share = 0.2  # which follows from the margin
    give_up: Share = 0.02  # evidence for the published recogniser
    foreign_after: int = Field(default=4, ge=1)  # boundaries with neither of the published transcripts

    reaches: tuple[float, ...] = Field(default=(1, 2, 4), max_length=9)  # for the application's boundary
    width: float = Field(default=1 / 128, ge=1e-4)  # to which that is found
    least_margin: float = Field(default=0.03, gt=0)  # of twins, and of the plain clips that test for noise
    # A changed head that moves a boundary by some offset moves a twin by about that, times the twin's gap.
    stretch: float = Field(default=8.0, gt=0)  # their ratio has a Cauchy's tails, of which this leaves 8%
    least_offset: float = Field(default=1.5, gt=0)
    most_noisy: int = Field(default=3, ge=1)  # boundaries
    most_twins: int = Field(default=12, ge=1, le=100)
    strays_when_intact: Share = 0.1
    strays_when_changed: Share = 0.7
    coarsest: float = Field(default=0.008, gt=0)  # the resolution of a twin that counts for `intact`
    found_from: float = Field(default=2.6, gt=0)  # margins: an opening that strays so often


class Boundary(Schema):
    low: str  # the transcripts on its two sides
    high: str


class Placed(Schema):
    """A new twin of the clip at the application's boundary."""

    gap: float = Field(ge=0)  # in the frames that decide, as a share of their length
    opening: float = Field(gt=0)  # what the reference change would move it by
    transcripts: tuple[str, str]  # the published recogniser's, with the twin moved to either side


class Clip(Schema):
    pair: str  # the key of its blend
    seed: int
    offset: float = 0  # from the published boundary
    edit: Edit | None = None
    is_twin: bool = False
    margin: float = 0  # a further offset, after any edit or twin

    @classmethod
    def of(cls, query: Query) -> Self | None:
        return cls.model_validate(query.settings["clip"]) if "clip" in query.settings else None

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def sides(self, margin: float) -> list[Self]:
        return [self.but(margin=-margin), self.but(margin=margin)]

    def query(self, item: int) -> Query:
        name = f"f{hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]}.wav"
        return Query(name=name, role="secret", text=name, item=item, settings={"clip": self.model_dump()})

    def question(self, topic: Topic, item: int) -> Query:
        """For this side, not for the application."""
        settings: dict[str, JsonValue] = {"clip": self.model_dump(), "topic": topic}
        return Query(name=f"{topic} {item}", role="preflight", text=topic, item=item, settings=settings)
