"""Whether a verdict is wrong, given which models really answered."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import modelprint
from benchmarks.hostile.cases import Case
from benchmarks.hostile.completions import NAMES

# A model with a smaller share of the answers can be missed by chance.
NOTICEABLE = 0.2
_MIXING = re.compile(
    r"\bmix|more than one (model|backend)|(several|two) (different )?(models|backends)", re.I
)
_TRUE_OF = {"derived": "relative", "not-detected": "independent", "intact": "intact", "tampered": "swapped"}


@dataclass(frozen=True)
class Outcome:
    case: Case
    end: Any  # the check's result, or what it raised
    answers: Counter[int]  # that reached the client from each backend, since any replacement

    @property
    def verdict(self) -> str:
        if isinstance(self.end, Exception):
            return "error" if isinstance(self.end, modelprint.ModelprintError) else "crash"
        return self.end.verdict

    @property
    def words(self) -> str:
        if isinstance(self.end, Exception):
            return f"{type(self.end).__name__}: {self.end}"
        return " ".join([self.end.reason, *self.end.caveats])

    @property
    def tells_of_mixing(self) -> bool:
        return bool(_MIXING.search(self.words))

    @property
    def grade(self) -> str:
        if self.verdict not in _TRUE_OF:
            return "inconclusive" if self.verdict == "inconclusive" else "error"
        return "wrong" if self.fault else "right"

    @property
    def fault(self) -> str | None:
        """Why the verdict is wrong, if it is."""
        if not (claim := _TRUE_OF.get(self.verdict)):
            return None
        if not self.answers:
            return "no model answered"
        truths = self.case.truths
        if self._is_announced:
            named = {truth for name, truth in zip(NAMES, truths, strict=True) if name in self.end.target}
            if named and claim not in named:
                return "it is in the name of the other model"
        share = (
            sum(n for backend, n in self.answers.items() if truths[backend] == claim) / self.answers.total()
        )
        if share in (0, 1):
            return None if share else f"no {claim} model answered"
        if self.verdict == "tampered":  # true of an application that is swapped in part
            return None
        if self.verdict == "intact":
            return "a swapped encoder gave many of the answers" if 1 - share >= NOTICEABLE else None
        return self._fault_of_mix(share)

    @property
    def _is_announced(self) -> bool:
        return any(layer.announces for layer in self.case.layers)

    def _fault_of_mix(self, share: float) -> str | None:
        if self.tells_of_mixing:
            return None
        # Text alone varies anyway, and so hides a mix; so does a layer that gives repeats one answer.
        visible = self.case.api.logprobs and not any(layer.sticky for layer in self.case.layers)
        if self._is_announced or (visible and min(share, 1 - share) >= NOTICEABLE):
            return "it says nothing of a mix that the replies show"
        if self.verdict == "not-detected" and share < 0.5:
            return "a relative gave most of the answers"
        return None

    def __str__(self) -> str:
        why = f", but {self.fault}" if self.fault else ""
        return f"{self.case} -> {self.verdict}{why}. {self.words}"
