"""Check many targets against one fingerprint or several."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

from modelprint.api.arguments import Fingerprint, check_alpha, checked_settings, opened
from modelprint.api.checking import settings_of
from modelprint.api.targets import NotesOnly, cause_of, distinct_targets, host_of, keep_key_to_one_host
from modelprint.core import registry, runner
from modelprint.core.protocols import Test
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat
from modelprint.core.results import INCONCLUSIVE
from modelprint.core.settings import Settings, flag
from modelprint.errors import ModelprintError, naming_extras
from modelprint.models.options import DEFAULT_OPTIONS, EncoderLike, LoadOptions
from modelprint.progress import SILENT, Advance, Reporter
from modelprint.stats.discoveries import adjusted
from modelprint.store.files import FilePath
from modelprint.store.journal import Journal
from modelprint.store.ledger import Ledger
from modelprint.store.schema import Method, Schema
from modelprint.targets.lists import Target
from modelprint.targets.observations import AccessKind
from modelprint.targets.secrets import shown
from modelprint.workers import start_workers

HOSTS_AT_ONCE = 24


class ScanRow(Schema):
    fingerprint: str
    subject: str  # the model that the fingerprint is of
    target: str
    model: str | None  # the one that answered, if the server names it
    verdict: str  # or "error"
    p_value: float | None = None
    adjusted_p_value: float | None = None  # the false discovery rate at which it would be accused
    queries: int | None = None
    reason: str


def scan(
    fingerprints: Fingerprint | FilePath | Sequence[Fingerprint | FilePath],
    targets: Sequence[FilePath | Target],
    *,
    alpha: float | None = None,
    method: Method | None = None,
    seed: int | None = None,
    start: int | None = None,
    exhaustive: bool = False,
    request: RequestFormat = DEFAULT_REQUEST,
    access: AccessKind | None = None,
    top_k: int | None = None,
    samples: int | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    beta: float | None = None,
    encoder: EncoderLike | None = None,
    hosts: int = HOSTS_AT_ONCE,
    ray: str | None = None,
    workers: int | None = None,
    reporter: Reporter = SILENT,
) -> list[ScanRow]:
    """`alpha` bounds the expected share of false ones among the accusations. The rest are as for `verify`.

    So many `hosts` are checked at once, and each one's targets in turn. A failed check gives a row with the
    verdict "error". A killed sweep resumes, if a fingerprint is a file.
    """
    asked = settings_of(
        alpha=alpha, method=method, seed=seed, start=start, exhaustive=exhaustive, request=request,
        access=access, top_k=top_k, samples=samples, options=options, beta=beta, encoder=encoder,
    )  # fmt: skip
    with sweep(
        fingerprints, targets, asked, hosts=hosts, ray=ray, workers=workers, reporter=reporter
    ) as rows:
        return rows


@contextmanager
def sweep(
    fingerprints: Fingerprint | FilePath | Sequence[Fingerprint | FilePath],
    targets: Sequence[FilePath | Target],
    settings: Settings,
    *,
    hosts: int,
    ray: str | None,
    workers: int | None,
    reporter: Reporter,
) -> Iterator[list[ScanRow]]:
    """The rows stay in the journal until the block has ended well, so a failure to save them loses none."""
    if isinstance(targets, str):
        raise ModelprintError("give the targets as a list")
    if hosts < 1:
        raise ModelprintError("--hosts takes a number from 1 up")
    is_one = isinstance(fingerprints, Fingerprint | str | os.PathLike)
    prints = [opened(one) for one in ([fingerprints] if is_one else fingerprints)]  # type: ignore[union-attr, arg-type]
    unique = distinct_targets(targets, settings.request)
    _refuse([made for made, _ in prints], unique, settings)

    ledgers = [Ledger(made, path, reporter) for made, path in prints]
    checks = [
        _Check(number, made, path, target, len(unique) * len(prints), settings)
        for number, (target, (made, path)) in enumerate(product(unique, prints))
    ]
    job = [[one.digest for one in ledgers], unique, settings.request.destination(), repr(settings)]
    journal = Journal.of_check(next((path for _, path in prints if path), None), job)
    if journal.entries:
        reporter.note(f"Resuming, with {len(journal.entries)} of {len(checks)} checks finished.")
    rows, lock = (
        {int(key): ScanRow.model_validate(row) for key, row in journal.entries.items()},
        threading.Lock(),
    )
    missing = [check for check in checks if check.number not in rows]
    with (
        start_workers(ray, workers) as started,
        started.executor(partial(nullcontext, SILENT), own=NotesOnly(reporter)) as executor,
        reporter.stage("Checking targets", len(missing)) as advance,
    ):

        def keep(number: int, row: ScanRow) -> None:
            with lock:
                rows[number] = row
                if row.verdict != "error":
                    journal.offer(str(number), row.model_dump())
                advance(1)

        # Keys, rate limits and the ledger of disclosures stay with this process.
        keyless = replace(settings, request=DEFAULT_REQUEST)
        local = (one._replace(settings=keyless) for one in missing if one.is_of_weights)
        for finished in executor.map(
            _of_one_model, [list(own) for _, own in groupby(local, lambda one: one.target)]
        ):
            keep(*finished)
        _in_lanes([one for one in missing if not one.is_of_weights], ledgers, hosts, reporter, keep)
    yield _corrected([rows[check.number] for check in checks], checks)
    journal.discard()


class _Check(NamedTuple):
    number: int
    made: Fingerprint
    path: Path | None
    target: Target
    checks: int  # in the whole sweep
    settings: Settings  # likewise

    @property
    def test(self) -> Test[Any, Any]:
        return registry.test_for(self.made.kind)

    @property
    def alpha(self) -> float:
        return self.settings.alpha or self.made.rule.alpha

    @property
    def is_of_weights(self) -> bool:
        return self.test.is_local_model(self.target.location)

    def row(self, run: Callable[[Settings], Any]) -> ScanRow:
        """A test that screens runs at the sweep's whole alpha, and `_corrected` has the last word."""
        own, share = self.settings, self.alpha / self.checks
        own = (
            replace(own, alpha=self.alpha, stop_below=share)
            if self.test.screens
            else replace(own, alpha=share)
        )
        own = replace(own, request=replace(own.request, model=self.target.model))
        name = self.made.subject.name
        who: dict[str, Any] = {"fingerprint": str(self.path or name), "subject": name}
        who["target"] = shown(self.target.location)
        try:
            with checked_settings(), naming_extras():
                result = run(own.without(own.given() - self.test.options))  # the other fingerprints'
        except Exception as error:  # a suspect's files can raise anything, and must not end the sweep
            reason = cause_of(error, self.target.location)
            return ScanRow(**who, model=self.target.model, verdict="error", reason=reason)
        model = ", ".join(result.served.get("model", [])) or self.target.model
        return ScanRow(
            **who, model=model, **result.model_dump(include={"verdict", "p_value", "queries", "reason"})
        )


def _refuse(prints: list[Fingerprint], targets: list[Target], settings: Settings) -> None:
    """Before anything is sent."""
    if not prints:
        raise ModelprintError("there is nothing to check with; give a fingerprint")
    check_alpha(settings.alpha)
    tests = [registry.test_for(made.kind) for made in prints]
    if stray := settings.given().difference(*(test.options for test in tests)):
        raise ModelprintError(f"{flag(min(stray))} applies to none of these fingerprints; leave it out")
    for test, made in zip(tests, prints, strict=True):
        is_local = all(test.is_local_model(target.location) for target in targets)
        with checked_settings():
            test.refuse_sweep(made, settings, len(prints) * len(targets), is_local=is_local)
    keep_key_to_one_host(targets, settings.request)


def _of_one_model(reporter: Reporter, checks: list[_Check], _: Advance) -> Iterator[tuple[int, ScanRow]]:
    """It is loaded once for all the fingerprints."""
    held: list[Any] = []

    def run(made: Fingerprint, settings: Settings) -> Any:
        from modelprint.models.loading import stored_model  # brings in PyTorch

        if not held:
            held.append(stack.enter_context(stored_model(checks[0].target.location, settings.options).held()))
        return runner.run(made, None, held[0], settings, reporter)

    with ExitStack() as stack:
        for check in checks:
            yield check.number, check.row(partial(run, check.made))


def _in_lanes(
    checks: list[_Check],
    ledgers: list[Ledger],
    hosts: int,
    reporter: Reporter,
    keep: Callable[[int, ScanRow], None],
) -> None:
    """A lane for each host, and one for all that runs a function or may load a model here."""
    lanes, notes = defaultdict[str | None, list[_Check]](list), _Stoppable(reporter)
    for check in checks:
        lanes[None if check.test.may_load_a_model else host_of(check.target)].append(check)

    def follow(lane: list[_Check]) -> None:
        for check in lane:
            notes.go_on(0)
            ledger = ledgers[check.number % len(ledgers)]
            run = partial(
                runner.run, check.made, check.path, check.target.location, reporter=notes, ledger=ledger
            )
            keep(check.number, check.row(run))

    with ThreadPoolExecutor(hosts) as pool:
        try:
            jobs = [pool.submit(follow, lane) for name, lane in lanes.items() if name]
            follow(lanes[None])
            for job in as_completed(jobs):
                job.result()
        finally:
            notes.stopped.set()


class _Stoppable(NotesOnly):
    """Ctrl-C reaches only the main thread, so the others stop at their next answer."""

    def __init__(self, outer: Reporter) -> None:
        super().__init__(outer)
        self.stopped, self._said = threading.Event(), set[str]()

    def note(self, message: str) -> None:
        if message not in self._said:  # a thousand like servers give one note
            self._said.add(message)
            super().note(message)

    def stage(self, label: str, total: int) -> AbstractContextManager[Advance]:  # type: ignore[override]
        return nullcontext(self.go_on)

    def go_on(self, _: int) -> None:
        if self.stopped.is_set():
            raise KeyboardInterrupt


def _corrected(rows: list[ScanRow], checks: list[_Check]) -> list[ScanRow]:
    """Only an accusation counts towards the others' allowance."""
    accusations = {check.test.accusation for check in checks}
    rates = adjusted([row.p_value or 0 if row.verdict in accusations else 1 for row in rows])

    def corrected(row: ScanRow, rate: float, check: _Check) -> ScanRow:
        changes: dict[str, Any] = {} if row.p_value is None else {"adjusted_p_value": rate}
        if row.verdict in accusations and rate > check.alpha:
            changes["verdict"] = INCONCLUSIVE
            changes["reason"] = (
                f"Alone it would be {row.verdict}, but among {len(rows)} checks its p-value could be chance. "
                "Seek other evidence, or check it with a fingerprint that has more controls."
            )
        return row.model_copy(update=changes)

    return list(map(corrected, rows, rates, checks))
