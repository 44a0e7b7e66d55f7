"""How to talk to an application at a URL."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

DEFAULT_KEY_VARIABLE = "MODELPRINT_API_KEY"


@dataclass(frozen=True)
class RequestFormat:
    """How a URL wants its files, and where its answer is."""

    send: Literal["raw", "multipart", "base64"] = "raw"
    field_name: str | None = None  # "file" for multipart, "inputs" for base64
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    select: str | None = None  # a JMESPath
    api_key_env: str = DEFAULT_KEY_VARIABLE
    timeout: float = 60.0
