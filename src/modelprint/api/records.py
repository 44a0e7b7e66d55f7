"""Recompute a verdict from its record, and hand out parts of a fingerprint."""

import math

from modelprint.api.arguments import Fingerprint, checked_settings, destination, opened
from modelprint.api.signing import attestations
from modelprint.core.documents import load_record, save, seals_of
from modelprint.core.replay import replay
from modelprint.core.results import Result
from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.files import FilePath, as_path, atomic_write
from modelprint.store.ledger import FILE, Ledger


def digest(fingerprint: Fingerprint | FilePath) -> str:
    """The SHA-256 that commits to the probes or pairs, the calibration and the decision rule."""
    return commitment.digest(opened(fingerprint)[0])


def excerpt(
    fingerprint: Fingerprint | FilePath,
    output: FilePath | None = None,
    *,
    count: int | None = None,
    start: int | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> Fingerprint:
    """A part of the fingerprint, by default half, that a third party can `verify` with."""
    whole, source = opened(fingerprint)
    path, ledger = destination(output, overwrite, sources=(source,)), Ledger(whole, source, reporter)
    with checked_settings():
        window = ledger.freshest(f"{FILE}{output}") if start is None else commitment.window(whole, start)
    count = math.ceil(whole.size / 2) if count is None else count
    if not 1 <= count <= whole.size:
        raise ModelprintError(f"an excerpt holds from 1 to {whole.size} {whole.ITEMS}; change --count")
    part = commitment.excerpt(whole, window.positions[:count])
    if path:
        ledger.add(f"{FILE}{path}", window.positions[:count])
        save(part, path, overwrite=overwrite)
    return part


def report(
    record: FilePath,
    output: FilePath | None = None,
    *,
    digest: str | None = None,
    signer: FilePath | None = None,
    tsa_cert: FilePath | None = None,
    probes: bool = True,
    overwrite: bool = False,
) -> Result:
    """Recompute a record's verdict, with no model and no network. With `output`, write an HTML page.

    `digest` is the one that the fingerprint's owner published. Without `probes`, the page holds no secret.
    With `signer`, a public key, or `tsa_cert`, a root certificate, a record without such a seal is refused.
    """
    stored, disclosed = load_record(record)
    path = destination(output, overwrite, sources=(as_path(record),))
    if digest is not None and digest.strip().lower().removeprefix("sha256:") != commitment.digest(disclosed):
        raise ModelprintError(f"{record} was not made with the fingerprint that has this digest; distrust it")
    said = attestations(as_path(record), seals_of(disclosed), signer, tsa_cert)
    try:
        check, result = replay(stored, disclosed)
    except (ModelprintError, RequestFailedError, ValueError, LookupError) as error:
        raise ModelprintError(f"{record} is refused: {str(error).splitlines()[0]}; distrust it") from error
    result = result.model_copy(update={"attestations": said})
    if path:
        from modelprint.pages.page import render

        page = render(stored, check, result, name=as_path(record).name, probes=probes)
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(page.encode())
    return result
