"""What was seen of a target."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, JsonValue

from modelprint.store.schema import Schema, now

AccessKind = Literal["full", "top-k", "samples", "greedy"]
# How probes travel: as plain text, as the start of the assistant's turn, or as a user's message.
# With "chat" none does: it is the residual test's.
Route = Literal["raw", "prefill", "message", "chat"]


class Access(Schema):
    """What a language model lets us see of its next word."""

    kind: AccessKind = "full"
    top_k: int = Field(default=20, ge=1)
    samples: int = Field(default=100, ge=1, le=100_000)  # T, for each probe

    @property
    def queries_per_probe(self) -> int:
        return self.samples if self.kind == "samples" else 1

    def __str__(self) -> str:
        return {
            "full": "the full distribution",
            "top-k": f"the top {self.top_k} log-probabilities",
            "samples": f"{self.samples} samples of each probe",
            "greedy": "the likeliest word alone",
        }[self.kind]


class Observation(Schema):
    """The probability of each word as the access shows it: zero where it did not appear."""

    positive: float = Field(ge=0, le=1)
    negative: float = Field(ge=0, le=1)
    likeliest: str | None = None  # the suspect's own favourite token


class Setup(Schema):
    """What the preflight found out about an endpoint."""

    dialect: str
    model: str | None = None
    route: Route = "raw"
    top: int = Field(default=0, ge=0)  # log-probabilities to ask for
    choices: int = Field(default=1, ge=1)  # samples to ask for in one request
    refused: tuple[str, ...] = ()  # request fields that it does not take
    trims: bool = False  # it drops a word's leading space
    overruns: bool = False  # it writes more than the one token asked for
    reasons: bool = False  # it thinks before it answers, unless told not to
    covered: bool = False  # it blocks unlikely text, so prompts open with an ordinary passage
    notes: tuple[str, ...] = ()


class Exchange(Schema):
    """One request to an endpoint. Headers, and so keys, are never kept."""

    question: str  # such as "probe 3"
    path: str
    request: dict[str, JsonValue]
    reply: str | None = None
    failure: str | None = None
    status: int | None = None  # of a failure
    queries: int = Field(default=1, ge=0)  # answers asked for, retries included
    at: datetime = Field(default_factory=now)


class Query(NamedTuple):
    """One file of one pair."""

    pair: Annotated[int, Field(ge=0)]
    side: Annotated[int, Field(ge=0, le=1)]
    repeat: bool = False


class Answer(Schema):
    """An application's answer to one file."""

    text: str | None = None  # a label or a transcript
    values: dict[str, float] = Field(default_factory=dict)  # scores by label, or a vector by index


class Submission(Schema):
    query: Query
    answer: Answer | None = None
    failure: str | None = None
    at: datetime = Field(default_factory=now)
