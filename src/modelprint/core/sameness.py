"""What the pins of language models and of embedding models share, and the result of checking one."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from modelprint.core.results import Result, Rows
from modelprint.store.schema import Document, Files, Manifest, Method, ModelIdentity, Schema

HEADLINES = {"same": "This is still the pinned model", "changed": "The answers are no longer the pinned ones"}


class PinnedModel(Manifest):
    """Its items are in the field that `ITEMS` names."""

    LABEL: ClassVar[str]  # the field of an item that is public

    model: ModelIdentity  # of a URL, with no digest
    asked_for: str | None = None  # the name that its URL was sent

    @property
    def is_of_weights(self) -> bool:
        return bool(self.model.digest)

    @property
    def size(self) -> int:
        return len(getattr(self, self.ITEMS))

    @property
    def subject(self) -> ModelIdentity:
        return self.model

    @property
    def method(self) -> Method:
        return "default"

    def items(self) -> list[tuple[str, object]]:
        return [(item[self.LABEL], item) for item in self.document()[self.ITEMS]]

    @classmethod
    def cut(cls, document: Document, indices: Sequence[int]) -> Document:
        return document | {cls.ITEMS: [document[cls.ITEMS][index] for index in indices]}

    @classmethod
    def fields_of(cls, document: Document, files: Sequence[Files]) -> Document:
        return document


class Estimate(Schema):
    value: float
    low: float  # of its 95% interval
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


class SamenessResult(Result):
    """Its p-value is under the null "the pinned model, with the noise that is allowed for"."""

    VERDICTS = ("same", "changed")
    HOLDS_OF_A_MIX = "changed"

    verdict: Literal["same", "changed", "inconclusive"]
    beta: float
    pinned: str
    failures: int
    change: str | None = None  # its kind
    gap: Estimate | None = None  # between the pin's answers and the target's
    allowance: float | None = None  # the gap that counts as noise
    resolution: float | None = None  # for `same`: the smallest gap that the check would have found

    @property
    def subject(self) -> str:
        return self.pinned

    def figures(self) -> Rows:
        noise = f"; noise is allowed up to {self.allowance:.2g}" if self.allowance else ""
        rows = [("change", self.change)] if self.change else []
        rows += [("gap", f"{self.gap:.2g}{noise}")] if self.gap else []
        failed = f", of which {self.failures} failed" if self.failures else ""
        return [*rows, *self.own_figures(), ("queries", f"{self.queries}{failed}")]

    def own_figures(self) -> Rows:
        return []
