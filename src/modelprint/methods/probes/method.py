"""The probe test, as the core sees it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

from modelprint.core.budget import Budget
from modelprint.core.protocols import Steps, Target, Test
from modelprint.core.request import is_url
from modelprint.core.results import Cost, Result, Rows
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.methods.probes import report
from modelprint.methods.probes.interview import ProbeCheck
from modelprint.methods.probes.results import Conditions, LineageResult
from modelprint.methods.probes.schema import RULE, LineageFingerprint
from modelprint.progress import Reporter
from modelprint.store.schema import Document


class ProbeTest(Test[LineageFingerprint, Conditions]):
    """Its parts are imported as they are used, as `show` needs neither NumPy nor an HTTP client."""

    rule = RULE
    verdicts, accusation = LineageResult.VERDICTS, "derived"
    screens = True
    fingerprint_type = LineageFingerprint
    conditions_type = Conditions
    options = frozenset(
        "access top_k samples z model api dialect prefill concurrency body "
        "device dtype trust_remote_code allow_pickle adapter_base".split()
    )

    def connect(
        self,
        fingerprint: LineageFingerprint,
        target: object,
        settings: Settings,
        budget: Budget,
        reporter: Reporter,
    ) -> AbstractContextManager[tuple[Target, Conditions]]:
        from modelprint.methods.probes import connection

        is_paper = settings.method_for(fingerprint) == "paper"
        if is_paper and fingerprint.parent:
            raise ModelprintError(
                "the paper's test cannot tell a model from its parent; leave out --method paper"
            )
        if "z" in settings.own and not is_paper:
            raise ModelprintError(
                "--z applies only to the paper's threshold; add --method paper, or leave it out"
            )
        if is_url(target):
            return connection.to_endpoint(fingerprint, cast(str, target), settings, budget, reporter)
        return connection.to_model(fingerprint, target, settings, reporter)

    def plan(self, check: ProbeCheck, budget: Budget) -> tuple[ProbeCheck, int]:
        from modelprint.methods.probes.costs import fitted

        return fitted(check, budget)

    def run(self, check: ProbeCheck) -> Steps[Result]:
        from modelprint.methods.probes.procedure import Procedure

        return Procedure(check).run()

    def is_same_answer(self, check: ProbeCheck, kept: Exchange, fresh: Exchange) -> bool:
        from modelprint.methods.probes.controls import is_same_model

        setup = check.conditions.setup
        return bool(setup and is_same_model(setup, check.fingerprint.rule, kept, fresh))

    def refuse_sweep(
        self, fingerprint: LineageFingerprint, settings: Settings, checks: int, *, is_local: bool
    ) -> None:
        from modelprint.methods.probes.costs import best_p_value

        if settings.method_for(fingerprint) == "paper":
            raise ModelprintError(
                "the paper's threshold cannot be corrected for many checks; use --method default"
            )
        if is_local and fingerprint.sketch and "access" not in settings.own:
            return
        alpha = settings.alpha or fingerprint.rule.alpha
        if checks > (most := max(1, int(alpha / best_p_value(fingerprint)))):
            raise ModelprintError(
                f"among {checks:,} checks even {fingerprint.subject.name} itself would not stand out, as its "
                f"fingerprint serves at most {most:,}; split the list, raise --alpha, or make one with more "
                "controls"
            )

    def is_local_model(self, location: str) -> bool:
        return not is_url(location)

    def costs(self, fingerprint: LineageFingerprint, settings: Settings) -> list[Cost]:
        from modelprint.methods.probes import connection, costs

        samples = connection.sizes(fingerprint, settings, is_paid=True).samples
        return costs.estimate(fingerprint, settings.method_for(fingerprint), samples)

    def describe(self, fingerprint: LineageFingerprint, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
        return report.describe(fingerprint, reveal=reveal)

    def page(self, check: ProbeCheck, exchanges: Sequence[Exchange], result: Any) -> dict[str, Any]:
        return report.page(result)

    def migrate_record(
        self, record: Document, disclosed: LineageFingerprint
    ) -> tuple[Conditions, list[Exchange]]:
        from modelprint.methods.probes.format1 import migrate

        return migrate(record, disclosed)


TEST = ProbeTest()
