"""The result of a check, as `verify --json` prints it. It holds no secret."""

from typing import Annotated, Literal

from pydantic import Field

from modelprint.store.commitment import Window
from modelprint.store.integrity import Kind, Output
from modelprint.store.observations import Access, Route
from modelprint.store.schema import Method, Schema

LineageVerdict = Literal["derived", "not-detected", "inconclusive"]
IntegrityVerdict = Literal["intact", "tampered", "inconclusive"]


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


class Look(Schema):
    """One stage of a sequential test."""

    probes: int
    threshold: float


class LineageResult(Schema):
    kind: Literal["lineage"] = "lineage"
    verdict: LineageVerdict
    reason: str
    p_value: float  # under the null "an independent model like the controls"
    queries: int
    method: Method
    alpha: float
    access: Access
    route: Route = "raw"  # "chat" is the residual test, which uses no probe
    base: str
    target: str
    digest: str  # the fingerprint's
    window: Window
    scores: Scores | None = None  # None when the suspect gave no usable answers
    looks: list[Look] = Field(default_factory=list, repr=False)
    probes: list[ProbeScore] = Field(default_factory=list, repr=False)
    caveats: list[str]

    @property
    def seen(self) -> str:
        if self.route != "chat":
            return str(self.access)
        return (
            f"chat replies with {self.access}" if self.access.kind == "top-k" else "the text of chat replies"
        )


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


class IntegrityResult(Schema):
    kind: Literal["integrity"] = "integrity"
    verdict: IntegrityVerdict
    reason: str
    p_value: float  # under the null "the intact encoder, behind any covered input path"
    queries: int
    failures: int
    method: Method
    alpha: float
    beta: float
    encoder: str
    target: str
    digest: str  # the fingerprint's
    window: Window
    output: Output
    pairs: dict[Kind, Tally]
    trials: list[Trial] = Field(repr=False)
    caveats: list[str]


Result = Annotated[LineageResult | IntegrityResult, Field(discriminator="kind")]
