"""How to talk to a target at a URL."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from modelprint.locations import address

DEFAULT_KEY_VARIABLE = "MODELPRINT_API_KEY"
EMBEDDING_ENDINGS = ("/embeddings", "/embed")


@dataclass(frozen=True, kw_only=True)
class RequestFormat:
    # Applications: how they want their files, and where their answer is.
    send: Literal["raw", "multipart", "base64", "kserve"] = "raw"
    field_name: str | None = None  # "file" for multipart, "inputs" for base64
    select: str | None = None  # a JMESPath

    # Language models. The preflight finds what is not given.
    model: str | None = None
    api: Literal["completions", "chat", "embeddings"] | None = None
    dialect: str | None = None
    prefill: bool = True  # whether probes may be sent as the start of the assistant's turn
    concurrency: int = 4
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)  # more fields for every request

    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    api_key_env: str = DEFAULT_KEY_VARIABLE
    timeout: float = 60.0  # seconds for each request
    rate: float | None = None  # requests a second
    max_queries: int | None = None

    def destination(self) -> str:
        """All that may decide which model answers, the key included. It is only for hashing."""
        paced = ("concurrency", "timeout", "rate")
        return repr(
            [os.environ.get(self.api_key_env), {k: v for k, v in vars(self).items() if k not in paced}]
        )


def is_url(target: object) -> bool:
    """A page on the Hugging Face Hub names a model's files, so it is sent no request and no key."""
    if not isinstance(target, str) or not target.lower().startswith(("http://", "https://")):
        return False
    parts = address(target)
    return not (parts and parts.is_hub)


def asks_for_embeddings(url: str, form: RequestFormat) -> bool:
    return form.api == "embeddings" or url.partition("?")[0].rstrip("/").endswith(EMBEDDING_ENDINGS)


DEFAULT_REQUEST = RequestFormat()
