"""What `show` and the HTML report say of integrity."""

import base64
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from modelprint.core.results import Rows
from modelprint.core.transcript import Exchange
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import Rendition
from modelprint.methods.twins.exact.schema import REFERENCE_CHANGE
from modelprint.methods.twins.results import IntegrityResult
from modelprint.methods.twins.schema import IntegrityFingerprint, Kind, Output
from modelprint.methods.twins.spoken.schema import Clip
from modelprint.methods.twins.uploads import TwinCheck, Upload
from modelprint.pages.charts import Lines, Point, Scale
from modelprint.targets.observations import Answer

HEADLINES = {
    "intact": "The encoder in this application is intact",
    "tampered": "The encoder in this application was changed",
}


def describe(made: IntegrityFingerprint) -> tuple[Rows, dict[str, object]]:
    spec = made.input
    seconds = spec.sample_rate and f"{spec.size / spec.sample_rate:g} s at {spec.sample_rate} Hz"
    covered = {output: names * _can_find(made, output) for output, names in made.covered.items()}
    too_few = f"nothing, as it has too few pairs for an error rate of {made.rule.alpha:.2g}"
    rows = [
        *made.encoder.rows("encoder"),
        ("method", made.method),
        ("files", f"{spec.modality}, {seconds or f'{spec.size} pixels square'}"),
        *(("path", step) for step in made.recipe.input_path),
        *(("pairs", f"{made.count(kind)} {kind}") for kind in get_args(Kind) if made.count(kind)),
        *_exact_rows(made),
        *(
            (
                "finds",
                f"from {one}{', with loose pairs' * bool(made.reading or made.has_blends)}: "
                f"{'; '.join(covered[one]) or too_few}",
            )
            for one in covered
            if made.covered[one]
        ),
        *([("fitted", f"to {made.sharpened_on}")] if made.sharpened_on else []),
    ]
    public = made.model_dump(
        mode="json", include={"encoder", "input", "recipe", "rates", "sharpened_on", "reading"}
    )
    return rows, public | {"covered": covered, "pairs": {kind: made.count(kind) for kind in get_args(Kind)}}


def _exact_rows(made: IntegrityFingerprint) -> Rows:
    if made.has_blends:
        change = f"{100 * REFERENCE_CHANGE:g}%"
        return [
            ("finds", f"from the published head's transcripts: random changes of {change} to the weights")
        ]
    if not made.reading:
        return []
    typical = made.reading.typical
    finest = typical.finest("float32", made.rule.exact, 2)
    return [
        ("gap", f"{typical.far:.2g} of a sample's distance from the mean, in a typical exact pair"),
        ("finds", f"from scores in float32: random changes of about {100 * finest:.2g}% to the weights"),
    ]


def _can_find(made: IntegrityFingerprint, output: Output) -> bool:
    """Whether a light change would be `tampered`, if every pair gave the most evidence that it can."""
    rule, rates = made.rule, made.rates[output]
    if not rates:
        return False

    def most(kind: Kind, each: float) -> float:
        return made.count(kind) * math.log(max(each, 1))

    sensitive, robust = rates["sensitive"], rates.get("weight-robust") or rates.get("preprocessing-robust")
    changed = most("sensitive", rule.break_rate(sensitive) / sensitive.intact_disagreement)
    if robust is None:
        return False
    if "weight-robust" in rates:
        same_path = most(
            "weight-robust", (1 - robust.intact_disagreement) / max(robust.tampered_agreement, 1e-9)
        )
    else:
        same_path = most("preprocessing-robust", rule.break_rate(robust) / robust.intact_disagreement)
    return changed >= -math.log(rule.alpha) and same_path >= -math.log(rule.alpha / 2)


def page(check: TwinCheck, exchanges: Sequence[Exchange], result: IntegrityResult) -> dict[str, Any]:
    return {"headlines": HEADLINES, "growth": _growth(result), "pairs": _pairs(check, exchanges, result)}


def _pairs(check: TwinCheck, exchanges: Sequence[Exchange], result: IntegrityResult) -> list[dict[str, Any]]:
    """Each stored file that was used, with the answers to it and to its near copies."""
    said, stated = defaultdict(list), Pipeline(frame=check.fingerprint.input)
    for exchange in sorted(exchanges, key=lambda one: one.query.role != "secret"):
        if rendition := Rendition.of(exchange.query):
            as_stored = rendition.pipeline.framing == stated and not (rendition.blend or rendition.edit)
            if as_stored and not rendition.pipeline.is_bgr and rendition.noise != "decoy":
                said[exchange.query.item, rendition.side].append(_worded(exchange))
        elif exchange.query.item is not None and not Clip.of(exchange.query):
            said[Upload.of(exchange.query)[:2]].append(_worded(exchange))
    agrees, positions = {trial.pair: trial.agrees for trial in result.trials}, result.window.positions
    agrees |= {one.pair: one.agrees for one in reversed(result.comparisons) if one.twins is not None}
    media = "image/png" if check.fingerprint.input.modality == "image" else "audio/wav"
    return [
        {
            "position": positions[item],
            "kind": pair.kind,
            "agrees": agrees.get(item),
            "sides": [
                (f"data:{media};base64,{base64.b64encode(file).decode()}", said[item, side])
                for side, file in enumerate(pair.files)
            ],
        }
        for item, pair in zip(check.index_of, check.fingerprint.pairs, strict=True)
        if said[item, 0] and said[item, 1]
    ]


def _worded(exchange: Exchange) -> str:
    if exchange.failure:
        return "no answer"
    answer = Answer.model_validate(exchange.reply)
    if answer.text is None:
        return f"{len(answer.values)} numbers"
    score = answer.values.get(answer.text)
    return answer.text[:200] + ("" if score is None else f" ({score:.5g})")


def _growth(result: IntegrityResult) -> Lines | None:
    if not result.trials:
        return None

    def ratios(kind: str, field: str) -> list[Point]:
        own = [(n, getattr(trial, field)) for n, trial in enumerate(result.trials, 1) if trial.kind == kind]
        points: Sequence[Point] = [(own[0][0] - 1, 1.0), *own] if own else []
        return [(x, math.log10(max(ratio, 1e-300))) for x, ratio in points]

    series = [
        ("base", "The encoder is intact", ratios("sensitive", "holding")),
        ("suspect", "Something has changed", ratios("sensitive", "broken")),
        ("second", "The input path is the same", ratios("weight-robust", "holding")),
        ("control", "No input path explains it", ratios("preprocessing-robust", "broken")),
    ]
    level = -math.log10(result.beta if result.verdict == "intact" else result.alpha)
    top = min(12, math.ceil(max(level + 0.5, *(y for _, _, points in series for _, y in points))))
    ticks = [(float(power), f"{10.0**power:g}") for power in range(-2, top + 1, math.ceil((top + 2) / 6))]
    shown = [line for line in series if line[2]]
    return Lines(shown, [], level, Scale(0, len(result.trials)), Scale(-2, top), ticks, "pairs")
