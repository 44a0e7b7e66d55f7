"""The conditions and the result of a lineage check."""

from typing import Literal

from pydantic import Field, JsonValue

from modelprint.core.results import Result, Rows
from modelprint.neurons import wording
from modelprint.neurons.evidence import Evidence
from modelprint.store.schema import ModelIdentity, Schema
from modelprint.targets.dialects import Setup
from modelprint.targets.observations import Access, Route

LineageVerdict = Literal["derived", "not-detected", "inconclusive"]


class Scores(Schema):
    suspect: float
    threshold: float
    base: float
    quantised_base: float | None
    parent: float | None
    controls: list[tuple[str, float]]


class ProbeScore(Schema):
    suspect: float | None  # None if it gave no answer
    base: float
    controls: float  # their mean


class InterimAnalysis(Schema):
    """One stage of a sequential test."""

    probes: int
    threshold: float


class WeightFinding(Schema):
    """What the suspect's weights showed, on their own share of alpha."""

    verdict: LineageVerdict
    p_value: float
    test: Literal["order", "search"]
    evidence: Evidence = Field(repr=False)


class LineageResult(Result):
    """Its p-value is under the null "an independent model like the controls"."""

    VERDICTS = ("derived", "not-detected")

    kind: Literal["lineage"] = "lineage"
    verdict: LineageVerdict
    access: Access
    route: Route = "raw"  # "chat" if no probe could get through
    base: str
    scores: Scores | None = None  # None when the suspect gave no usable answers
    weights: WeightFinding | None = None  # None if they were not read
    looks: list[InterimAnalysis] = Field(default_factory=list, repr=False)
    probes: list[ProbeScore] = Field(default_factory=list, repr=False)

    @property
    def subject(self) -> str:
        return self.base

    @property
    def seen(self) -> str:
        return "only chat replies" if self.route == "chat" else str(self.access)

    def figures(self) -> Rows:
        rows = []
        if scores := self.scores:
            controls = [score for _, score in scores.controls]
            parent = "" if scores.parent is None else f", parent {scores.parent:.2f}"
            known = f"controls {min(controls):.2f} to {max(controls):.2f}{parent}, base {scores.base:.2f}"
            rows.append(("score", f"{scores.suspect:.2f} (threshold {scores.threshold:.2f}; {known})"))
        rows += wording.figures(self.weights.evidence, self.weights.verdict) if self.weights else []
        return [*rows, ("queries", f"{self.queries}, seeing {self.seen}")]


class Conditions(Schema):
    """How the suspect is asked, and how much it shows."""

    access: Access
    z: float | None = Field(default=None, ge=0)
    setup: Setup | None = None  # of an endpoint
    model: ModelIdentity | None = (
        None  # of a local one; only in a record, as hashing the weights takes a while
    )
    weights: Evidence | None = None  # of a local one, against the base's sketch
    has_controls: bool = True  # a record in format 1 has only the sanity prompts
    retired: JsonValue = None  # what such a record holds for a test that is no longer run
