"""The controls within a check: near copies of files that were answered before.

A copy differs from its file in one value, so any encoder under any head answers both alike. A balancer
or a filter that goes by a hash does not. Nor do stale or time-driven replies, as the copy comes later.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from modelprint.core.results import ControlOutcome
from modelprint.methods.twins.comparison import label
from modelprint.methods.twins.evidence import Evidence
from modelprint.methods.twins.uploads import Upload
from modelprint.targets.observations import Answer


@dataclass(frozen=True)
class Controls:
    evidence: Evidence
    seed: int

    @cached_property
    def steadiness(self) -> dict[Upload, bool]:
        """For each copy that was answered, whether it got its file's answer."""
        answers = self.evidence.answers
        return {
            upload: self._alike(again, first)
            for upload, again in answers.items()
            if upload.is_copy and again and (first := answers[upload.original])
        }

    @property
    def have_failed(self) -> bool:
        """Beyond what more copies could make up for."""
        return self._unsteady > self.evidence.rule.unsteady_share * len(self.steadiness) + 1

    def outcomes(self) -> list[ControlOutcome]:
        rule, total = self.evidence.rule, len(self.steadiness)
        steady = self._steady_answers
        enough = len(steady) >= rule.least_copies
        differing = sum(not self._alike(steady[0], other) for other in steady)
        return [
            ControlOutcome(
                kind="positive", about="near copies, sent later, got their file's answer", passed=len(steady),
                total=total, holds=enough and self._unsteady <= rule.unsteady_share * total,
            ),
            ControlOutcome(
                kind="negative", about="of those got another answer than the first did", passed=differing,
                total=max(0, len(steady) - 1), holds=differing > 0,
            ),
        ]  # fmt: skip

    def next_copies(self, count: int) -> list[Upload]:
        """In a secret order, but with answers that differ from each other and from earlier copies' first."""
        evidence, chosen = self.evidence, list[Upload]()
        spare = {
            upload: answer
            for upload, answer in evidence.answers.items()
            if answer and evidence.kinds[upload.pair] == "sensitive" and upload.copy not in evidence.answers
        }
        order = sorted(
            spare, key=lambda upload: hashlib.sha256(f"{self.seed} {upload[:2]}".encode()).digest()
        )

        def likeness(upload: Upload) -> tuple[int, int]:
            in_round = sum(self._alike(spare[upload], spare[other]) for other in chosen)
            return in_round, sum(self._alike(spare[upload], other) for other in self._steady_answers[:1])

        for _ in range(min(count, len(order))):
            chosen.append(min((upload for upload in order if upload not in chosen), key=likeness))
        return [upload.copy for upload in chosen]

    def rests_on_one_label(self, alpha: float) -> bool:
        """A filter that goes by content passes the copies, but its answer is then in every split."""
        evidence, pairs = self.evidence, self.evidence.agreement("sensitive")
        labels = {pair: set(map(label, evidence.trials[pair])) for pair in pairs}
        if not evidence.comparer.goes_by_label or len(set().union(*labels.values())) < 3:
            return False
        in_splits = Counter(one for pair in pairs if evidence.splits(pair) for one in sorted(labels[pair]))
        if not in_splits:
            return False
        ((commonest, _),) = in_splits.most_common(1)
        rest = evidence.against_agreement(
            "sensitive", [pair for pair in pairs if commonest not in labels[pair]]
        )
        return bool(rest < alpha**-evidence.rule.evidence_without_a_label)

    @property
    def _unsteady(self) -> int:
        return sum(not is_steady for is_steady in self.steadiness.values())

    @cached_property
    def _steady_answers(self) -> list[Answer]:
        return [
            one
            for upload, is_steady in self.steadiness.items()
            if is_steady and (one := self.evidence.answers[upload])
        ]

    def _alike(self, first: Answer, second: Answer) -> bool:
        return self.evidence.comparer.agree(first, second, self.evidence.rates["sensitive"].tolerance / 2)
