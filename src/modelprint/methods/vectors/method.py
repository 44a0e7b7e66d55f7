"""The test of an embedding model's pin, as the core sees it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import TYPE_CHECKING, Any

from modelprint.core.budget import Budget
from modelprint.core.protocols import Check, Steps, Target, Test
from modelprint.core.request import RequestFormat, is_url
from modelprint.core.results import Cost, Result, Rows
from modelprint.core.sameness import HEADLINES, SamenessResult
from modelprint.core.settings import Settings
from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.methods.vectors.schema import RULE, Conditions, VectorPin
from modelprint.progress import Reporter

if TYPE_CHECKING:
    from modelprint.targets.embeddings import Embeddings

VectorCheck = Check[VectorPin, Conditions]
FEWEST, MOST, CHARACTERS_IN_A_TOKEN = 4, 5, 4


class VectorTest(Test[VectorPin, Conditions]):
    rule = RULE
    verdicts, accusation = SamenessResult.VERDICTS, "changed"
    fingerprint_type = VectorPin
    conditions_type = Conditions
    options = frozenset("beta model api body device trust_remote_code allow_pickle".split())
    is_repeatable = True
    uses_every_item = True

    @contextmanager
    def connect(
        self, fingerprint: VectorPin, target: object, settings: Settings, budget: Budget, reporter: Reporter
    ) -> Iterator[tuple[Target, Conditions]]:
        conditions = Conditions(beta=settings.own.get("beta", fingerprint.rule.beta))
        if is_remote(target):
            with reached(target, settings.request, budget, fingerprint.asked_for) as found:
                yield found, conditions
            return
        if not isinstance(target, str | os.PathLike):
            raise ModelprintError(
                "give an embedding model's folder, its id, its URL, or a function of a list of texts"
            )

        from modelprint.models.embedders import load_embedder  # brings in PyTorch
        from modelprint.targets.embeddings import Embeddings

        model = load_embedder(target, settings.options)
        yield Embeddings(model.identity.name, model.embed), conditions

    def plan(self, check: VectorCheck, budget: Budget) -> tuple[VectorCheck, int]:
        if check.terms.window.count < check.terms.window.total:
            raise ModelprintError("a part of an embedding model's pin cannot be checked; give the whole pin")
        return check, MOST

    def run(self, check: VectorCheck) -> Steps[Result]:
        from modelprint.methods.vectors.procedure import Procedure

        return Procedure(check).run()

    def is_local_model(self, location: str) -> bool:
        return not is_remote(location)

    def costs(self, fingerprint: VectorPin, settings: Settings) -> list[Cost]:
        lengths = {True: list[int](), False: list[int]()}
        for text in fingerprint.texts:
            lengths[text.category == "passage"].append(len(text.text))
        characters = sum(lengths[False]) + fingerprint.rule.passages * max(lengths[True], default=0)
        return [
            Cost(
                test="pin of embeddings",
                fewest=FEWEST,
                most=MOST,
                input_tokens=characters // CHARACTERS_IN_A_TOKEN,
            )
        ]

    def describe(self, fingerprint: VectorPin, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
        gaps = {"noise": median(fingerprint.noise)} | {
            f"its {name} copy": gap for name, gap in fingerprint.copies.items()
        }
        rows = [
            *fingerprint.model.rows("model"),
            ("texts", f"{fingerprint.size}, with vectors of {fingerprint.dimension} dimensions"),
            ("gaps", ", ".join(f"{gap:.2g} for {name}" for name, gap in gaps.items())),
            *[("text", repr(text.text[:200])) for text in fingerprint.texts] * reveal,
        ]
        public = fingerprint.model_dump(
            mode="json", include={"model", "dimension", "copies", *["texts"] * reveal}
        )
        return rows, public | {"noise": gaps["noise"]}

    def page(self, check: VectorCheck, exchanges: Sequence[Exchange], result: Any) -> dict[str, Any]:
        return {"headlines": HEADLINES}


def is_remote(target: object) -> bool:
    """Whether it can only be asked."""
    return callable(target) or is_url(target) or (isinstance(target, str) and target.startswith("py:"))


@contextmanager
def reached(
    target: Any, form: RequestFormat, budget: Budget, usual_model: str | None = None
) -> Iterator["Embeddings"]:
    from modelprint.targets import embeddings
    from modelprint.targets.application import import_function

    if callable(target):
        yield embeddings.to_function(target, getattr(target, "__name__", type(target).__name__))
    elif not is_url(target):
        yield embeddings.to_function(import_function(target), target)
    elif form.api not in (None, "embeddings"):
        raise ModelprintError(f"this is an embedding model; leave out --api {form.api}")
    else:
        with embeddings.to_url(target, form, budget, usual_model) as found:
            yield found


TEST = VectorTest()
