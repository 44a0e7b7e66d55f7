"""What `show` and the HTML report say of a language model's pin."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

from modelprint.core.protocols import Check
from modelprint.core.results import Rows
from modelprint.core.sameness import HEADLINES
from modelprint.core.transcript import Exchange
from modelprint.methods.pins.results import SEEING, PinResult
from modelprint.methods.pins.schema import Conditions, Pin
from modelprint.pages.charts import Lines, Scale

SHOWN_TOKENS = 3


def describe(pin: Pin, *, reveal: bool) -> tuple[Rows, dict[str, object]]:
    rows, ways = pin.model.rows("model"), {}
    for way, reference in pin.references.items():
        count, noise = sum(prompt.way == way for prompt in pin.prompts), median(reference.noise or [0])
        rows.append(
            (
                "prompts",
                f"{count} {'raw texts' if way == 'raw' else 'chat messages'}, with {SEEING[reference.shows]}",
            )
        )
        gaps = {"noise": noise} if reference.noise else {}
        gaps |= {f"its {name} copy": gap for name, gap in reference.copies.items()}
        rows += [("gaps", ", ".join(f"{gap:.2g} for {name}" for name, gap in gaps.items()))] * bool(gaps)
        if repeats := reference.agreed_for:
            rows.append(("noise", f"{repeats.count(None)} of {len(repeats)} replies came again unchanged"))
        ways[way] = {"prompts": count, "shows": reference.shows, "noise": noise, "copies": reference.copies}
    rows += [("prompt", repr(prompt.text)) for prompt in pin.prompts] * reveal
    public = pin.model_dump(mode="json", include={"model", "served", *["prompts"] * reveal})
    return rows, public | {"ways": ways}


def page(check: Check[Pin, Conditions], exchanges: Sequence[Exchange], result: PinResult) -> dict[str, Any]:
    from modelprint.methods.pins.answers import answer_of

    def worded(top: Sequence[tuple[str, float]], texts: Sequence[str]) -> str:
        listed = [f"{token!r} {value:.3f}" for token, value in top[:SHOWN_TOKENS]]
        return ", ".join(listed or [repr(text[:200]) for text in list(dict.fromkeys(texts))[:SHOWN_TOKENS]])

    rows = []
    for exchange in exchanges:
        if exchange.query.role == "secret" and exchange.query.item is not None:
            prompt, answer = (
                check.fingerprint.prompts[check.index_of[exchange.query.item]],
                answer_of(exchange),
            )
            served = worded(answer.top, [answer.text]) if answer else "no answer"
            rows.append((prompt.text, worded(prompt.top, prompt.replies), served))
    return {"headlines": HEADLINES, "growth": _growth(result), "rows": rows}


def _growth(result: PinResult) -> Lines | None:
    if not result.evidence:
        return None
    points = [(float(n), math.log10(max(odds, 1e-300))) for n, odds in enumerate([1, *result.evidence])]
    level = -math.log10(result.alpha)
    top = math.ceil(level) + 2
    ticks = [(float(power), f"{10.0**power:g}") for power in range(-2, top + 1, math.ceil((top + 2) / 6))]
    series = [("suspect", "Something has changed", points)]
    return Lines(series, [], level, Scale(0, len(result.evidence)), Scale(-2, top), ticks, "prompts")
