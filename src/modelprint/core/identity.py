"""The control that every check shares: what the target says of itself must not change."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from modelprint.core.results import INCONCLUSIVE, ControlOutcome, Result
from modelprint.core.transcript import Exchange

# One model is often served by several builds, so a change of `system_fingerprint` is only reported.
NAMING = ("model", "model_name", "model_version", "provider")
REPORTED = (*NAMING, "system_fingerprint")
SHOWN = 3


def said_of_itself(reply: object) -> dict[str, str]:
    """From a reply's JSON."""
    fields = reply if isinstance(reply, dict) else {}
    return {
        name: fields[name][:200] for name in REPORTED if fields.get(name) and isinstance(fields[name], str)
    }


def with_identity(result: Result, exchanges: Sequence[Exchange]) -> Result:
    said: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for exchange in exchanges:
        for field, value in exchange.served.items():
            said[field][value] += 1
    changes: dict[str, Any] = {"served": {field: sorted(said[field]) for field in sorted(said)}}
    varied = [field for field in sorted(said) if len(said[field]) > 1]
    changes["caveats"] = result.caveats + [
        f"Its replies give more than one {field}: {_listed(said[field])}."
        for field in varied
        if field not in NAMING
    ]
    if names := [field for field in NAMING if field in said]:
        field = next((field for field in names if field in varied), names[0])
        counts, holds = said[field], field not in varied
        outcome = ControlOutcome(
            kind="identity", about=f"replies name one {field}", passed=max(counts.values()),
            total=counts.total(), holds=holds,
        )  # fmt: skip
        changes["controls"] = [*result.controls, outcome]
        if not holds and result.verdict == result.HOLDS_OF_A_MIX:
            changes["reason"] = f"{result.reason} Its replies name more than one {field}: {_listed(counts)}."
        elif not holds:
            reason = (
                f"The answers are mixed: its replies name more than one {field}, {_listed(counts)}. "
                "Turn fallbacks and load balancing off, or check each one by its own name."
            )
            changes |= {"verdict": INCONCLUSIVE, "reason": reason, "p_value": 1.0, "caveats": []}
    return result.model_copy(update=changes)


def _listed(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    return ", ".join(f"{name} in {count}" for name, count in ranked[:SHOWN])
