"""Jobs that run in this process. A cluster runs the same functions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Generic, TypeVar

from modelprint.progress import Advance

Tools = TypeVar("Tools")  # what a worker keeps between jobs, such as its copy of a model
Job = TypeVar("Job")
Result = TypeVar("Result")

Opener = Callable[[], AbstractContextManager[Tools]]
Work = Callable[[Tools, Job, Advance], Iterable[Result]]


class Executor(Generic[Tools]):
    def __init__(self, tools: Tools) -> None:
        self.tools = tools

    def map(
        self, work: Work[Tools, Job, Result], jobs: Iterable[Job], advance: Advance = lambda _: None
    ) -> Iterator[Result]:
        """All that the jobs yield, in any order."""
        for job in jobs:
            yield from work(self.tools, job, advance)

    def shares(self, items: Sequence[Job], most: int) -> list[Sequence[Job]]:
        """Split work that yields as it goes. One process takes it whole."""
        return [items] if items else []


class Workers:
    count = 1

    @contextmanager
    def executor(self, opener: Opener[Any] = nullcontext, *, own: Any = None) -> Iterator[Executor[Any]]:
        """Each worker opens its tools once. `own` are tools that this process has open already."""
        with opener() if own is None else nullcontext(own) as tools:
            yield Executor(tools)
