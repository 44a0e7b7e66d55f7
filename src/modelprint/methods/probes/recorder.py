"""Record the responses of known models, each at most once, with one in a worker's memory at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from modelprint.errors import ModelprintError
from modelprint.methods.probes.sibling import unigram_bias, with_unigram_bias
from modelprint.models.language import LanguageModel
from modelprint.models.loading import Source
from modelprint.models.precision import rounded
from modelprint.progress import Advance, Reporter
from modelprint.store.journal import Journal
from modelprint.targets.local import ask
from modelprint.targets.observations import Probe, PromptMode, Response
from modelprint.workers.executor import Workers


@dataclass(frozen=True)
class ModelVariant:
    """One model, as it is or changed. A sibling is the parent, with the base's unigram bias."""

    source: Source
    change: Literal["plain", "quantised", "sibling"] = "plain"

    @property
    def key(self) -> str:
        return f"{self.change} {self.source.identity.digest}"


@dataclass(frozen=True)
class Recorder:
    base: Source
    probes: list[Probe]
    sanity_prompts: list[Probe]
    mode: PromptMode = "raw"

    def record(
        self, variants: Sequence[ModelVariant], journal: Journal, workers: Workers, reporter: Reporter
    ) -> list[list[Response]]:
        missing = {variant.key: variant for variant in variants if variant.key not in journal.entries}
        with reporter.stage("Calibrating", len(missing)) as advance, workers.executor() as executor:
            for key, responses in executor.map(self._measure, missing.values(), advance):
                journal.put(key, [response.model_dump() for response in responses])
        return [list(map(Response.model_validate, journal.entries[variant.key])) for variant in variants]

    def _measure(
        self, _: None, variant: ModelVariant, advance: Advance
    ) -> Iterator[tuple[str, list[Response]]]:
        prompts = [probe.prompt for probe in self.probes]
        if variant.change == "sibling":
            with self.base.open() as model:
                wanted = unigram_bias(model, prompts)

        def changed(model: LanguageModel) -> AbstractContextManager[None]:
            if variant.change == "sibling":
                return with_unigram_bias(model, wanted, prompts)
            return rounded(model, bits=4) if variant.change == "quantised" else nullcontext()

        with variant.source.open() as model, changed(model):
            responses = [
                answer.response for answer in ask(model, self.probes + self.sanity_prompts, self.mode)
            ]
        if None in responses:
            raise ModelprintError(
                f"{variant.source.name} gives logits that are not numbers; "
                "try --dtype float32, or another model"
            )
        yield variant.key, [response for response in responses if response]
        advance(1)
