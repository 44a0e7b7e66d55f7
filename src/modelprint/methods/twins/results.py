"""The conditions and the result of an integrity check."""

from typing import Literal

from pydantic import Field

from modelprint.core.results import Result, Rows
from modelprint.methods.twins.schema import Kind, Output
from modelprint.store.schema import Schema

IntegrityVerdict = Literal["intact", "tampered", "inconclusive"]


class Conditions(Schema):
    beta: float = Field(gt=0, lt=0.5)
    has_controls: bool = True  # a record in format 1 has none, nor has a sheet that lists no near copy


class Tally(Schema):
    agreed: int
    answered: int
    # The share that should agree: at least, on the intact encoder; at most, where these pairs break.
    when_holding: float
    when_broken: float


class Trial(Schema):
    """One pair with both answers, and the likelihood ratios from the pairs of its kind up to it."""

    pair: int
    kind: Kind
    agrees: bool
    holding: float  # evidence that such pairs agree
    broken: float  # and that they do not


class IntegrityResult(Result):
    """Its p-value is under the null "the intact encoder, behind any covered input path"."""

    VERDICTS = ("intact", "tampered")

    kind: Literal["integrity"] = "integrity"
    verdict: IntegrityVerdict
    failures: int
    beta: float
    encoder: str
    output: Output
    pairs: dict[Kind, Tally]
    trials: list[Trial] = Field(repr=False)

    @property
    def subject(self) -> str:
        return self.encoder

    def figures(self) -> Rows:
        rows = [("agree", f"{one.agreed} of {one.answered} {kind} pairs") for kind, one in self.pairs.items()]
        failed = f", of which {self.failures} failed" if self.failures else ""
        return [*rows, ("queries", f"{self.queries}{failed}, seeing {self.output}")]
