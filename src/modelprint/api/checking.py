"""Check one target."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from modelprint.api.arguments import FilePath, checked_settings, destination, opened
from modelprint.api.records import judge
from modelprint.errors import ModelprintError
from modelprint.models.options import DEFAULT_OPTIONS, LoadOptions, ModelLike
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.archive import Fingerprint, save_record
from modelprint.store.commitment import Window
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.journal import Journal
from modelprint.store.ledger import FILE, Ledger
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.observations import Access, AccessKind
from modelprint.store.record import Evidence, Record, Terms
from modelprint.store.results import IntegrityResult, LineageResult
from modelprint.store.schema import Method, now
from modelprint.targets.request import DEFAULT_REQUEST, RequestFormat, is_url

if TYPE_CHECKING:
    from modelprint.integrity.check import ApplicationLike

INTEGRITY_ERROR_RATE = {"default": 0.01, "paper": 0.05}

Gathered = tuple[Terms, Evidence, list[int]]  # with the committed positions of what was used


def verify(
    fingerprint: Fingerprint | FilePath,
    target: "ModelLike | ApplicationLike",
    *,
    method: Method | None = None,
    alpha: float | None = None,
    seed: int | None = None,
    start: int | None = None,
    record: FilePath | None = None,
    overwrite: bool = False,
    request: RequestFormat = DEFAULT_REQUEST,
    reporter: Reporter = SILENT,
    access: AccessKind | None = None,
    top_k: int = 20,
    samples: int | None = None,
    z: float | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    beta: float | None = None,
) -> LineageResult | IntegrityResult:
    """Test a language model's lineage, or an application's encoder: the fingerprint says which.

    `access` to `options` apply to lineage, and `beta` to integrity. `seed` fixes a local model's
    samples, or the order in which files are sent. `record` names a file for the evidence.
    """
    started, (whole, path) = now(), opened(fingerprint)
    record_path = destination(record, overwrite, sources=(path,))
    method = method or whole.recipe.method
    if method not in ("default", "paper"):
        raise ModelprintError(f"unknown method {method!r}; use 'default' or 'paper'")
    check = _Check(Ledger(whole, path, reporter), path, start, request, reporter)
    with checked_settings():
        if isinstance(whole, IntegrityFingerprint):
            beta = INTEGRITY_ERROR_RATE[method] if beta is None else beta
        alpha, window = default_alpha(whole) if alpha is None else alpha, commitment.window(whole, start)
        terms = Terms(target="", window=window, method=method, alpha=alpha, beta=beta, z=z)
        sizes = access_sizes(method, target, access, top_k, samples)
    if isinstance(whole, IntegrityFingerprint):
        terms, evidence, used = check.application(cast("ApplicationLike", target), terms, seed)
    elif is_url(target):
        terms, evidence, used = check.endpoint(whole, cast(str, target), terms, access, sizes, options)
    else:
        terms, evidence, used = check.local(
            cast(ModelLike, target), terms, sizes, seed, options, bool(record)
        )

    disclosed = commitment.excerpt(check.ledger.sealed, used)
    result = judge(disclosed, terms, evidence)
    if record_path:
        saved = Record(started=started, terms=terms, evidence=evidence, result=result)
        save_record(saved, disclosed, record_path, overwrite=overwrite)
        check.ledger.add(f"{FILE}{record_path}", used)
    check.journal.discard()
    return result


def default_alpha(fingerprint: Fingerprint) -> float:
    if isinstance(fingerprint, LineageFingerprint):
        return fingerprint.rule.alpha
    return INTEGRITY_ERROR_RATE[fingerprint.recipe.method]


def access_sizes(
    method: Method, target: object, kind: AccessKind | None, top_k: int, samples: int | None
) -> Access:
    if samples is None:  # a local model's samples cost nothing
        samples = 20 if is_url(target) and method == "default" else 100
    return Access(kind=kind or "full", top_k=top_k, samples=samples)


@dataclass
class _Check:
    ledger: Ledger[Any]
    path: Path | None
    start: int | None
    request: RequestFormat
    reporter: Reporter

    def __post_init__(self) -> None:
        self.journal = Journal()

    def local(
        self,
        model: ModelLike,
        terms: Terms,
        access: Access,
        seed: int | None,
        options: LoadOptions,
        identify: bool,
    ) -> Gathered:
        from modelprint.lineage.check import question_model  # these two bring in PyTorch
        from modelprint.models.loading import resolve

        source, positions = resolve(model, options), terms.window.positions
        terms = terms.model_copy(update={"target": _storable(source.name)})
        evidence = question_model(
            commitment.excerpt(self.ledger.sealed, positions), source, terms, access, seed, self.reporter
        )
        if identify:
            evidence = evidence.model_copy(
                update={"model": source.identity.model_copy(update={"name": terms.target})}
            )
        return terms, evidence, positions[: len(evidence.probes)]

    def endpoint(
        self,
        whole: LineageFingerprint,
        url: str,
        terms: Terms,
        kind: AccessKind | None,
        sizes: Access,
        options: LoadOptions,
    ) -> Gathered:
        from modelprint.lineage.audit import Audit
        from modelprint.targets.client import host, public_name
        from modelprint.targets.endpoint import connect

        name = public_name(url)
        self.journal = Journal.of_check(self.path, [self.ledger.digest, name, self.request.model, self.start])
        if answers := [entry for key, entry in self.journal.entries.items() if key != "start"]:
            self.reporter.note(f"Resuming, with {len(answers)} answers from {answers[0]['at']} on.")
        # A resumed check keeps its place, though its probes are no longer fresh.
        start = self.journal.entries.get("start")
        resumed = bool(answers)
        window = self._window(terms, host(url)) if start is None else commitment.window(whole, start)
        terms = terms.model_copy(update={"window": window})
        with connect(url, self.request, self.journal) as endpoint:
            audit = Audit(
                commitment.excerpt(self.ledger.sealed, window.positions), endpoint, terms, self.reporter
            )
            try:
                evidence = audit.run(kind, sizes, options)
            finally:
                self.ledger.add(host(url), window.positions[: audit.asked])
                if audit.has_begun or resumed:
                    self.journal.once("start", lambda: window.start)
                else:  # kept, a failed preflight would fail again once the server is put right
                    self.journal.discard()
        target = f"{name} ({evidence.setup.model})" if evidence.setup.model else name
        return audit.terms.model_copy(update={"target": target}), evidence, window.positions[: audit.asked]

    def application(self, target: "ApplicationLike", terms: Terms, seed: int | None) -> Gathered:
        from modelprint.integrity.check import connect, question_application
        from modelprint.integrity.judge import used_positions
        from modelprint.targets.client import host

        recipient = host(cast(str, target)) if is_url(target) else None
        window, sent = self._window(terms, recipient) if recipient else terms.window, set[int]()
        offered = commitment.excerpt(self.ledger.sealed, window.positions)
        with connect(offered, target, self.request) as (name, application):
            terms = terms.model_copy(update={"target": _storable(name), "window": window})
            try:
                evidence = question_application(offered, application, terms, seed, self.reporter, sent)
            finally:
                if recipient:
                    self.ledger.add(recipient, (window.positions[pair] for pair in sent))
        return terms, evidence, used_positions(terms, evidence)

    def _window(self, terms: Terms, recipient: str) -> Window:
        return self.ledger.freshest(recipient) if self.start is None else terms.window


def _storable(name: str) -> str:
    """A file name need not be valid Unicode."""
    return name.encode(errors="backslashreplace").decode()
