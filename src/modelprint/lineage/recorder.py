"""Record the responses of known models, each at most once, with one in a worker's memory at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from modelprint.errors import ModelprintError
from modelprint.lineage.sibling import taste, with_taste
from modelprint.models.language import LanguageModel
from modelprint.models.loading import Source
from modelprint.models.precision import rounded
from modelprint.progress import Advance, Reporter
from modelprint.store.journal import Journal
from modelprint.store.lineage import Probe, PromptMode, Response
from modelprint.targets.local import ask
from modelprint.workers.team import Workers


@dataclass(frozen=True)
class Sitting:
    """One model, as it is or changed. A sibling is the parent, with the base's taste in words."""

    source: Source
    change: Literal["plain", "quantised", "sibling"] = "plain"

    @property
    def key(self) -> str:
        return f"{self.change} {self.source.identity.digest}"


@dataclass(frozen=True)
class Recorder:
    base: Source
    probes: list[Probe]
    canaries: list[Probe]
    mode: PromptMode = "raw"

    def record(
        self, sittings: Sequence[Sitting], journal: Journal, workers: Workers, reporter: Reporter
    ) -> list[list[Response]]:
        missing = {sitting.key: sitting for sitting in sittings if sitting.key not in journal.entries}
        with reporter.stage("Calibrating", len(missing)) as advance, workers.team() as team:
            for key, responses in team.map(self._measure, missing.values(), advance):
                journal.put(key, [response.model_dump() for response in responses])
        return [list(map(Response.model_validate, journal.entries[sitting.key])) for sitting in sittings]

    def _measure(self, _: None, sitting: Sitting, advance: Advance) -> Iterator[tuple[str, list[Response]]]:
        prompts = [probe.prompt for probe in self.probes]
        if sitting.change == "sibling":
            with self.base.open() as model:
                wanted = taste(model, prompts)

        def changed(model: LanguageModel) -> AbstractContextManager[None]:
            if sitting.change == "sibling":
                return with_taste(model, wanted, prompts)
            return rounded(model, bits=4) if sitting.change == "quantised" else nullcontext()

        with sitting.source.open() as model, changed(model):
            responses = [answer.response for answer in ask(model, self.probes + self.canaries, self.mode)]
        if None in responses:
            raise ModelprintError(
                f"{sitting.source.name} gives logits that are not numbers; "
                "try --dtype float32, or another model"
            )
        yield sitting.key, [response for response in responses if response]
        advance(1)
