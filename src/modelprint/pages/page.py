"""One self-contained page for a check of either kind."""

import base64
from collections import defaultdict
from typing import Any

import jinja2
from markupsafe import Markup

from modelprint.pages import charts
from modelprint.store.archive import Fingerprint
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.observations import Answer
from modelprint.store.record import ApplicationEvidence, Record
from modelprint.store.results import IntegrityResult, LineageResult
from modelprint.text import plain

HEADLINES = {
    "derived": "This model shares its ancestry with the base",
    "not-detected": "No sign that this model comes from the base",
    "intact": "The encoder in this application is intact",
    "tampered": "The encoder in this application was changed",
    "inconclusive": "This check does not settle the question",
}


def render(record: Record, disclosed: Fingerprint, *, probes: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("modelprint.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    )
    result = record.result
    parts: dict[str, Any]
    if isinstance(result, LineageResult):
        parts = {
            "bars": result.scores and charts.among_controls(result.scores),
            "growth": charts.lineage_growth(result),
        }
    else:
        assert isinstance(disclosed, IntegrityFingerprint) and isinstance(
            record.evidence, ApplicationEvidence
        )
        pairs = _pairs(result, disclosed, record.evidence) if probes else []
        parts = {"growth": charts.integrity_growth(result), "pairs": pairs}
    return environment.get_template(f"{result.kind}.html").render(
        record=record,
        result=result,
        made=disclosed,
        secrets=probes,
        headline=HEADLINES[result.verdict],
        **parts,
    )


def _pairs(
    result: IntegrityResult, disclosed: IntegrityFingerprint, evidence: ApplicationEvidence
) -> list[dict[str, Any]]:
    said = defaultdict(list)
    for one in sorted(evidence.submissions, key=lambda one: one.query):
        said[one.query.pair, one.query.side].append(_worded(one.answer))
    agrees, positions = {trial.pair: trial.agrees for trial in result.trials}, result.window.positions
    media = "image/png" if disclosed.input.modality == "image" else "audio/wav"
    return [
        {
            "position": positions[index],
            "kind": pair.kind,
            "agrees": agrees.get(index),
            "sides": [
                (f"data:{media};base64,{base64.b64encode(file).decode()}", said[index, side])
                for side, file in enumerate(pair.files)
            ],
        }
        for index, pair in zip(sorted({pair for pair, _ in said}), disclosed.pairs, strict=True)
    ]


def _worded(answer: Answer | None) -> str:
    if answer is None:
        return "no answer"
    if answer.text is None:
        return f"{len(answer.values)} numbers"
    score = answer.values.get(answer.text)
    return answer.text[:200] + ("" if score is None else f" ({score:.3g})")
