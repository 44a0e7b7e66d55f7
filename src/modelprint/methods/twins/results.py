"""The conditions and the result of an integrity check."""

from typing import Literal

from pydantic import Field

from modelprint.core.results import Result, Rows
from modelprint.methods.twins.exact.schema import REFERENCE_CHANGE
from modelprint.methods.twins.schema import Kind, Output
from modelprint.store.schema import Schema

IntegrityVerdict = Literal["intact", "tampered", "inconclusive"]


class Conditions(Schema):
    beta: float = Field(gt=0, lt=0.5)
    has_controls: bool = True  # a record in format 1 has none, nor has a sheet that lists no near copy
    takes_new_files: bool = True  # a sheet does not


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


class Comparison(Schema):
    """One exact pair, or one site of new twins at a boundary."""

    preprocessing: str
    pair: int
    agrees: bool
    # With scores: the distances between the answers, as shares of the decoy's.
    twins: float | None = None
    near_twins: float | None = None


class IntegrityResult(Result):
    """Its p-value is under the null "the intact encoder, behind any covered preprocessing"."""

    VERDICTS = ("intact", "tampered")

    kind: Literal["integrity"] = "integrity"
    verdict: IntegrityVerdict
    failures: int
    beta: float
    encoder: str
    output: Output
    # For `intact`: the smallest random change of the weights that the check would have found, as a share
    # of their size. 1 stands for a swap.
    resolution: float | None = None
    preprocessing: str | None = None  # under which exact twins agreed
    comparisons: list[Comparison] = Field(default_factory=list, repr=False)
    boundaries: list[bool] = Field(default_factory=list)  # in speech: whether each was the published one
    pairs: dict[Kind, Tally] = Field(default_factory=dict)  # loose ones
    trials: list[Trial] = Field(default_factory=list, repr=False)

    @property
    def subject(self) -> str:
        return self.encoder

    def figures(self) -> Rows:
        rows = [("agree", f"{one.agreed} of {one.answered} {kind} pairs") for kind, one in self.pairs.items()]
        if self.boundaries:
            held = f"{sum(self.boundaries)} of {len(self.boundaries)}"
            rows.append(("agree", f"{held} boundaries between transcripts, with the published recogniser"))
        for preprocessing in dict.fromkeys(one.preprocessing for one in self.comparisons):
            own = [one.agrees for one in self.comparisons if one.preprocessing == preprocessing]
            rows.append(("agree", f"{sum(own)} of {len(own)} exact pairs, for {preprocessing}"))
        failed = f", of which {self.failures} failed" if self.failures else ""
        return [*rows, ("queries", f"{self.queries}{failed}, seeing {self.output}")]


def in_words(resolution: float) -> str:
    if resolution >= 1:
        return "This check would have found a swapped encoder, but not a lighter change."
    return (
        f"This check would have found random changes of about {100 * resolution:.2g}% to the weights; "
        f"INT8 makes {100 * REFERENCE_CHANGE:g}% or more."
    )
