"""Models with known ancestry, their fingerprints, and cached verdicts on them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import modelprint
from benchmarks.harness import auc, key, rate
from modelprint.models.loading import resolve
from modelprint.store.journal import Journal

ACCESSES = {kind: {"access": kind} for kind in ("full", "top-k", "samples")}
# LLMPrint with as many probes as the default has, and about as many tokens through the base for each.
PAPER_AT_EQUAL_COST = {"method": "paper", "probes": 40, "steps": 12, "candidates": 24, "batch": 16}


@dataclass(frozen=True)
class Suspect:
    run: str  # the model whose training run it comes from
    change: str
    location: str


@dataclass(frozen=True, eq=False)
class Case:
    group: str
    fingerprint: modelprint.LineageFingerprint
    suspect: Suspect
    derived: bool


@dataclass(frozen=True)
class Outcome:
    case: Case
    result: modelprint.LineageResult

    @property
    def found(self) -> bool:
        return self.result.verdict == "derived"

    @property
    def closeness(self) -> float:
        """The score on a scale that bases share: 0 at the controls' mean, and 1 at the base."""
        if not (scores := self.result.scores):
            return 0.0
        centre = sum(score for _, score in scores.controls) / len(scores.controls)
        return (scores.suspect - centre) / max(abs(scores.base - centre), 1e-6)


class World(ABC):
    bases: list[str]

    def __init__(self, folder: Path, seed: int, dtype: str = "auto", recipe: dict | None = None) -> None:
        self.recipe = recipe or {}  # changes to every fingerprint's settings
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.seed, self.options = folder, seed, modelprint.LoadOptions(dtype=dtype)
        self.journal = Journal(folder / "verdicts.jsonl")

    @abstractmethod
    def suspects(self, base: str) -> list[Suspect]: ...

    def panel(self, base: str, method: str) -> dict:
        """The controls and decoys, if they are not the default ones."""
        return {}

    def fingerprint(self, base: str, **settings) -> modelprint.LineageFingerprint:
        settings = (
            {"seed": self.seed} | self.recipe | self.panel(base, settings.get("method", "default")) | settings
        )
        path = self.folder / "fingerprints" / f"{Path(base).name}-{key(base, settings)}.mpf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            modelprint.fingerprint(base, path, **settings)
        return modelprint.load(path)

    def cases(self, group: str, base: str, **settings) -> list[Case]:
        """A suspect whose run was a decoy is judged by a second fingerprint, which excludes the decoys."""
        made = self.fingerprint(base, **settings)
        decoys = [decoy.name for decoy in made.decoys]
        if not any(suspect.run in decoys for suspect in self.suspects(base)):
            return self.cases_of(group, made)
        second = self.fingerprint(base, **settings | {"seed": self.seed + 1, "exclude": decoys})
        return self.cases_of(group, made) + [
            c for c in self.cases_of(group, second) if c.suspect.run in decoys
        ]

    def cases_of(self, group: str, made: modelprint.LineageFingerprint) -> list[Case]:
        base, decoys = made.base.model.name, [decoy.name for decoy in made.decoys]
        return [
            Case(group, without_run(made, suspect.run), suspect, derived=suspect.run == base)
            for suspect in self.suspects(base)
            if suspect.location != base and suspect.run not in decoys
        ]

    def judge(self, cases: list[Case], checks: dict[str, dict]) -> dict[tuple[str, str], list[Outcome]]:
        """Outcomes by group and check. `checks` are named arguments for `verify`. Each suspect loads once."""
        keys, missing = {}, defaultdict(list)
        for case in cases:
            digest = modelprint.digest(case.fingerprint)
            for name, check in checks.items():
                keys[case, name] = own = key(digest, case.suspect.location, check, self.options.dtype)
                if own not in self.journal.entries:
                    missing[case.suspect.location].append((own, case.fingerprint, check))
        for location, jobs in missing.items():
            with resolve(location, self.options).open(exact=True) as model, _remembering(model.network):
                for own, made, check in jobs:
                    result = modelprint.verify(
                        made, (model.network, model.tokenizer), seed=int(own, 16), **check
                    )
                    self.journal.put(own, result.model_dump(mode="json", exclude={"probes", "caveats"}))
        outcomes = defaultdict(list)
        for (case, name), own in keys.items():
            result = modelprint.LineageResult(**self.journal.entries[own], caveats=[])
            outcomes[case.group, name].append(Outcome(case, result))
        return outcomes


def without_run(made: modelprint.LineageFingerprint, run: str) -> modelprint.LineageFingerprint:
    """What --exclude gives for a control's run: the search never sees the controls."""
    return made.model_copy(update={"controls": [one for one in made.controls if one.model.name != run]})


RATES = ["Found", "Accused", "Inconclusive", "ROC-AUC"]


def rates(outcomes: list[Outcome]) -> list:
    """Distilled models are left for a table of their own."""
    positives = [o for o in outcomes if o.case.derived and "distilled" not in o.case.suspect.change]
    negatives = [o for o in outcomes if not o.case.derived]
    return [
        rate(o.found for o in positives),
        rate(o.found for o in negatives),
        sum(o.result.verdict == "inconclusive" for o in positives + negatives),
        auc([o.closeness for o in positives], [o.closeness for o in negatives]),
    ]


@contextmanager
def _remembering(network):
    """Checks that differ only in their access put the same prompts, which need pass through only once."""
    body = getattr(network, "get_base_model", lambda: network)().base_model
    forward, known = body.forward, {}

    def remembered(input_ids=None, *rest, **others):
        tokens = (input_ids.shape, input_ids.cpu().numpy().tobytes())
        if tokens not in known:
            known[tokens] = forward(input_ids, *rest, **others)
        return known[tokens]

    body.forward = remembered
    try:
        yield
    finally:
        del body.forward
