"""Find a model's base among many sketches."""

from collections.abc import Mapping
from typing import Literal

from modelprint.checkpoints.checkpoint import Checkpoint
from modelprint.core.results import Answer, Rows
from modelprint.errors import ModelprintError
from modelprint.methods.weights.comparison import RULE
from modelprint.methods.weights.library import Known
from modelprint.neurons.evidence import Evidence, Judgement, Verdict, WeightRule
from modelprint.neurons.layout import towers
from modelprint.neurons.matching import Matcher
from modelprint.neurons.sampling import Sample
from modelprint.neurons.wording import caveats, figures
from modelprint.progress import Reporter
from modelprint.store.schema import Schema

SEARCHED = 4  # bases, in which the anchors agree best
RIVALS = 0.05  # once a relative is found, a nearer one would not agree so much less
CLOSE_AGREEMENT = 0.6  # below it, the model may have new embeddings, which say nothing of its base


class Candidate(Schema):
    name: str
    verdict: Verdict
    p_value: float  # adjusted for the size of the library
    present: float
    distance: float | None


class Identification(Answer):
    """As `identify --json` prints it."""

    VERDICTS = ("derived", "not-detected")

    kind: Literal["identity"] = "identity"
    verdict: Verdict
    rule: str = RULE
    target: str
    base: str | None
    candidates: list[Candidate]  # the likeliest bases, best first
    compared: int
    skipped: dict[str, str]  # with the cause
    evidence: Evidence  # of the first candidate

    @property
    def heading(self) -> str:
        return (
            f"{self.target}, from {self.base}"
            if self.base
            else f"{self.target}, against {self.compared} bases"
        )

    def rows(self) -> Rows:
        others = [one for one in self.candidates[1:] if one.verdict == "derived"]
        skipped = f"; {len(self.skipped)} could not be read, and were skipped" * bool(self.skipped)
        return [
            *(figures(self.evidence, self.verdict) if self.base else []),
            *(
                ("also", f"{one.name}: {one.present:.0%} present, moved by {one.distance or 0:.1%}")
                for one in others
            ),
            self.p_value_row(),
            ("bases", f"{self.compared} compared{skipped}"),
        ]


def identify(
    suspect: Checkpoint, library: Mapping[str, Known], alpha: float, reporter: Reporter
) -> Identification:
    skipped = {name: known.failure for name, known in library.items() if known.failure}
    samples = {name: Sample.of(known.sketch) for name, known in library.items() if known.sketch}
    if not samples:
        raise ModelprintError(
            f"none of the {len(library)} bases could be read ({next(iter(skipped.values()))}); "
            "check the connection, or give --library a folder of models"
        )
    own, rule, count = towers(suspect), WeightRule(), len(samples)
    matchers = {
        name: Matcher(one, next((tower for tower in own if tower.is_text == one.is_text), own[0]))
        for name, one in samples.items()
    }
    found: dict[str, tuple[Evidence, Judgement]] = {}
    agreement = {name: one.anchors.agreement or 0 for name, one in matchers.items()}
    least = -1.0  # the agreement that a base needs, to be worth a search
    with reporter.stage("Comparing", count) as advance:
        for place, name in enumerate(sorted(matchers, key=lambda name: -agreement[name])):
            if agreement[name] >= least and (
                place < SEARCHED or _may_match(matchers[name], max(agreement.values()))
            ):
                evidence = matchers[name].search(with_map=False)
                found[name] = evidence, evidence.judge(rule, alpha / count)
                least = max(least, agreement[name] - RIVALS) if found[name][1].verdict == "derived" else least
            advance(1)

    def standing(name: str) -> tuple[bool, bool, float]:
        """A language model comes before its vision tower."""
        (evidence, judgement), is_main = found[name], matchers[name].suspect is own[0]
        if judgement.verdict != "derived":
            return True, not is_main, -(evidence.agreement or 0) - (judgement.test == "order")
        return False, not is_main, evidence.distance or 0

    ranked = sorted(found, key=standing)
    evidence, judgement = found[ranked[0]]
    candidates = [
        Candidate(
            name=name, verdict=(own_judgement := found[name][1]).verdict, present=found[name][0].present,
            p_value=min(1.0, count * own_judgement.p_value), distance=found[name][0].distance,
        )
        for name in ranked
    ]  # fmt: skip
    is_cleared = judgement.verdict == "not-detected"
    return Identification(
        verdict=judgement.verdict,
        reason="It has the neurons of none of the bases that were compared."
        if is_cleared
        else judgement.reason,
        p_value=candidates[0].p_value,
        guarantee=judgement.guarantee,
        alpha=alpha,
        target=suspect.name,
        base=ranked[0] if judgement.verdict == "derived" else None,
        candidates=candidates,
        compared=count,
        skipped=skipped,
        evidence=evidence,
        caveats=caveats(evidence, judgement, rule),
    )


def _may_match(matcher: Matcher, best_agreement: float) -> bool:
    """By its first weights, which survive new embeddings."""
    is_as_wide = matcher.sample.width == min(block.width for block in matcher.suspect.blocks)
    return is_as_wide and (best_agreement < CLOSE_AGREEMENT or matcher.glance())
