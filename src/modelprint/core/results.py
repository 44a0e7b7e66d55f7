"""The result of a check, as `verify --json` prints it. It holds no secret."""

from abc import abstractmethod
from html import escape
from typing import ClassVar, Literal, NoReturn

from pydantic import Field

from modelprint.store.commitment import Window
from modelprint.store.schema import Method, Schema
from modelprint.store.seals import Attestation
from modelprint.text import plain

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


class Answer(Schema):
    """A verdict with its error rate."""

    VERDICTS: ClassVar[tuple[str, str]]  # those of exit codes 0 and 1

    kind: str
    verdict: str
    reason: str
    p_value: float
    # "exact" follows from our own randomness or a symmetry; "modelled" rests on the stated assumptions.
    guarantee: Literal["exact", "modelled"]
    rule: str
    alpha: float
    target: str
    caveats: list[str]

    @property
    def exit_code(self) -> int:
        return self.VERDICTS.index(self.verdict) if self.verdict in self.VERDICTS else 3

    @property
    @abstractmethod
    def heading(self) -> str:
        """What was compared with what."""

    @abstractmethod
    def rows(self) -> Rows: ...

    def reasons(self) -> list[str]:
        return [self.reason]

    def p_value_row(self) -> tuple[str, str]:
        return "p-value", f"{self.p_value:.2g} (alpha {self.alpha:.2g}; {self.guarantee})"

    def lines(self) -> list[str]:
        """As the command prints it."""
        rows = (f"  {label:<9}{value}" for label, value in self.rows())
        return [f"{self.verdict}: {self.heading}", *self.reasons(), "", *rows, "", *self.caveats]

    def __str__(self) -> str:
        return "\n".join(map(plain, self.lines()))

    def _repr_html_(self) -> str:
        """For a notebook."""

        def tag(name: str, text: str, style: str = "text-align: left") -> str:
            return f'<{name} style="{style}">{escape(plain(text))}</{name}>'

        rows = "".join(f"<tr>{tag('th', label)}{tag('td', value)}</tr>" for label, value in self.rows())
        above = [tag("h4", f"{self.verdict}: {self.heading}"), *(tag("p", one) for one in self.reasons())]
        below = (tag("p", one, "opacity: 0.7") for one in self.caveats)
        # Jupyter would read text between dollar signs as LaTeX.
        body = "".join([*above, "<table>", rows, "</table>", *below])
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"a result has three outcomes, so it is neither true nor false; test result.verdict == "
            f"{self.VERDICTS[0]!r}"
        )


class Result(Answer):
    """Of a check against a fingerprint."""

    HOLDS_OF_A_MIX: ClassVar[str | None] = None  # the verdict that still stands if several models answered

    method: Method
    digest: str  # the fingerprint's
    window: Window
    queries: int = 0
    controls: list[ControlOutcome] = Field(default_factory=list, repr=False)
    served: dict[str, list[str]] = Field(default_factory=dict)  # what the target said of itself
    recorded: Recorded | None = None
    attestations: list[Attestation] = Field(default_factory=list)  # of a record, once they are verified

    @property
    @abstractmethod
    def subject(self) -> str:
        """The name of the fingerprint's model."""

    @abstractmethod
    def figures(self) -> Rows:
        """The test's own. The last row counts the queries."""

    @property
    def heading(self) -> str:
        return f"{self.target}, against the fingerprint of {self.subject}"

    def rows(self) -> Rows:
        *figures, queries = self.figures()
        seals = (("seal", str(one)) for one in self.attestations)
        controls = [
            ("control" if one.holds else "FAILED", f"{one.passed} of {one.total} {one.about}")
            for one in self.controls
        ]
        return [*figures, self.p_value_row(), queries, *controls, ("digest", self.digest), *seals]

    def p_value_row(self) -> tuple[str, str]:
        if self.method == "default":
            return super().p_value_row()
        return "p-value", f"{self.p_value:.2g} (the paper's rule decides; {self.guarantee})"

    def reasons(self) -> list[str]:
        if not (stated := self.recorded):
            return [self.reason]
        return [
            self.reason,
            f"The record says {stated.verdict} (p-value {stated.p_value:.2g}), under {stated.rule}: "
            f"{stated.reason}",
            f"The verdict above is how today's rule, {self.rule}, reads the same evidence.",
        ]


class Cost(Schema):
    test: str
    fewest: int  # requests, on a server that takes no `n`
    most: int
    input_tokens: int = 0  # in the longest check
    output_tokens: int = 0
