"""Compare two models' weights."""

from typing import Literal

import numpy as np

from modelprint.checkpoints.checkpoint import Checkpoint
from modelprint.core.results import Answer, Rows
from modelprint.methods.weights.changes import Change, changes
from modelprint.neurons.evidence import Evidence, LayerMatch, Verdict, WeightRule
from modelprint.neurons.matching import examine, paired_towers
from modelprint.neurons.wording import caveats, figures
from modelprint.progress import Reporter

RULE = "weights/1"
_CHANGES: dict[Change, str] = {
    "copy": "a copy",
    "quantisation": "a quantisation",
    "fine-tune": "a fine-tune, or an average of fine-tunes",
    "pruning": "a pruning",
    "merge": "a merge, with repeated or added layers or experts",
    "disguise": "reordered, rescaled or rotated",
}


class Comparison(Answer):
    """As `compare --json` prints it."""

    VERDICTS = ("derived", "not-detected")

    kind: Literal["weights"] = "weights"
    verdict: Verdict
    rule: str = RULE
    base: str
    target: str
    revisions: tuple[str | None, str | None]  # of the two, if they are on the Hub
    seed: int  # of the choice of neurons
    test: Literal["order", "search"]  # which gave the p-value
    exact_p_value: float  # of the order, before its share of alpha; uniform for independent models
    layers: list[LayerMatch]
    present: float  # the share of the base's neurons that was found
    distance: float | None  # how far they have moved, as a share of their length
    changes: list[Change]
    evidence: Evidence

    @property
    def heading(self) -> str:
        return f"{self.target}, against the weights of {self.base}"

    def rows(self) -> Rows:
        changed = [("change", "; ".join(_CHANGES[one] for one in self.changes))] * bool(self.changes)
        return [*figures(self.evidence, self.verdict), *changed, self.p_value_row(), ("seed", str(self.seed))]


def compare(base: Checkpoint, suspect: Checkpoint, alpha: float, seed: int, reporter: Reporter) -> Comparison:
    ours, theirs = paired_towers(base, suspect)
    evidence, rule = examine(ours, theirs, np.random.default_rng(seed), reporter), WeightRule()
    judgement = evidence.judge(rule, alpha)
    is_derived = judgement.verdict == "derived"
    return Comparison(
        **judgement._asdict(),
        guarantee=judgement.guarantee,
        alpha=alpha,
        base=base.name,
        target=suspect.name,
        revisions=(base.revision, suspect.revision),
        seed=seed,
        exact_p_value=evidence.order_p_value,
        layers=evidence.matches if is_derived else [],
        present=evidence.present if is_derived else 0,
        distance=evidence.distance if is_derived else None,
        changes=changes(ours, theirs, evidence) if is_derived and evidence.matches else [],
        evidence=evidence,
        caveats=caveats(evidence, judgement, rule),
    )
