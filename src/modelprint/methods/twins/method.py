"""The twins test, as the core sees it."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from modelprint.core.budget import Budget
from modelprint.core.protocols import Steps, Target, Test
from modelprint.core.results import Cost, Result, Rows
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.methods.twins import report
from modelprint.methods.twins.results import Conditions, IntegrityResult
from modelprint.methods.twins.schema import RULE, IntegrityFingerprint
from modelprint.methods.twins.uploads import TwinCheck, Upload
from modelprint.models.options import LoadOptions
from modelprint.progress import Reporter
from modelprint.stats.binomial import plan
from modelprint.store.schema import Document
from modelprint.targets.observations import Answer

FEWEST_FROM_LABELS, MOST_FROM_LABELS = 35, 400  # about: bisection and the search for labels vary


class TwinTest(Test[IntegrityFingerprint, Conditions]):
    """Its parts are imported as they are used, as `show` needs neither NumPy nor an HTTP client."""

    rule = RULE
    verdicts, accusation = IntegrityResult.VERDICTS, "tampered"
    may_load_a_model = True
    fingerprint_type = IntegrityFingerprint
    conditions_type = Conditions
    options = frozenset(
        {"beta", "send", "field_name", "select", "body", "encoder", *LoadOptions.__dataclass_fields__}
    )

    def connect(
        self,
        fingerprint: IntegrityFingerprint,
        target: object,
        settings: Settings,
        budget: Budget,
        reporter: Reporter,
    ) -> AbstractContextManager[tuple[Target, Conditions]]:
        from modelprint.methods.twins.connection import connect

        return connect(fingerprint, target, settings, budget, reporter)

    def plan(self, check: TwinCheck, budget: Budget) -> tuple[TwinCheck, int]:
        made = check.fingerprint
        if made.method == "paper":
            rates = made.rates["labels"]["sensitive"]
            design = plan(
                1 - rates.intact_disagreement,
                rates.tampered_agreement,
                check.terms.alpha,
                check.conditions.beta,
            )
            if design.n > made.size:
                raise ModelprintError(
                    f"the paper's rule needs {design.n} pairs at these error rates; raise `twins --pairs`"
                )
        return check, _most(made)

    def run(self, check: TwinCheck) -> Steps[Result]:
        if check.fingerprint.reading:
            from modelprint.methods.twins.exact.procedure import ExactProcedure

            return ExactProcedure(check).run()
        if check.fingerprint.has_blends:
            from modelprint.methods.twins.spoken.procedure import SpokenProcedure

            return SpokenProcedure(check).run()
        from modelprint.methods.twins.procedure import LooseProcedure

        return LooseProcedure(check).run()

    def is_same_answer(self, check: TwinCheck, kept: Exchange, fresh: Exchange) -> bool:
        """A changed encoder keeps most labels and most rounded scores, so only precise scores can show it."""
        old, new = (Answer.model_validate(one.reply).values for one in (kept, fresh))
        is_precise = any(abs(value - round(value, 3)) > 1e-6 for value in old.values())
        return (
            is_precise
            and old.keys() == new.keys()
            and all(math.isclose(old[k], new[k], rel_tol=1e-4) for k in old)
        )

    def costs(self, fingerprint: IntegrityFingerprint, settings: Settings) -> list[Cost]:
        fewest = 2 * fingerprint.rule.least_pairs + fingerprint.rule.least_copies
        loose = Cost(test="twins", fewest=fewest, most=_most(fingerprint))
        if fingerprint.has_blends:
            return [Cost(test="twins, from transcripts", fewest=8, most=MOST_FROM_LABELS)]
        if not fingerprint.reading:
            return [loose]
        return [
            Cost(test="twins, with scores", fewest=12, most=_most(fingerprint)),
            Cost(test="twins, from labels", fewest=FEWEST_FROM_LABELS, most=MOST_FROM_LABELS),
        ]

    def describe(self, fingerprint: IntegrityFingerprint, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
        return report.describe(fingerprint)

    def page(self, check: TwinCheck, exchanges: Sequence[Exchange], result: Any) -> dict[str, Any]:
        return report.page(check, exchanges, result)

    def migrate_record(
        self, record: Document, disclosed: IntegrityFingerprint
    ) -> tuple[Conditions, list[Exchange]]:
        """Its repeats of split pairs were exact, and stand in for their near copies."""
        terms, submissions = record["terms"], record["evidence"]["submissions"]
        uploads = [Upload(*one["query"]) for one in submissions]
        pairs = dict(zip(sorted({upload.pair for upload in uploads}), disclosed.pairs, strict=True))
        exchanges = [
            Exchange(
                query=upload.query(pairs[upload.pair], disclosed.input.suffix),
                reply=one["answer"],
                failure=None if one["answer"] else one["failure"] or "no answer",
                at=one["at"],
            )
            for upload, one in zip(uploads, submissions, strict=True)
        ]
        return Conditions(beta=terms["beta"] or terms["alpha"], has_controls=False), exchanges


def _most(fingerprint: IntegrityFingerprint) -> int:
    exact = fingerprint.count("exact")  # each has six files, in either order of channels
    return 2 * (fingerprint.size - exact + fingerprint.count("sensitive")) + 12 * exact


TEST = TwinTest()
