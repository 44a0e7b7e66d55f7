"""Join what a suspect's weights show to what its answers show. Each has its own share of alpha."""

from modelprint.methods.probes.results import LineageResult, WeightFinding
from modelprint.methods.probes.schema import ProbeRule
from modelprint.neurons import wording
from modelprint.neurons.evidence import Evidence

_ONLY_ANSWERS = (
    "The base's neurons were not found in the suspect, so it may only have learnt from the base's outputs, "
    "or from the probes."
)


def with_weights(result: LineageResult, evidence: Evidence, rule: ProbeRule) -> LineageResult:
    judgement = evidence.judge(rule.weights, rule.weights_share * rule.alpha)
    p_value = min(1.0, judgement.p_value / rule.weights_share)
    finding = WeightFinding(
        verdict=judgement.verdict, p_value=p_value, test=judgement.test, evidence=evidence
    )
    changes: dict[str, object] = {"weights": finding}
    if judgement.verdict == "derived":
        agrees = " It follows the base's probes too." if result.verdict == "derived" else ""
        changes |= {
            "verdict": "derived",
            "reason": judgement.reason + agrees,
            "p_value": p_value,
            "guarantee": judgement.guarantee,
            "caveats": wording.caveats(evidence, judgement, rule.weights),
        }
    elif result.verdict == "derived":
        changes["caveats"] = [_ONLY_ANSWERS, *result.caveats]
    elif judgement.test == "order" or (result.verdict, judgement.verdict) == ("inconclusive", "not-detected"):
        # Probes cannot explain a trace of a common order, and foreign weights settle what probes cannot.
        changes |= {
            "verdict": judgement.verdict,
            "reason": judgement.reason,
            "caveats": wording.caveats(evidence, judgement, rule.weights),
        }
    return result.model_copy(update=changes)
