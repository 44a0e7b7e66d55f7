"""What the tests with scores and with labels share: their answers so far, and the form of their findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from modelprint.core.protocols import Steps
from modelprint.core.results import ControlOutcome
from modelprint.core.transcript import Exchange
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import ENCODER_QUERY, Rendition
from modelprint.methods.twins.interpretation import answer_of, interpreted
from modelprint.methods.twins.results import Comparison
from modelprint.methods.twins.schema import Pair
from modelprint.methods.twins.spoken.schema import Clip
from modelprint.methods.twins.uploads import TwinCheck
from modelprint.store import commitment
from modelprint.targets.observations import Answer

File = TypeVar("File", Rendition, Clip)


class ChannelError(Exception):
    """The answers can settle nothing, under any preprocessing. Its text is the reason."""


@dataclass(frozen=True)
class Finding:
    """Of twins that were made for one preprocessing."""

    outcome: Literal["agree", "differ", "unsure"]
    p_value: float = 1.0
    resolution: float | None = None
    reason: str = ""  # where the outcome's usual one does not fit
    is_blunt: bool = False  # the scores show too little, and labels may do better
    is_final: bool = False  # no other preprocessing would fare better


class Route(Protocol):
    comparisons: list[Comparison]

    def compare(self, pipeline: Pipeline) -> Steps[Finding]: ...

    def controls(self) -> list[ControlOutcome]:
        """Of a check that is about to give a verdict."""

    def rules_out(self, pipeline: Pipeline) -> Steps[bool]:
        """A quick look, after `compare` under the same frame. False leaves the question open."""

    def is_unseen(self, frame: InputSpec, edit: Literal["margin", "ring"]) -> Steps[bool | None]:
        """Whether the edit leaves the answers exactly as they were. None if that cannot be told."""

    def resizes_to(self, frame: InputSpec) -> Steps[bool]:
        """Whether a larger picture gets the answer that it does once we have resized it."""


class Asker(Generic[File]):
    def __init__(self, check: TwinCheck) -> None:
        self.check, self.rule = check, check.fingerprint.rule
        labels = commitment.labels(check.fingerprint)
        self.labels = [labels[position] for position in check.terms.window.positions]
        self.items: dict[str, int] = {}  # by their keys
        self._keys: dict[int, str] = {}
        self.exchanges: dict[File, Exchange] = {}
        self._read: dict[File, Answer | None] = {}
        self.answers: dict[File, Answer | None] = {}

    def pair(self, item: int) -> Pair:
        self.check.holds(item)
        return self.check.fingerprint.pairs[self.check.index_of[item]]

    def key(self, item: int) -> str:
        if item not in self._keys:
            self._keys[item] = self.pair(item).key
            self.items[self._keys[item]] = item
        return self._keys[item]

    def ask(self, renditions: Sequence[File]) -> Steps[list[Answer | None]]:
        """Nothing is asked twice."""
        if new := [one for one in dict.fromkeys(renditions) if one not in self.exchanges]:
            exchanges = yield [one.query(self.items[one.pair]) for one in new]
            self.exchanges |= dict(zip(new, exchanges, strict=True))
            self._read |= dict(zip(new, map(answer_of, exchanges), strict=True))
            self.answers = interpreted(
                self._read, self.rule, speech=self.check.fingerprint.input.modality == "speech"
            )
            if self.rule.is_failing(self.failures, len(self.answers)):
                raise ChannelError("Most requests failed.")
        return [self.answers[one] for one in renditions]

    def obstacle(self) -> Steps[str | None]:
        """Why no new twins can be made, if they cannot."""
        if not self.check.conditions.takes_new_files:
            return "a sheet cannot take them"
        if self.check.fingerprint.recipe.input_path:
            return "they cannot be placed behind a declared input path"
        (exchange,) = yield [ENCODER_QUERY]
        return None if exchange.reply is None else str(exchange.reply)

    @property
    def failures(self) -> int:
        return sum(answer is None for answer in self.answers.values())
