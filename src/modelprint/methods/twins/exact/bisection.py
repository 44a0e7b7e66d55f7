"""Find where an application's label changes, along lines of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from modelprint.core.protocols import Steps
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.comparison import label
from modelprint.methods.twins.exact.asking import Asker
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import BLEND_STEPS, Blend, Rendition

Label = tuple[str, ...]


class LostError(Exception):
    """A request failed, so this boundary is of no more use."""


@dataclass
class Line:
    """Pictures by their position: along a blend, or along the dial at one point of a blend.

    The label is `inner` at `low`, and another at `high`. That may be the smaller of the two.
    """

    asker: Asker[Rendition]
    origin: Rendition
    inner: Rendition  # a picture with the label of the low side; a reply's reading may change with later ones
    low: int
    high: int
    is_dial: bool = False

    @property
    def direction(self) -> int:
        return 1 if self.high > self.low else -1

    def at(self, position: int) -> Rendition:
        if self.is_dial:
            return self.origin.but(dial=position)
        assert self.origin.blend
        return self.origin.but(blend=self.origin.blend.model_copy(update={"position": position}))

    def beside(self, margin: int) -> Rendition:
        """A positive margin is on the high side."""
        return self.at((self.low + self.high) // 2 + self.direction * margin)

    def are_high(self, renditions: Sequence[Rendition]) -> Steps[list[bool]]:
        inner, *labels = yield from labels_of(self.asker, [self.inner, *renditions])
        return [one != inner for one in labels]

    def narrow(self, width: int) -> Steps[None]:
        while abs(self.high - self.low) > width:
            middle = (self.low + self.high) // 2
            (is_high,) = yield from self.are_high([self.at(middle)])
            self.low, self.high = (self.low, middle) if is_high else (middle, self.high)

    def holds(self, **changes: object) -> Steps[bool]:
        """Whether both ends keep their labels."""
        sides = yield from self.are_high([self.at(end).but(**changes) for end in (self.low, self.high)])
        return sides == [False, True]

    def labels(self) -> Steps[set[Label]]:
        return set((yield from labels_of(self.asker, [self.at(self.low), self.at(self.high)])))


def labels_of(asker: Asker[Rendition], renditions: Sequence[Rendition]) -> Steps[list[Label]]:
    answers = yield from asker.ask(renditions)
    if not all(answers):
        raise LostError
    return [label(answer) for answer in answers if answer]


class Blends:
    """Lines between stored pictures that get different labels, in one frame."""

    def __init__(self, asker: Asker[Rendition], frame: InputSpec, edit: str | None = None) -> None:
        self.asker, self.frame, self.edit = asker, frame, edit
        # Loose pairs look most like the application's inputs.
        self.items = [item for item, name in enumerate(asker.labels) if not name.startswith("exact")]
        self.items += [item for item, name in enumerate(asker.labels) if name.endswith("/stated")]
        self.seen, self.used = 0, set[tuple[str, str]]()

    def next_line(self, avoiding: set[Label], most: int) -> Steps[Line | None]:
        """A new one whose ends have none of these labels, from up to `most` pictures."""
        for count in range(max(2, self.seen), min(most, len(self.items)) + 1):
            self.seen, ends = count, list(map(self._end, self.items[:count]))
            answers = yield from self.asker.ask(ends)
            known = [(end, label(answer)) for end, answer in zip(ends, answers, strict=True) if answer]
            for (first, one), (second, other) in combinations(known, 2):
                if (
                    one != other
                    and not {one, other} & avoiding
                    and (first.pair, second.pair) not in self.used
                ):
                    self.used.add((first.pair, second.pair))
                    assert first.blend
                    origin = first.but(blend=first.blend.model_copy(update={"other": second.pair}))
                    return Line(self.asker, origin, first, 0, BLEND_STEPS)
        return None

    def _end(self, item: int) -> Rendition:
        key = self.asker.key(item)
        blend = Blend(other=key, texture=self.asker.check.terms.seed)
        return Rendition(pair=key, pipeline=Pipeline(frame=self.frame), blend=blend).but(edit=self.edit)
