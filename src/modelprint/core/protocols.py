"""The two sides of a check: a target that answers, and a test that asks and decides."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from pydantic import Field

from modelprint.core.budget import Budget
from modelprint.core.results import Cost, Result, Rows
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.commitment import Window
from modelprint.store.schema import Document, Manifest, Method, Schema

F = TypeVar("F", bound=Manifest)
C = TypeVar("C", bound=Schema)
T = TypeVar("T")

# Each `yield` sends one round of queries, which the runner shuffles, and gets their exchanges in its order.
Steps = Generator[list[Query], list[Exchange], T]


class Target(Protocol):
    """A local model, an API, an application, a sheet, or a record that is being replayed."""

    name: str  # safe to print
    host: str | None  # who learns what is sent, if anyone
    preflight: list[Exchange]  # what it took to find out how to ask; no secret is among them

    def ask(self, queries: Sequence[Query]) -> Iterator[Exchange]:
        """Send them in this order, and yield each exchange as it finishes."""


class Terms(Schema):
    """What any check is asked to do. The decision rule is in the fingerprint."""

    target: str
    window: Window
    method: Method
    alpha: float = Field(gt=0, lt=0.5)
    seed: int = Field(ge=0)  # of the order of the queries, and of any samples
    is_exhaustive: bool = False  # no early stop
    stop_below: float | None = Field(
        default=None, gt=0
    )  # the p-value at which an accusation may end it early


@dataclass(frozen=True)
class Check(Generic[F, C]):
    """All that a test may know besides the replies. A replay knows the same."""

    fingerprint: F  # an excerpt: the whole window in a live check, and what was used in a replay
    terms: Terms
    conditions: C  # the test's own settings, and what it measured of the target beforehand
    may_end_early: bool = False  # another rule gathered the evidence

    def holds(self, item: int) -> bool:
        """Whether the excerpt has this item of the window."""
        if item not in self.index_of and not self.may_end_early:
            raise ModelprintError("its probes or pairs are not the next ones in the committed order")
        return item in self.index_of

    @cached_property
    def index_of(self) -> dict[int, int]:
        """From an item of the window to its place in the excerpt."""
        assert self.fingerprint.excerpt
        held = {position: index for index, position in enumerate(self.fingerprint.excerpt.positions)}
        return {item: held[place] for item, place in enumerate(self.terms.window.positions) if place in held}

    def heading(self, rule: str) -> dict[str, Any]:
        """The fields that every result takes from its check."""
        shared = {name: getattr(self.terms, name) for name in ("target", "window", "method", "alpha")}
        return shared | {"rule": rule, "digest": commitment.digest(self.fingerprint)}


class Test(Protocol[F, C]):
    """One way to answer one question. `core.registry` lists them."""

    rule: str  # such as "probes/2"; any change to how evidence is gathered or read takes a new number
    verdicts: tuple[str, str]  # those of exit codes 0 and 1
    accusation: str  # the verdict whose error rate is alpha
    fingerprint_type: type[F]
    conditions_type: type[C]
    options: frozenset[str]  # of `verify`, beyond those that every test takes

    def connect(
        self, fingerprint: F, target: object, settings: Settings, budget: Budget, reporter: Reporter
    ) -> AbstractContextManager[tuple[Target, C]]:
        """Reach the target and find out what it can do, without sending a secret."""

    def run(self, check: Check[F, C]) -> Steps[Result]:
        """Ask and decide, from the check and the replies alone."""

    def costs(self, fingerprint: F, settings: Settings) -> list[Cost]:
        """Of a check of a URL, for each access that it may have."""

    def describe(self, fingerprint: F, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
        """For `show`: as rows, and as JSON."""

    def page(self, check: Check[F, C], exchanges: Sequence[Exchange], result: Any) -> dict[str, Any]:
        """The variables of the `report.html` in the test's folder."""

    # A test that subclasses this may leave the rest as they are.

    is_repeatable: bool = False  # made to be run day after day, on the same items
    uses_every_item: bool = False  # so that a record holds them all, whatever was sent
    screens: bool = False  # it heeds `stop_below`, so a sweep can correct its p-value afterwards
    may_load_a_model: bool = False  # even to check a URL

    def plan(self, check: Check[F, C], budget: Budget) -> tuple[Check[F, C], int]:
        """The check as it fits the budget, and the most queries that it may then take."""
        return check, check.terms.window.count

    def is_same_answer(self, check: Check[F, C], kept: Exchange, fresh: Exchange) -> bool:
        """Whether two replies to one query show that one model gave both. Resuming needs that."""
        return False

    def refuse_sweep(self, fingerprint: F, settings: Settings, checks: int, *, is_local: bool) -> None:
        """Raise an error if its error rate cannot be shared among so many checks."""
        return

    def is_local_model(self, location: str) -> bool:
        """Whether any worker could check this target."""
        return False

    def migrate_record(self, record: Document, disclosed: F) -> tuple[C, list[Exchange]]:
        """The conditions and the exchanges of a record in format 1."""
        raise ValueError("format 1 had no such test")
