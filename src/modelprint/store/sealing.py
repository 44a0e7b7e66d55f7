"""Make and verify seals, with the `cryptography` and `rfc3161-client` packages."""

import base64
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import certifi
import rfc3161_client as rfc3161
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from modelprint.errors import ModelprintError, first_line
from modelprint.store.seals import Attestation, Seal, Subject

_OPENSSH = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
_FAULTS = (
    ValueError,
    TypeError,
    InvalidSignature,
    UnsupportedAlgorithm,
    rfc3161.VerificationError,
    x509.InvalidVersion,
)


def private_key(path: Path, password: str | None) -> Any:
    data, secret = _read(path), password.encode() if password else None
    load = (
        serialization.load_ssh_private_key if b"OPENSSH" in data[:40] else serialization.load_pem_private_key
    )
    try:
        _scheme((key := load(data, secret)).public_key())
    except _FAULTS as error:
        raise ModelprintError(
            f"{path} is not a private Ed25519, ECDSA or RSA key that can be opened ({first_line(error)}); "
            "make one with `ssh-keygen`, and put any passphrase in MODELPRINT_KEY_PASSWORD"
        ) from error
    return key


def public_key(path: Path) -> str:
    data = _read(path)
    load = (
        serialization.load_pem_public_key if data.startswith(b"-----") else serialization.load_ssh_public_key
    )
    try:
        return load(data).public_bytes(*_OPENSSH).decode()
    except _FAULTS as error:
        raise ModelprintError(f"{path} is not a public key; give the author's .pub or PEM file") from error


def certificates(path: Path) -> list[x509.Certificate]:
    data = _read(path)
    try:
        return (
            x509.load_pem_x509_certificates(data)
            if b"-----" in data
            else [x509.load_der_x509_certificate(path.read_bytes())]
        )
    except _FAULTS as error:
        raise ModelprintError(f"{path} holds no certificate; give the authority's root, in PEM") from error


def seal(
    subject: Subject,
    sha256: str,
    key: Any,
    ask: Callable[[bytes], bytes] | None,
    roots: Sequence[x509.Certificate],
) -> Seal:
    """`ask` puts a request, which holds only a hash, to a timestamp authority."""
    own = key.public_key().public_bytes(*_OPENSSH).decode() if key else None
    made = Seal(subject=subject, sha256=sha256, public_key=own)
    if ask:
        builder = rfc3161.TimestampRequestBuilder().data(made.dated_message)
        token = ask(builder.hash_algorithm(rfc3161.HashAlgorithm.SHA256).build().as_bytes())
        root = _root_of(token, made.dated_message, roots or _public_roots())
        der = root.public_bytes(serialization.Encoding.DER)
        made = made.model_copy(update={"timestamp": _text(token), "root": _text(der)})
    if key:
        made = made.model_copy(
            update={"signature": _text(key.sign(made.signed_message, *_scheme(key.public_key())))}
        )
    return made


def verify(seal: Seal, signer: str | None, roots: Sequence[x509.Certificate]) -> Attestation:
    """Offline. `signer` and `roots` are those that the reader trusts."""
    said: dict[str, Any] = {}
    if seal.timestamp or seal.root:
        try:
            root = x509.load_der_x509_certificate(_bytes(seal.root))
            response = _verified(_bytes(seal.timestamp), seal.dated_message, root)
            said["authority"] = (
                f"{root.subject.rfc4514_string()}, sha256:{root.fingerprint(hashes.SHA256()).hex()}"
            )
        except _FAULTS as error:
            raise ModelprintError(
                f"the timestamp of its {seal.subject} was altered, or is of other contents"
            ) from error
        said |= {
            "time": response.tst_info.gen_time,
            "is_authority_trusted": root in (roots or _public_roots()),
        }
    if seal.public_key or seal.signature or not said:
        try:
            key: Any = serialization.load_ssh_public_key((seal.public_key or "").encode())
            key.verify(_bytes(seal.signature), seal.signed_message, *_scheme(key))
        except _FAULTS as error:
            also = ", or the timestamp that it covers," * bool(said)
            raise ModelprintError(f"the signature of its {seal.subject}{also} was altered") from error
        name = _text(serialization.ssh_key_fingerprint(key, hashes.SHA256())).rstrip("=")
        said |= {"signer": f"SHA256:{name}", "is_signer_trusted": seal.public_key == signer}
    return Attestation(subject=seal.subject, **said)


def _scheme(key: object) -> tuple[Any, ...]:
    """What signing and verifying take besides the message."""
    if isinstance(key, rsa.RSAPublicKey):
        return padding.PKCS1v15(), hashes.SHA256()
    if isinstance(key, ec.EllipticCurvePublicKey):
        return (ec.ECDSA(hashes.SHA256()),)
    if isinstance(key, ed25519.Ed25519PublicKey):
        return ()
    raise ValueError("it is of another kind")


def _verified(token: bytes, message: bytes, root: x509.Certificate) -> Any:
    response = rfc3161.decode_timestamp_response(token)
    rfc3161.VerifierBuilder(roots=[root]).build().verify_message(response, message)
    return response


def _root_of(token: bytes, message: bytes, roots: Sequence[x509.Certificate]) -> x509.Certificate:
    for root in roots:
        try:
            _verified(token, message, root)
        except _FAULTS as error:
            cause = first_line(error)
        else:
            return root
    raise ModelprintError(
        f"the authority's reply is no timestamp under a known root ({cause:.100}); check --tsa, and give its "
        "root certificate with --tsa-cert"
    )


@cache
def _public_roots() -> list[x509.Certificate]:
    with warnings.catch_warnings(
        action="ignore"
    ):  # some old roots have serial numbers that are no longer allowed
        return certificates(Path(certifi.where()))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 20).removeprefix(b"\xef\xbb\xbf").strip().replace(b"\r\n", b"\n")
    except OSError as error:
        raise ModelprintError(f"cannot read {path} ({error.strerror}); check the path") from error


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _bytes(text: str | None) -> bytes:
    return base64.b64decode(text or "", validate=True)
