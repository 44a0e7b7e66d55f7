"""Choose the decoys and the controls. No training run serves in two roles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from modelprint.checkpoints.files import is_cached
from modelprint.errors import ModelprintError, ModelUnavailableError
from modelprint.methods.probes import catalogue
from modelprint.methods.probes.catalogue import Entry
from modelprint.methods.probes.schema import Dropped
from modelprint.models.loading import Source, resolve
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.neurons.evidence import WeightRule
from modelprint.neurons.layout import Tower, towers
from modelprint.neurons.matching import examine
from modelprint.progress import Reporter

DEFAULT_CONTROLS = 7
KIN_ERROR_RATE = 1e-4


@dataclass(frozen=True, eq=False)
class Profile:
    source: Source
    millions: float
    vocabulary: int
    chats: bool  # it has a template
    tower: Tower

    def is_kin(self, other: "Profile") -> bool:
        evidence = examine(self.tower, other.tower, np.random.default_rng(0), with_map=False)
        return evidence.judge(WeightRule(), KIN_ERROR_RATE).verdict == "derived"


def profile(source: Source) -> Profile:
    """Loading it now finds any fault before the search does."""
    with source.open() as model:
        millions = sum(weight.numel() for weight in model.network.parameters()) / 1e6
        tokens, chats = len(model.embeddings), bool(model.tokenizer.chat_template)
    return Profile(source, millions, tokens, chats, towers(source.checkpoint)[0])


@dataclass
class Panel:
    base: Profile
    options: LoadOptions
    reporter: Reporter
    decoys: list[Profile] = field(default_factory=list)
    runs: list[list[Profile]] = field(default_factory=list)  # the controls, by training run
    dropped: list[Dropped] = field(default_factory=list)
    _excluded: list[Profile] = field(default_factory=list)
    _tried: set[str] = field(default_factory=set)
    _announced: set[str] = field(default_factory=set)

    def fill(
        self,
        controls: Sequence[ModelLike],
        decoys: Sequence[ModelLike],
        exclude: Sequence[ModelLike],
        decoy_count: int,
    ) -> None:
        """Take the named models, then draw from the catalogue for any role that has none."""
        self._tried.add(self.base.source.name)
        for model in controls:
            self._add_control(self._profile(model))
        for model in decoys:
            decoy = self._profile(model)
            if conflict := self._conflict(decoy):
                raise ModelprintError(f"{decoy.source.name} cannot be a decoy, as {conflict}; choose another")
            self.decoys.append(decoy)
        wanted_decoys = 0 if decoys else decoy_count
        if controls and not wanted_decoys:
            return
        # Their derivatives are found by their weights, so the excluded models are read too.
        self._excluded = [self._profile(model) for model in exclude]
        self._tried |= {model.source.name for model in self._excluded}

        candidates = self._untried(catalogue.control_order(self.base.millions))
        if not controls:
            self._announce(candidates[: DEFAULT_CONTROLS + wanted_decoys])
        while len(self.decoys) < wanted_decoys:
            taken = [decoy.vocabulary for decoy in self.decoys]
            order = self._untried(catalogue.decoy_order(self.base.millions, self.base.vocabulary, taken))
            if not order:
                if self.decoys:
                    break
                raise ModelprintError(
                    "no public model could serve as a decoy; name an unrelated one with --decoy"
                )
            self.decoys += filter(None, [self._fetch(order[0])])
        for entry in [] if controls else self._untried(candidates):
            if len(self.runs) < DEFAULT_CONTROLS:
                self.runs += ([control] for control in filter(None, [self._fetch(entry)]))

    def drop(self, name: str, reason: str) -> None:
        self.dropped.append(Dropped(name=name, reason=reason))
        self.reporter.note(f"Leaving out {name}: {reason}.")

    def _add_control(self, control: Profile) -> None:
        if control.is_kin(self.base):
            self.drop(control.source.name, "its weights show that it is a relative of the base")
            return
        related = [run for run in self.runs if any(control.is_kin(member) for member in run)]
        if related:
            self.reporter.note(f"{control.source.name} and {related[0][0].source.name} count as one control.")
        others = [run for run in self.runs if run not in related]
        self.runs = [*others, [member for run in related for member in run] + [control]]

    def _fetch(self, entry: Entry) -> Profile | None:
        self._tried.add(entry.name)
        self._announce([entry])
        try:
            candidate = profile(resolve(entry.name, LoadOptions(self.options.device, self.options.dtype)))
        except ModelUnavailableError as error:
            self.drop(entry.name, str(error).split(";")[0])
            return None
        if conflict := self._conflict(candidate):
            self.drop(entry.name, conflict)
            return None
        return candidate

    def _conflict(self, candidate: Profile) -> str | None:
        roles = {
            "the base": [self.base],
            "an excluded model": self._excluded,
            "a decoy": self.decoys,
            "a control": [member for run in self.runs for member in run],
        }
        related = (role for role, members in roles.items() if any(map(candidate.is_kin, members)))
        return next((f"its weights show that it is a relative of {role}" for role in related), None)

    def _profile(self, model: ModelLike) -> Profile:
        source = resolve(model, self.options)
        self._tried.add(source.name)
        return profile(source)

    def _untried(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.name not in self._tried]

    def _announce(self, entries: list[Entry]) -> None:
        new = [entry for entry in entries if entry.name not in self._announced and not is_cached(entry.name)]
        self._announced |= {entry.name for entry in new}
        if new:
            names = ", ".join(entry.name for entry in new)
            self.reporter.note(f"Downloading about {sum(entry.gigabytes for entry in new):.1f} GB: {names}.")
