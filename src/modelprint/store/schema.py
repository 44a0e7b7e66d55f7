"""What every stored document has in common."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from modelprint.errors import ModelprintError

FORMAT = "modelprint-fingerprint"
FORMAT_VERSION = 1
MAX_ITEMS = 10_000

Method = Literal["default", "paper"]


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ModelIdentity(Schema):
    name: str
    revision: str | None = None  # the Hugging Face commit
    digest: str  # SHA-256 of the weights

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


class Manifest(Schema):
    """A fingerprint: secret items, which are probes or pairs, and public terms."""

    format: Literal["modelprint-fingerprint"] = "modelprint-fingerprint"
    version: Literal[1] = 1
    created: datetime = Field(default_factory=now)
    made_with: dict[str, str] = Field(default_factory=versions)
    seed: int | None = Field(ge=0, repr=False)  # None in an excerpt
    excerpt: Excerpt | None = Field(default=None, repr=False)

    @property
    @abstractmethod
    def size(self) -> int:
        """How many items it holds."""

    @abstractmethod
    def items(self) -> list[tuple[str, object]]:
        """Each item's public label, and all that belongs to it as JSON."""

    @abstractmethod
    def take(self, indices: Sequence[int]) -> Self:
        """A copy with these items alone, in this order."""


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    return f"{place}: {fault['msg']}" if place else fault["msg"]
