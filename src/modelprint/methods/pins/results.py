"""The result of checking a language model's pin."""

from typing import Literal

from pydantic import Field

from modelprint.core.results import Rows
from modelprint.core.sameness import Estimate, SamenessResult
from modelprint.methods.pins.schema import Shows, Way

Change = Literal["noise", "8-bit", "4-bit", "fine-tune", "another model", "template", "mixed", "unclear"]
SEEING = {"top-k": "log-probabilities", "greedy": "text at temperature 0", "samples": "sampled text"}


class PinResult(SamenessResult):
    kind: Literal["sameness"] = "sameness"
    change: Change | None = None
    share: Estimate | None = None  # of requests that go to another model
    way: Way
    shows: Shows
    answered: int
    differed: int  # by more than noise explains
    evidence: list[float] = Field(default_factory=list, repr=False)  # for a change, after each answer

    def own_figures(self) -> Rows:
        route = "raw text" if self.way == "raw" else "chat"
        rows = [("share", f"{self.share:.0%} of requests")] if self.share else []
        counted = (
            f"{self.differed} of {self.answered} are far from the pinned ones"
            if self.evidence
            else str(self.answered)
        )
        return [*rows, ("answers", f"{counted}, from {SEEING[self.shows]}, by {route}")]
