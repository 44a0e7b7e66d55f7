"""The record of one check: enough to recompute its verdict with no model and no network."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from modelprint.store.commitment import Window
from modelprint.store.observations import Access, Exchange, Observation, Setup, Submission
from modelprint.store.results import Result
from modelprint.store.schema import Method, ModelIdentity, Schema, now, versions

RECORD_FORMAT = "modelprint-record"


class Terms(Schema):
    """What a check was asked to do. The rest of the decision rule is in the fingerprint."""

    target: str
    window: Window
    method: Method
    alpha: float = Field(gt=0, lt=0.5)
    beta: float | None = Field(default=None, gt=0, lt=0.5)
    z: float | None = Field(default=None, ge=0)


class LocalEvidence(Schema):
    source: Literal["local"] = "local"
    model: ModelIdentity | None = None  # only in a saved record, as hashing the weights takes a while
    access: Access
    canaries: list[Observation | None]
    probes: list[Observation | None]


class Share(Schema):
    estimate: float
    error: float = Field(ge=0)


class PanelScores(Schema):
    """The base's share of a blend, from running the known models on an endpoint's replies."""

    suspect: Share
    runs: list[float]  # of the controls, each as if it were the suspect
    spends: float = Field(default=1, gt=0, le=1)  # this look's share of alpha


class EndpointEvidence(Schema):
    source: Literal["endpoint"] = "endpoint"
    setup: Setup
    access: Access
    exchanges: list[Exchange]
    panel: PanelScores | None = None


class ApplicationEvidence(Schema):
    source: Literal["application"] = "application"
    submissions: list[Submission]


Evidence = LocalEvidence | EndpointEvidence | ApplicationEvidence


class Record(Schema):
    format: Literal["modelprint-record"] = "modelprint-record"
    version: Literal[1] = 1
    made_with: dict[str, str] = Field(default_factory=versions)
    started: datetime
    finished: datetime = Field(default_factory=now)
    terms: Terms
    evidence: Annotated[Evidence, Field(discriminator="source")]
    result: Result
