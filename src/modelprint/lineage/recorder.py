"""Record the responses of known models, one in memory at a time, each at most once."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from modelprint.errors import ModelprintError
from modelprint.lineage.sibling import taste, with_taste
from modelprint.models.language import LanguageModel
from modelprint.models.loading import Source
from modelprint.models.precision import rounded
from modelprint.store.journal import Journal
from modelprint.store.lineage import Probe, Response
from modelprint.targets.local import ask

Change = Callable[[LanguageModel], AbstractContextManager[None]]


@dataclass(frozen=True)
class Recorder:
    questions: list[Probe]
    journal: Journal

    def plain(self, source: Source) -> list[Response]:
        return self._record(source, "plain", lambda _: nullcontext())

    def quantised(self, source: Source) -> list[Response]:
        return self._record(source, "quantised", lambda model: rounded(model, bits=4))

    def sibling(self, parent: Source, base: Source, probes: list[Probe]) -> list[Response]:
        prompts = [probe.prompt for probe in probes]
        with base.open() as model:
            wanted = taste(model, prompts)
        return self._record(parent, "sibling", lambda model: with_taste(model, wanted, prompts))

    def _record(self, source: Source, label: str, change: Change) -> list[Response]:
        def measure() -> list[dict[str, object]]:
            with source.open() as model, change(model):
                responses = [answer.response for answer in ask(model, self.questions)]
            if None in responses:
                raise ModelprintError(
                    f"{source.name} gives logits that are not numbers; try --dtype float32, or another model"
                )
            return [response.model_dump() for response in responses if response]

        stored = self.journal.once(f"{label} {source.identity.digest}", measure)
        return [Response.model_validate(response) for response in stored]
