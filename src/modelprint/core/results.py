"""The result of a check, as `verify --json` prints it. It holds no secret."""

from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import Field

from modelprint.store.commitment import Window
from modelprint.store.schema import Method, Schema

INCONCLUSIVE = "inconclusive"
Rows = list[tuple[str, str]]  # (label, value)


class ControlOutcome(Schema):
    """How one kind of control fared."""

    kind: Literal["positive", "negative", "repeat", "identity"]
    about: str
    passed: int
    total: int
    holds: bool


class Recorded(Schema):
    """What a record says of itself, where today's rule reads its evidence otherwise."""

    rule: str
    verdict: str
    reason: str
    p_value: float


class Result(Schema):
    VERDICTS: ClassVar[tuple[str, str]]  # those of exit codes 0 and 1
    HOLDS_OF_A_MIX: ClassVar[str | None] = None  # the verdict that still stands if several models answered

    kind: str
    verdict: str
    reason: str
    p_value: float
    # "exact" follows from our own randomness or a symmetry; "modelled" rests on the stated assumptions.
    guarantee: Literal["exact", "modelled"]
    rule: str
    method: Method
    alpha: float
    target: str
    digest: str  # the fingerprint's
    window: Window
    queries: int = 0
    controls: list[ControlOutcome] = Field(default_factory=list, repr=False)
    served: dict[str, list[str]] = Field(default_factory=dict)  # what the target said of itself
    recorded: Recorded | None = None
    caveats: list[str]

    @property
    def exit_code(self) -> int:
        return self.VERDICTS.index(self.verdict) if self.verdict in self.VERDICTS else 3

    @property
    @abstractmethod
    def subject(self) -> str:
        """The name of the fingerprint's model."""

    @abstractmethod
    def figures(self) -> Rows:
        """For the terminal. The last row counts the queries."""


class Cost(Schema):
    test: str
    fewest: int  # requests, on a server that takes no `n`
    most: int
    input_tokens: int = 0  # in the longest check
    output_tokens: int = 0
