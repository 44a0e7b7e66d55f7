"""The probe test: a pure function of a fingerprint and what a suspect answered.

It looks at the evidence up to three times. Each look spends a fixed share of the error budget,
so the test is valid wherever it stops.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from modelprint.errors import ModelprintError
from modelprint.lineage.calibration import CHAT_SHARE, Calibration, calibrate
from modelprint.lineage.scores import Scorer
from modelprint.store.lineage import LineageFingerprint, PromptMode, Rule
from modelprint.store.observations import Access, Observation
from modelprint.store.results import LineageVerdict, Look, ProbeScore, Scores
from modelprint.store.schema import Method

EARLY_LOOKS = ((1 / 4, 0.05), (1 / 2, 0.1))  # (share of the probes, share of alpha)
LEAST_LOOK = 10
# A p-value below this clears nobody. The null for chat is raised, so there any score above its centre counts.
SUGGESTIVE = {"raw": 0.05, "chat": 0.5}
HOPELESS = 0.3  # a p-value above this, halfway through, ends the test
LEAST_ANSWERED = 0.5
CONSTANT_SHARE = 0.9
CANNED_SHARE = 0.5  # one answer to this many probes may be a filter's, and clears nobody
LEAST_CANARY_SHARE = 0.6
SHARED_ANCESTRY = (
    "This shows shared weight ancestry: not who derived from whom, nor that the model is unchanged."
)

Seen = Sequence[Observation | None]  # None stands for no answer


@dataclass(frozen=True)
class Finding:
    verdict: LineageVerdict
    reason: str
    p_value: float = 1.0
    scores: Scores | None = None
    looks: list[Look] = field(default_factory=list)
    probes: list[ProbeScore] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def choose_rule(
    fingerprint: LineageFingerprint, method: Method, alpha: float | None, z: float | None
) -> Rule:
    if method == "paper" and fingerprint.parent:
        raise ModelprintError(
            "the paper's test cannot tell a model from its parent; leave out --method paper"
        )
    changes = {name: value for name, value in {"alpha": alpha, "z": z}.items() if value is not None}
    return Rule.model_validate(fingerprint.rule.model_dump() | changes)


def schedule(planned: int, method: Method) -> list[tuple[int, float]]:
    """After how many probes each look comes, and its share of alpha."""
    early = [(int(part * planned), share) for part, share in EARLY_LOOKS if part * planned >= LEAST_LOOK]
    early = early if method == "default" else []
    return [*early, (planned, 1 - sum(share for _, share in early))]


def decide(
    fingerprint: LineageFingerprint,
    canaries: Seen,
    observe: Callable[[range], Seen],
    *,
    planned: int,
    access: Access,
    method: Method,
    rule: Rule,
) -> Finding:
    """`observe` gives the answers to a range of the probes, and is called only for those that are needed."""
    if reason := _broken(fingerprint, canaries, access):
        return Finding("inconclusive", reason)
    seen: list[Observation | None] = []
    looks = []
    for count, share in schedule(planned, method):
        seen += observe(range(len(seen), count))
        answers = {index: one for index, one in enumerate(seen) if one is not None}
        if _is_constant(list(answers.values())):
            return Finding("inconclusive", _CONSTANT)
        if len(answers) < LEAST_ANSWERED * count:
            continue
        scorer = Scorer(fingerprint, method, access, list(answers))
        calibration = calibrate(scorer, rule, share)
        score = float(scorer.of_observations(list(answers.values())).mean())
        looks.append(Look(probes=count, threshold=calibration.threshold))
        verdict, reason = _weigh(score, calibration, method, rule, fingerprint.prompt_mode)
        if verdict == "not-detected" and _is_constant(list(answers.values()), CANNED_SHARE):
            verdict, reason = "inconclusive", _CANNED
        # A weak relative ranks few of the words first, so by those alone it may miss a whole half.
        may_give_up = 2 * count >= planned - 1 and access.kind != "greedy"
        hopeless = verdict == "not-detected" and may_give_up and calibration.p_value(score) > HOPELESS
        if verdict == "derived" or hopeless or count == planned:
            finding = Finding(verdict, reason, min(1.0, calibration.p_value(score) / share), looks=looks)
            return replace(
                finding,
                scores=_scores(fingerprint, score, calibration),
                probes=_by_probe(replace(scorer, asked=list(range(count))), seen),
                caveats=_caveats(fingerprint, verdict, calibration, method, rule),
            )
    answered = sum(one is not None for one in seen)
    return Finding(
        "inconclusive",
        f"Only {answered} of {planned} probes got a usable answer. Check that the suspect runs.",
    )


_CONSTANT = "The suspect gives one answer to nearly every prompt. Check that it reads its prompt."
_CANNED = "The suspect gives one answer to half of the probes or more. Check that no filter answers for it."
_UNABLE = {
    "raw": "The suspect cannot finish everyday phrases that the base and the controls can, so its answers "
    "say nothing. Check its weights and its tokenizer.",
    "chat": "The suspect does not open its replies to everyday requests as the base does, so its first words "
    "say nothing. Check it with a fingerprint that was made without --chat.",
}


def _is_constant(answers: Sequence[Observation], share: float = CONSTANT_SHARE) -> bool:
    favourites = Counter(one.likeliest for one in answers if one.likeliest is not None)
    return max(favourites.values(), default=0) >= max(share * len(answers), 8)


def _broken(fingerprint: LineageFingerprint, canaries: Seen, access: Access) -> str | None:
    """Why the suspect's answers can be evidence of nothing, if its answers to the canaries show that."""
    answers = {len(fingerprint.probes) + index: one for index, one in enumerate(canaries) if one is not None}
    if not answers:
        return "No everyday phrase got a usable answer. Check that the suspect runs."
    if _is_constant(list(answers.values())):
        return _CONSTANT
    scorer = Scorer(fingerprint, "default", access, list(answers))
    expected = scorer.of_base().mean()
    if fingerprint.prompt_mode == "raw":  # few controls can chat
        expected = min(expected, np.median(scorer.of_controls().mean(1)))
    if scorer.of_observations(list(answers.values())).mean() < LEAST_CANARY_SHARE * expected:
        return _UNABLE[fingerprint.prompt_mode]
    return None


def _scores(fingerprint: LineageFingerprint, score: float, calibration: Calibration) -> Scores:
    names = [control.model.name for control in fingerprint.controls]
    return Scores(
        suspect=score,
        threshold=calibration.threshold,
        base=calibration.base,
        quantised_base=calibration.quantised,
        parent=calibration.parent,
        controls=list(zip(names, calibration.controls, strict=True)),
    )


def _by_probe(scorer: Scorer, seen: Seen) -> list[ProbeScore]:
    own = scorer.of_observations([one or Observation(positive=0, negative=0) for one in seen])
    rows = zip(seen, own, scorer.of_base(), scorer.of_controls().mean(0), strict=True)
    return [
        ProbeScore(suspect=score if one else None, base=base, controls=controls)
        for one, score, base, controls in rows
    ]


def _weigh(
    score: float, calibration: Calibration, method: Method, rule: Rule, mode: PromptMode
) -> tuple[LineageVerdict, str]:
    if not calibration.detects(calibration.base):
        return "inconclusive", (
            "The base itself would not pass this test. Use fuller access or a larger --alpha, "
            "or make a fingerprint with more controls or steps."
        )
    if calibration.detects(score):
        beyond = " and than the parent explains" if calibration.siblings else ""
        return "derived", f"The suspect follows the base's probes far more than unrelated models do{beyond}."
    if method == "default" and calibration.p_value(score) <= SUGGESTIVE[mode]:
        return "inconclusive", (
            f"The suspect scores higher than expected, but not enough for an error rate of {rule.alpha:.2g}. "
            "A new fingerprint with more probes and controls would settle it."
        )
    if method == "default" and not calibration.detects(calibration.quantised):
        return "inconclusive", (
            "The suspect did not pass, but nor would a 4-bit copy of the base. Use fuller access or a larger "
            "--alpha, or make a fingerprint with more controls or steps."
        )
    if calibration.siblings:
        return "not-detected", "The suspect shows nothing of the base beyond its parent."
    return "not-detected", "The suspect answers the probes as unrelated models do."


def _caveats(
    fingerprint: LineageFingerprint,
    verdict: LineageVerdict,
    calibration: Calibration,
    method: Method,
    rule: Rule,
) -> list[str]:
    caveats = [
        f"The p-value assumes that an independent model would score like the {fingerprint.runs} controls' "
        "training runs, and that the probes were kept secret."
    ]
    if method == "paper":
        rate = calibration.strangers.p_value(calibration.threshold)
        caveats.append(
            f"The paper's threshold ignores --alpha. Here it accuses about {rate:.0%} of independent models."
        )
    if fingerprint.prompt_mode == "chat":
        caveats.append(
            f"It allows {CHAT_SHARE:.0%} of the base's lead for habits that chat models share. That share "
            "comes from small models, so this test is less sure than one with raw prompts."
        )
    if fingerprint.parent:
        caveats.append(
            f"It also assumes that other fine-tunes of {fingerprint.parent.model.name} share little with "
            "the base beyond its topic."
        )
    if verdict == "derived":
        caveats.append(SHARED_ANCESTRY)
        if not fingerprint.parent:
            caveats.append(
                "If the base is itself a fine-tune, its parent and the parent's other fine-tunes pass too. "
                "A fingerprint made with --parent tells them apart."
            )
    else:
        found = "is" if calibration.detects(calibration.quantised) else "is not"
        caveats.append(
            f"This does not prove independence. A 4-bit copy of the base {found} detected; "
            "heavier changes, such as long retraining or distillation, can escape."
        )
    return caveats
