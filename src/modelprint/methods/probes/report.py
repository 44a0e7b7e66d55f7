"""What `show` and the HTML report say of lineage."""

import math
from itertools import accumulate
from typing import Any

from modelprint.core.results import Rows
from modelprint.methods.probes.results import LineageResult, Scores
from modelprint.methods.probes.schema import LineageFingerprint
from modelprint.neurons.wording import figures
from modelprint.pages.charts import Bars, Lines, Point, Scale

HEADLINES = {
    "derived": "This model shares its ancestry with the base",
    "not-detected": "No sign that this model comes from the base",
}
_SENT_AS = {"raw": "raw text", "chat": "a user's messages"}


def describe(made: LineageFingerprint, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
    rows = [
        *made.base.model.rows("base"),
        *([("parent", made.parent.model.name)] if made.parent else []),
        ("method", f"{made.method}, alpha {made.rule.alpha:.2g}"),
        (
            "probes",
            f"{made.size}, and {len(made.sanity_prompts)} sanity prompts, as {_SENT_AS[made.prompt_mode]}",
        ),
        *([("sketch", f"{len(made.sketch.places)} neurons of each layer")] if made.sketch else []),
        *(("decoy", decoy.name) for decoy in made.decoys),
        *(("control", f"{control.model.name} (run {control.run + 1})") for control in made.controls),
        *(("left out", f"{dropped.name}: {dropped.reason}") for dropped in made.dropped),
        *(("probe", f"{probe.prompt!r} -> {probe.positive!r}") for probe in made.probes if reveal),
    ]
    public = {"prompt_mode", "recipe", "decoys", "dropped", *["probes"] * reveal}
    return rows, made.model_dump(mode="json", include=public) | {
        "base": made.base.model.model_dump(),
        "parent": made.parent and made.parent.model.model_dump(),
        "controls": [control.model.model_dump() | {"run": control.run} for control in made.controls],
        "probe_count": made.size,
    }


def page(result: LineageResult) -> dict[str, Any]:
    bars = result.scores and _among_controls(result.scores)
    neurons = result.weights and figures(result.weights.evidence, result.weights.verdict)
    return {"headlines": HEADLINES, "neurons": neurons, "bars": bars, "growth": _growth(result)}


def _among_controls(scores: Scores) -> Bars:
    known = [("The base", scores.base), ("Its 4-bit copy", scores.quantised_base)]
    others = [*scores.controls, *([] if scores.parent is None else [("The base's parent", scores.parent)])]
    rows = [
        *(("base", label, value) for label, value in known if value is not None),
        ("suspect", "The suspect", scores.suspect),
        *(("control", name, value) for name, value in sorted(others, key=lambda pair: -pair[1])),
    ]
    top = max(scores.threshold, 1e-6, *(value for _, _, value in rows))
    return Bars(rows, scores.threshold, Scale(0, 1.05 * top))


def _growth(result: LineageResult) -> Lines | None:
    answered = [(number, one) for number, one in enumerate(result.probes, 1) if one.suspect is not None]
    if not answered:
        return None

    def running(field: str) -> list[Point]:
        totals = accumulate(getattr(one, field) for _, one in answered)
        return [(answered[index][0], total / (index + 1)) for index, total in enumerate(totals)]

    series = [
        ("base", "The base", running("base")),
        ("control", "The controls' mean", running("controls")),
        ("suspect", "The suspect", running("suspect")),
    ]
    thresholds = [(float(analysis.probes), analysis.threshold) for analysis in result.looks]
    top = max(1, math.ceil(max(y for points in (thresholds, *(p for _, _, p in series)) for _, y in points)))
    ticks = [(float(value), str(value)) for value in range(0, top + 1, math.ceil(top / 6))]
    return Lines(
        series, thresholds, None, Scale(1, max(2, len(result.probes))), Scale(0, top), ticks, "probes"
    )
