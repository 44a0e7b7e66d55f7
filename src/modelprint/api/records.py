"""Recompute a verdict from its record, and hand out parts of a fingerprint."""

import math
from pathlib import Path
from typing import Any

from modelprint.api.arguments import FilePath, checked_settings, destination, opened
from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.archive import Fingerprint, load_record, save
from modelprint.store.commitment import Window
from modelprint.store.files import atomic_write
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.ledger import FILE, Ledger
from modelprint.store.record import ApplicationEvidence, Evidence, Terms
from modelprint.store.results import IntegrityResult, LineageResult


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
        raise ModelprintError(f"an excerpt holds from 1 to {whole.size} probes or pairs; change --count")
    part = commitment.excerpt(whole, window.positions[:count])
    if path:
        save(part, path, overwrite=overwrite)
        ledger.add(f"{FILE}{path}", window.positions[:count])
    return part


def report(
    record: FilePath,
    output: FilePath | None = None,
    *,
    digest: str | None = None,
    probes: bool = True,
    overwrite: bool = False,
) -> LineageResult | IntegrityResult:
    """Recompute a record's verdict, with no model and no network. With `output`, write an HTML page.

    `digest` is the one that the fingerprint's owner published. Without `probes`, the page holds no secret.
    """
    stored, disclosed = load_record(record)
    path = destination(output, overwrite, sources=(Path(record),))
    if digest is not None and digest.strip().lower().removeprefix("sha256:") != commitment.digest(disclosed):
        raise ModelprintError(f"{record} was not made with the fingerprint that has this digest; distrust it")
    try:
        result = judge(disclosed, stored.terms, stored.evidence)
        if field := _difference(stored.result, result):
            raise ModelprintError(f"its stated {field} does not follow from its contents")
    except (ModelprintError, RequestFailedError, ValueError, LookupError) as error:
        raise ModelprintError(f"{record} is refused: {str(error).splitlines()[0]}; distrust it") from error
    if path:
        from modelprint.pages.page import render

        page = render(stored.model_copy(update={"result": result}), disclosed, probes=probes)
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(page.encode())
    return result


def judge(disclosed: Fingerprint, terms: Terms, evidence: Evidence) -> LineageResult | IntegrityResult:
    if not _fits(terms.window, disclosed):
        raise ModelprintError("its window is not one of the fingerprint's")
    if isinstance(disclosed, IntegrityFingerprint) and isinstance(evidence, ApplicationEvidence):
        from modelprint.integrity import judge as integrity

        return integrity.judge(disclosed, terms, evidence)
    if isinstance(disclosed, IntegrityFingerprint) or isinstance(evidence, ApplicationEvidence):
        raise ModelprintError("its answers are for the other kind of fingerprint")
    from modelprint.lineage import judge as lineage

    return lineage.judge(disclosed, terms, evidence)


def _fits(window: Window, disclosed: Fingerprint) -> bool:
    return bool(disclosed.excerpt) and window.total == len(commitment.labels(disclosed))


def _difference(stated: Any, found: Any) -> str | None:
    """Wording may change between releases, and the last digits between machines."""
    for field in ("kind", "digest", "verdict", "target", "queries", "method", "alpha"):
        if getattr(stated, field) != getattr(found, field):
            return field
    return None if math.isclose(stated.p_value, found.p_value, rel_tol=1e-6) else "p-value"
