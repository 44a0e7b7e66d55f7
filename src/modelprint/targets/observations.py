"""What a target is asked about, and what is seen of it."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from modelprint.store.schema import Schema

if TYPE_CHECKING:
    import numpy as np

Text = Annotated[str, Field(min_length=1, max_length=4000)]
Word = Annotated[str, Field(min_length=1, max_length=100)]
LogProbability = Annotated[float, Field(le=0)]
Rank = Annotated[int, Field(ge=1)]
# A raw prompt is text that the word continues. In chat it is a user's message, and the word opens the reply.
PromptMode = Literal["raw", "chat"]
AccessKind = Literal["full", "top-k", "samples", "greedy"]
# How probes travel: as plain text, as the start of the assistant's turn, or as a user's message.
# With "chat" none gets through.
Route = Literal["raw", "prefill", "message", "chat"]


class Probe(Schema):
    prompt: Text
    positive: Word
    negative: Word


class Response(Schema):
    """A model's answer to one probe. A split word has its pieces' product and worst rank."""

    positive: LogProbability
    negative: LogProbability
    positive_rank: Rank
    negative_rank: Rank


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
    chances: dict[str, float] = Field(default_factory=dict, exclude=True)  # of all that an endpoint showed


class Answer(Schema):
    """An application's answer to one file."""

    text: str | None = None  # a label or a transcript
    values: dict[str, float] = Field(default_factory=dict)  # scores by label, or a vector by index

    def __eq__(self, other: object) -> bool:
        """pydantic's own would compare the cached array."""
        return isinstance(other, Answer) and (self.text, self.values) == (other.text, other.values)

    @cached_property
    def numbers(self) -> "np.ndarray":
        """[values]. A vector may be a whole hidden state, and is compared many times."""
        import numpy as np

        return np.fromiter(self.values.values(), float, len(self.values))

    @cached_property
    def layout(self) -> int:
        """Equal for two answers whose numbers line up."""
        return hash(tuple(self.values))
