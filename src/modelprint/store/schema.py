"""What every stored document has in common."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

FORMAT = "modelprint-fingerprint"
FORMAT_VERSION = 1

Method = Literal["default", "paper"]


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelIdentity(Schema):
    name: str
    revision: str | None = None  # the Hugging Face commit
    digest: str  # SHA-256 of the weights


class Manifest(Schema):
    format: Literal["modelprint-fingerprint"] = "modelprint-fingerprint"
    version: Literal[1] = 1
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    made_with: dict[str, str] = Field(
        default_factory=lambda: {name: version(name) for name in ("modelprint", "torch", "transformers")}
    )
    seed: int = Field(ge=0, repr=False)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    return f"{place}: {fault['msg']}" if place else fault["msg"]
