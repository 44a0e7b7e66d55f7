"""Signatures and timestamps, as files hold them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_SEALS = 32

Subject = Literal["fingerprint", "record"]
Text = Annotated[str, Field(max_length=100_000)]


class Seal(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    subject: Subject
    sha256: Annotated[
        str, Field(pattern="^[0-9a-f]{64}$")
    ]  # a fingerprint's digest, or of a record's contents
    public_key: Text | None = None  # as OpenSSH writes it
    signature: Text | None = None  # in base64, as are the next two
    timestamp: Text | None = None  # an RFC 3161 response
    root: Text | None = None  # the certificate that the authority's goes back to

    @property
    def dated_message(self) -> bytes:
        """With the key, so that the date is also that of the claim to authorship."""
        return f"modelprint {self.subject} sha256:{self.sha256}\n{self.public_key or ''}\n".encode()

    @property
    def signed_message(self) -> bytes:
        return self.dated_message + f"{self.timestamp or ''}\n{self.root or ''}\n".encode()


class Attestation(BaseModel):
    """What a seal was verified to say."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    subject: Subject
    signer: str | None = None  # the key's fingerprint, as `ssh-keygen -l` prints it
    time: datetime | None = None
    authority: str | None = None  # the root certificate's name and SHA-256
    is_signer_trusted: bool = False  # the reader gave this key
    is_authority_trusted: bool = False  # the reader gave this certificate, or it is a public root

    def __str__(self) -> str:
        parts = []
        if self.signer:
            doubt = (
                "the key that you gave" if self.is_signer_trusted else "check that this is the author's key"
            )
            parts.append(f"was signed by {self.signer} ({doubt})")
        if self.time:
            doubt = "a trusted root" if self.is_authority_trusted else "check that you trust this root"
            parts.append(f"existed by {self.time:%Y-%m-%d %H:%M:%S %Z}, says {self.authority} ({doubt})")
        return f"The {self.subject} {', and '.join(parts)}."
