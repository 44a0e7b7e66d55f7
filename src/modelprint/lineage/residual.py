"""The residual test, for endpoints that only chat: how much of the suspect does only the base explain?"""

import math

from modelprint.errors import ModelprintError
from modelprint.lineage import chats
from modelprint.lineage.verdict import SHARED_ANCESTRY, Finding
from modelprint.stats.prediction import Null
from modelprint.store.lineage import LineageFingerprint, Rule
from modelprint.store.record import EndpointEvidence, PanelScores
from modelprint.store.results import LineageVerdict, Scores

LEAST_SLOTS = 150
# A stranger with the base's training data leans on it where the controls are weak, up to about this share.
STRANGER_SHARE, STRANGER_SPREAD = 0.5, 0.05
RELATIVE_SHARE = 0.5  # a tuned and quantised relative can fall nearly this low, so `not-detected` lies below
EARLY_SHARE, LAST_LOOK = 0.1, 3  # the first look's share of alpha; the last has so many times its lists


def schedule(with_lists: bool, cap: int | None = None) -> list[tuple[int, float]]:
    """After how many requests each look comes, and its share of alpha."""
    first = chats.WITH_LISTS if with_lists else chats.TEXT_ALONE
    last = LAST_LOOK * first if cap is None else min(LAST_LOOK * first, cap)
    return [(first, EARLY_SHARE), (last, 1 - EARLY_SHARE)] if last > first else [(last, 1.0)]


def weigh(panel: PanelScores, alpha: float) -> LineageVerdict:
    own = panel.suspect
    if _null(panel).p_value(own.estimate) <= panel.spends * alpha:
        return "derived"
    return "inconclusive" if own.estimate + 2 * own.error > RELATIVE_SHARE else "not-detected"


def unsuitable(fingerprint: LineageFingerprint) -> str | None:
    if fingerprint.parent:
        return (
            "This endpoint only answers chat messages, where no test can tell the base from its parent. "
            "Ask for raw completions, or use a fingerprint made without --parent."
        )
    return None


def decide(fingerprint: LineageFingerprint, evidence: EndpointEvidence, rule: Rule) -> Finding:
    if reason := unsuitable(fingerprint):
        return Finding("inconclusive", reason)
    if (count := len(chats.slots(evidence.exchanges))) < LEAST_SLOTS:
        advice = (
            "Turn its reasoning off."
            if evidence.setup.reasons
            else "Check that it answers, or raise --max-queries."
        )
        return Finding(
            "inconclusive",
            f"The suspect's lists held {count} new words, and the test needs {LEAST_SLOTS}. {advice}",
        )
    if not evidence.panel or len(evidence.panel.runs) != fingerprint.runs:
        raise ModelprintError("it lacks the scores of the base and the controls")
    own, runs, spends = evidence.panel.suspect, evidence.panel.runs, evidence.panel.spends
    null, verdict = _null(evidence.panel), weigh(evidence.panel, rule.alpha)
    p_value, threshold = min(1.0, null.p_value(own.estimate) / spends), null.bound(spends * rule.alpha)
    reason = {
        "derived": "The base explains the suspect's choice of words far better than unrelated models do.",
        "not-detected": "The base explains the suspect's words no better than it would a stranger's.",
        "inconclusive": f"The replies cannot settle it at an error rate of {rule.alpha:.2g}. "
        "Log-probabilities, raw completions or more controls would; for a chat base, so would a fingerprint "
        "made with --chat.",
    }[verdict]
    names = {control.run: control.model.name for control in reversed(fingerprint.controls)}
    ordered = [names[run] for run in dict.fromkeys(control.run for control in fingerprint.controls)]
    scores = Scores(
        suspect=own.estimate, threshold=threshold, base=1, quantised_base=None, parent=None,
        controls=list(zip(ordered, runs, strict=True)),
    )  # fmt: skip
    caveats = [
        f"The p-value assumes that the base explains at most {null.centre:.0%} of an independent model, "
        f"give or take {STRANGER_SPREAD:.0%}. That bound comes from small models, so this test is less sure "
        "than one with probes.",
        f"The score comes from running the base and the controls on {count} of the suspect's words. A replay "
        "relies on the stored figures.",
        SHARED_ANCESTRY
        if verdict == "derived"
        else "This does not prove independence: a heavy fine-tune can escape.",
    ]
    return Finding(verdict, reason, p_value, scores, caveats=caveats)


def _null(panel: PanelScores) -> Null:
    return Null(max(STRANGER_SHARE, *panel.runs), math.hypot(STRANGER_SPREAD, panel.suspect.error))
