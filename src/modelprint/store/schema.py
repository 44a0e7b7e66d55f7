"""What every stored document has in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from modelprint.errors import ModelprintError
from modelprint.store.seals import Seal

FORMAT = "modelprint-fingerprint"
FORMAT_VERSION = 2
MAX_ITEMS = 10_000

Method = Literal["default", "paper"]
Document = dict[str, Any]  # JSON, as it is stored
Share = Annotated[float, Field(ge=0, le=1)]
Files = tuple[bytes, ...]


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ModelIdentity(Schema):
    name: str
    revision: str | None = None  # the Hugging Face commit
    digest: str  # SHA-256 of the weights; empty for a model that is known only by its URL

    def rows(self, label: str) -> list[tuple[str, str]]:
        """As `show` prints it."""
        revision = f"@{self.revision}" if self.revision else ""
        return [(label, self.name + revision), *[("weights", f"sha256:{self.digest}")] * bool(self.digest)]

    def require(self, digest: str) -> None:
        if self.digest != digest:
            raise ModelprintError(
                f"{self.name} no longer has the weights that are expected of it; restore them"
            )


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def versions() -> dict[str, str]:
    found = (
        package for name in ("modelprint", "torch", "transformers") for package in distributions(name=name)
    )
    return {package.name: package.version for package in found}


class Excerpt(Schema):
    """Where the items of a partial fingerprint lie in the whole, and the proof that they do."""

    positions: list[Annotated[int, Field(ge=0)]]
    salts: list[str]  # of the items that are held
    hashes: list[str] = Field(max_length=MAX_ITEMS)  # of all the items

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        inside = {position for position in self.positions if position < len(self.hashes)}
        if not len(inside) == len(self.positions) == len(self.salts):
            raise ValueError("every item needs a position of its own, and a salt")
        return self


class Rule(Schema):
    """A decision rule's name and constants, fixed before any target is seen. Each test adds its own."""

    name: str
    alpha: float = Field(default=0.01, gt=0, lt=0.5)


class Manifest(Schema):
    """A fingerprint: secret items, which are probes or pairs, and public terms.

    One that was loaded keeps the document that it came from. Its digest and its excerpts are made from
    that, so neither a new field nor a new name changes them.
    """

    ITEMS: ClassVar[str]  # what its items are called

    format: Literal["modelprint-fingerprint"] = "modelprint-fingerprint"
    version: Literal[1, 2] = 2
    kind: str
    created: datetime = Field(default_factory=now)
    made_with: dict[str, str] = Field(default_factory=versions)
    seed: int | None = Field(ge=0, repr=False)  # None in an excerpt
    excerpt: Excerpt | None = Field(default=None, repr=False)
    rule: Rule
    _stored: Document | None = PrivateAttr(default=None)
    _digest: str | None = PrivateAttr(default=None)
    _seals: Sequence[Seal] = PrivateAttr(default=())

    @property
    @abstractmethod
    def size(self) -> int:
        """How many items it holds."""

    @property
    @abstractmethod
    def subject(self) -> ModelIdentity:
        """The model that it is of."""

    @property
    @abstractmethod
    def method(self) -> Method: ...

    @abstractmethod
    def items(self) -> list[tuple[str, object]]:
        """Each item's public label, and all that belongs to it, as they stand in `document()`."""

    @classmethod
    @abstractmethod
    def cut(cls, document: Document, indices: Sequence[int]) -> Document:
        """The document with these items alone, in this order."""

    @classmethod
    @abstractmethod
    def fields_of(cls, document: Document, files: Sequence[Files]) -> Document:
        """Today's fields, from a document in any released format."""

    @classmethod
    def member_names(cls, document: Document) -> list[tuple[str, ...]]:
        """Of each item's files in the archive."""
        return []

    @property
    def files(self) -> list[Files]:
        """Each item's, if its items have any."""
        return []

    @classmethod
    def of_document(cls, document: Document, files: Sequence[Files]) -> Self:
        made = cls.model_validate(cls.fields_of(document, files))
        made._stored = document
        return made

    def document(self) -> Document:
        return self._stored or self.model_dump(mode="json")

    def members(self) -> dict[str, bytes]:
        named = zip(self.member_names(self.document()), self.files, strict=True)
        return {name: file for names, files in named for name, file in zip(names, files, strict=True)}

    def take(self, indices: Sequence[int], **changes: object) -> Self:
        """A copy with these items alone, in this order. `changes` replace fields of its document."""
        files = self.files
        document = self.cut(self.document(), indices) | changes
        part = self.of_document(document, [files[index] for index in indices] if files else [])
        part._seals = self._seals
        return part

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A changed copy is a new fingerprint, in today's format."""
        copy = super().model_copy(update=update and {"version": FORMAT_VERSION, **update}, deep=deep)
        copy._stored, copy._digest = (None, None) if update else (self._stored, self._digest)
        return copy

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    return f"{place}: {fault['msg']}" if place else fault["msg"]
