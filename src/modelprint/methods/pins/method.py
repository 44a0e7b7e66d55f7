"""The test of a language model's pin, as the core sees it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

from modelprint.core.budget import Budget
from modelprint.core.protocols import Check, Steps, Target, Test
from modelprint.core.request import asks_for_embeddings, is_url
from modelprint.core.results import Cost, Result, Rows
from modelprint.core.sameness import SamenessResult
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.methods.pins import report
from modelprint.methods.pins.results import SEEING
from modelprint.methods.pins.schema import RULE, Conditions, Pin
from modelprint.progress import Reporter

PinCheck = Check[Pin, Conditions]
FEWEST, CONTROLS, USUAL_TOKENS = 7, 24, 40


class PinTest(Test[Pin, Conditions]):
    rule = RULE
    verdicts, accusation = SamenessResult.VERDICTS, "changed"
    fingerprint_type = Pin
    conditions_type = Conditions
    options = frozenset(
        "access beta model api dialect concurrency body device dtype trust_remote_code allow_pickle "
        "adapter_base".split()
    )
    is_repeatable = True

    def connect(
        self, fingerprint: Pin, target: object, settings: Settings, budget: Budget, reporter: Reporter
    ) -> AbstractContextManager[tuple[Target, Conditions]]:
        from modelprint.methods.pins import connection

        if settings.method == "paper":
            raise ModelprintError("neither paper has pins; leave out --method paper")
        if callable(target) or (is_url(target) and asks_for_embeddings(str(target), settings.request)):
            raise ModelprintError(
                "this pin is of a language model; give its weights, or the URL that it chats at"
            )
        if is_url(target):
            return connection.to_endpoint(fingerprint, cast(str, target), settings, budget)
        return connection.to_model(fingerprint, target, settings, reporter)

    def plan(self, check: PinCheck, budget: Budget) -> tuple[PinCheck, int]:
        return check, _most(check.fingerprint)

    def run(self, check: PinCheck) -> Steps[Result]:
        from modelprint.methods.pins.procedure import Procedure

        return Procedure(check).run()

    def is_same_answer(self, check: PinCheck, kept: Exchange, fresh: Exchange) -> bool:
        from modelprint.methods.pins.answers import are_alike

        return are_alike(kept, fresh)

    def is_local_model(self, location: str) -> bool:
        return not is_url(location)

    def costs(self, fingerprint: Pin, settings: Settings) -> list[Cost]:
        reference, most = next(iter(fingerprint.references.values())), _most(fingerprint)
        written = fingerprint.rule.reply_tokens if reference.shows == "greedy" else 1
        cost = Cost(
            test=f"pin, from {SEEING[reference.shows]}",
            fewest=FEWEST,
            most=most,
            input_tokens=most * (reference.greeting.tokens or USUAL_TOKENS),
            output_tokens=most * written + CONTROLS,
        )
        return [
            cost,
            *[cost.model_copy(update={"test": "pin, from text alone"})] * (reference.shows == "top-k"),
        ]

    def describe(self, fingerprint: Pin, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
        return report.describe(fingerprint, reveal=reveal)

    def page(self, check: PinCheck, exchanges: Sequence[Exchange], result: Any) -> dict[str, Any]:
        return report.page(check, exchanges, result)


def _most(pin: Pin) -> int:
    way, reference = next(iter(pin.references.items()))
    count = sum(prompt.way == way for prompt in pin.prompts)
    return count * max(pin.rule.samples) + 1 if reference.shows == "samples" else count + CONTROLS


TEST = PinTest()
