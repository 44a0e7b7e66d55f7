"""Sign and timestamp fingerprints and records, and verify that."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from modelprint.core import documents
from modelprint.errors import ModelprintError, naming_extras
from modelprint.locations import shown
from modelprint.store.files import FilePath, as_path
from modelprint.store.seals import Attestation, Seal

PASSWORD_VARIABLE = "MODELPRINT_KEY_PASSWORD"
TIMEOUT, MOST_BYTES = 30, 50_000


@naming_extras()
def sign(
    file: FilePath, *, key: FilePath | None = None, tsa: str | None = None, tsa_cert: FilePath | None = None
) -> Attestation:
    """Add a signature, a timestamp or both to a fingerprint or a record, in its own file.

    Only a hash is sent, and only to `tsa`, an RFC 3161 server. `tsa_cert` is its root, if that is not public.
    """
    if not (key or tsa):
        raise ModelprintError("there is nothing to add; give --key, --tsa or both")
    if tsa_cert and not tsa:
        raise ModelprintError("--tsa-cert applies only with --tsa; leave it out")
    from modelprint.store import sealing

    path, roots = as_path(file), sealing.certificates(as_path(tsa_cert)) if tsa_cert else []
    own = sealing.private_key(as_path(key), os.environ.get(PASSWORD_VARIABLE)) if key else None
    seal = sealing.seal(*documents.subject_of(path), own, partial(_ask, tsa) if tsa else None, roots)
    documents.add_seal(path, seal)
    return sealing.verify(seal, seal.public_key, roots)


@naming_extras()
def attestations(
    path: Path, seals: Sequence[Seal], signer: FilePath | None = None, tsa_cert: FilePath | None = None
) -> list[Attestation]:
    """With `signer` or `tsa_cert`, the file itself must be signed by that key, or dated under that root."""
    if not (seals or signer or tsa_cert):
        return []
    from modelprint.store import sealing

    key = sealing.public_key(as_path(signer)) if signer else None
    roots = sealing.certificates(as_path(tsa_cert)) if tsa_cert else []
    try:
        said = [sealing.verify(seal, key, roots) for seal in seals]
        if signer and not any(one.is_signer_trusted and one.subject == "record" for one in said):
            raise ModelprintError(f"it has no signature by the key in {signer}")
        if tsa_cert and not any(one.is_authority_trusted for one in said):
            raise ModelprintError(f"it has no timestamp under the root in {tsa_cert}")
    except ModelprintError as error:
        raise ModelprintError(f"{path} is refused: {error}; distrust it") from error
    return said


def _ask(url: str, request: bytes) -> bytes:
    import httpx

    headers, body = {"Content-Type": "application/timestamp-query"}, b""
    try:
        with httpx.stream("POST", url, content=request, headers=headers, timeout=TIMEOUT) as response:
            body = next(response.iter_bytes(MOST_BYTES), b"")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ModelprintError(f"cannot reach {shown(url)} ({type(error).__name__}); check --tsa") from error
    if not response.is_success:
        raise ModelprintError(f"{shown(url)} answered HTTP {response.status_code}; check --tsa")
    return body
