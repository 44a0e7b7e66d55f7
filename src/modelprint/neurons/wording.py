"""What a comparison of neurons says in words."""

from itertools import groupby

from modelprint.neurons.evidence import Evidence, Judgement, Verdict, WeightRule


def figures(evidence: Evidence, verdict: Verdict) -> list[tuple[str, str]]:
    if verdict != "derived" or evidence.distance is None:
        found, sampled = (
            sum(getattr(one, name) for one in evidence.searched) for name in ("found", "sampled")
        )
        return [("neurons", f"{found} of {sampled} found, in {len(evidence.searched)} layers")] * bool(
            sampled
        )
    share = f"{'' if evidence.is_complete else 'at least '}{evidence.present:.0%} of the base's are present"
    return [
        ("layers", _layer_map(evidence)),
        ("neurons", f"{share}, and have moved by {evidence.distance:.1%}"),
    ]


def caveats(evidence: Evidence, judgement: Judgement, rule: WeightRule) -> list[str]:
    if judgement.verdict != "derived":
        unseen = " A rotated copy would have been missed, as the two models share no inputs."
        return [
            "This does not prove independence: a model that only learnt from the base's outputs has none of "
            f"its neurons.{unseen * (evidence.agreement is None and judgement.verdict == 'not-detected')}"
        ]
    basis = (
        "The p-value is exact: training gives a layer's neurons no order, unless two runs start from the "
        "same random numbers."
        if judgement.test == "order"
        else f"The p-value assumes that independent models share at most {rule.common_neurons:.0%} of any "
        "layer's neurons."
    )
    remote = "Only some layers were searched. For the whole map, run `compare` on a local copy."
    ancestry = "This shows shared weight ancestry, not who derived from whom: siblings pass too."
    return [basis, *[remote] * (not evidence.is_complete), ancestry]


def _layer_map(evidence: Evidence) -> str:
    """Such as "0-9 from 0-9, 10-19 from 6-15"."""
    runs = groupby(
        enumerate(evidence.matches), lambda one: (one[1].layer - one[0], one[1].base_layer - one[0])
    )
    parts = []
    for _, numbered in runs:
        first, *rest = (match for _, match in numbered)
        ends = (f"-{rest[-1].layer}", f"-{rest[-1].base_layer}") if rest else ("", "")
        parts.append(f"{first.layer}{ends[0]} from {first.base_layer}{ends[1]}")
    return f"{', '.join(parts)} (it has {evidence.layers}, and the base {evidence.base_layers})"
