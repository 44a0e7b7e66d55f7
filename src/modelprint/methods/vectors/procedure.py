"""Check an embedding model's pin in five requests, and say what has changed."""

import random
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelprint.core.protocols import Check, Steps
from modelprint.core.results import ControlOutcome
from modelprint.core.transcript import Exchange, Query
from modelprint.methods.vectors import geometry
from modelprint.methods.vectors.diagnosis import Seen, diagnose
from modelprint.methods.vectors.schema import RULE, Conditions, Text, VectorPin, VectorResult
from modelprint.methods.vectors.texts import respaced
from modelprint.stats.bets import Bets, Trial, allowance_for, highest_chance
from modelprint.targets.embeddings import unpacked

VectorCheck = Check[VectorPin, Conditions]
SLIGHT, FAR, EIGHT_BIT = "slight", "far", "8-bit"
FAR_SHARE = 0.06  # of the texts, that a fault in one kind of input touches
LONG = 200  # characters
VALID_FROM = 0.9  # the overlap at which an index still serves
_MODELLED = "The error rates assume that the target's noise is at most what the pin allows for."
_CACHES = "A cache in front of the target could still hold the pinned answers to these texts."
_TOO_LONG = re.compile(r"too (long|large)", re.IGNORECASE)
_OF_LENGTH = re.compile(r"too (long|large|many)|length|tokens|context|exceed", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    name: str
    items: list[int]


class Procedure:
    def __init__(self, check: VectorCheck) -> None:
        self.check, self.pin, self.rule = check, check.fingerprint, check.fingerprint.rule
        rule = self.rule
        self.allowance = allowance_for(
            self.pin.noise, rule.allowance_quantile, rule.allowance_margin, rule.least_allowance
        )
        self.texts: dict[int, Text] = {
            item: self.pin.texts[check.index_of[item]]
            for item in range(check.terms.window.count)
            if check.holds(item)
        }
        self.failures: list[Exchange] = []

    def run(self) -> Steps[VectorResult]:
        requests = self._requests()
        exchanges = yield [self._query(request) for request in requests]
        served: dict[int, list[np.ndarray]] = {}
        for request, exchange in zip(requests, exchanges, strict=True):
            if exchange.failure:
                self.failures.append(exchange)
                continue
            for item, vector in zip(request.items, unpacked(exchange.reply), strict=True):
                served.setdefault(item, []).append(vector)
        if vital := [one for one in self.failures if not self._is_a_refused_length(one)]:
            return self._result("inconclusive", f"A request failed: {vital[-1].failure}.")
        if (sizes := {len(vector) for own in served.values() for vector in own}) != {self.pin.dimension}:
            return self._of_another_dimension(served, sizes)
        return self._judged(served)

    def _requests(self) -> list[Request]:
        rule, rng = self.rule, random.Random(self.check.terms.seed)

        def of(*categories: str) -> list[int]:
            return [item for item, text in self.texts.items() if text.category in categories]

        passages, long = of("passage"), of("long")
        mixed = [item for item in self.texts if item not in (*passages, *long, *of("beyond"))]
        mixed += rng.sample(passages, min(len(passages), rule.passages - rule.repeats))
        rng.shuffle(mixed)
        mixed += mixed[: rule.repeats]
        batches = [mixed[start : start + rule.batch] for start in range(0, len(mixed), rule.batch)]
        # Long texts go by themselves, as a server may refuse them.
        named = {f"texts {number}": batch for number, batch in enumerate(batches)}
        named |= {"long texts": long, "a text beyond the window": of("beyond")}
        return [Request(name, items) for name, items in named.items() if items]

    def _query(self, request: Request) -> Query:
        rng, chosen = (
            random.Random(f"{self.check.terms.seed} {request.name}"),
            [self.texts[item] for item in request.items],
        )
        # A long one stays as it is, in case the server cuts it by characters.
        texts: Any = [
            respaced(one.text, rng) if self.pin.ignores_spacing and len(one.text) < LONG else one.text
            for one in chosen
        ]
        return Query(name=request.name, role="secret", text=request.name, settings={"texts": texts})

    def _is_a_refused_length(self, failed: Exchange) -> bool:
        """A timeout or a busy server says nothing of the window. llama.cpp refuses with status 500."""
        cause = failed.failure or ""
        is_refusal = (
            failed.status == 413
            or (failed.status in (400, 422) and _OF_LENGTH.search(cause))
            or (failed.status in (None, 500) and _TOO_LONG.search(cause))
        )
        return bool(is_refusal) and not failed.query.name.startswith("texts")

    def _of_another_dimension(self, served: dict[int, list[np.ndarray]], sizes: set[int]) -> VectorResult:
        size = min(sizes - {self.pin.dimension})
        reason = f"The vectors have {size} dimensions, and had {self.pin.dimension}."
        shared = min(size, self.pin.dimension)
        pinned = unpacked([self.texts[item].vector for item in served])[:, :shared]
        apart = geometry.gaps(pinned, np.stack([own[0][:shared] for own in served.values()]))
        if len(sizes) == 1 and np.median(apart) <= 2 * self.allowance:
            reason += f" The first {shared} are the pinned ones, so the weights are the same."
            return self._result(
                "changed", f"{reason} An index must be cut to match, or made again.", 0, change="dimension"
            )
        return self._result(
            "changed",
            f"{reason} They come from another model, so make any index again.",
            0,
            change="another model",
        )

    def _judged(self, served: dict[int, list[np.ndarray]]) -> VectorResult:
        rule, seen, bets = (
            self.rule,
            [Seen.of(self.texts[item], own[0]) for item, own in served.items()],
            Bets(),
        )
        far = rule.far_from * self.allowance
        far_chance = highest_chance(
            sum(gap > far for gap in self.pin.noise), len(self.pin.noise), rule.far_chance
        )
        for one in seen:
            bets.add({SLIGHT: Trial(one.gap > self.allowance, rule.past_allowance, 0.8)})
            bets.add({FAR: Trial.beyond(one.gap > far, far_chance, FAR_SHARE)})
            if one.is_nearer_its_copy is not None:
                bets.add({EIGHT_BIT: Trial(one.is_nearer_its_copy, rule.nearer_copy, 0.85)})
        # A shorter window may touch one text alone, so the long ones have a bet of their own.
        for one in (one for one in seen if one.text.category in ("long", "beyond")):
            bets.add({"window": Trial.beyond(one.gap > far, far_chance, 0.4)})
        repeats = [float(geometry.gaps(own[0], own[1])) for own in served.values() if len(own) > 1]
        ordinary = [one for one in seen if one.text.category == "passage"]
        rows = [item for item, text in self.texts.items() if text.category == "passage"]
        index = unpacked([self.texts[item].vector for item in rows])
        asked = [rows.index(item) for item in served if item in rows]
        overlap = geometry.overlap(index, asked, np.stack([one.served for one in ordinary]), rule.neighbours)
        categories = dict.fromkeys(one.text.category for one in seen)
        figures: dict[str, Any] = {
            "gap": geometry.mean_of(np.array([one.gap for one in ordinary])),
            "gaps": {
                name: np.median([one.gap for one in seen if one.text.category == name])
                for name in sorted(categories)
            },
            "noise_floor": float(np.median(repeats)) if repeats else None,
            "overlap": overlap,
            "indexed": len(rows),
            "controls": [
                ControlOutcome(
                    kind="repeat",
                    about="texts got the same vector in another request",
                    total=len(repeats),
                    passed=sum(gap <= far for gap in repeats),
                    holds=all(gap <= far for gap in repeats),
                )
            ],
        }
        is_refused = any(one.query.name == "long texts" for one in self.failures)
        if bets.for_change() >= 1 / self.check.terms.alpha:
            change, reason = diagnose(seen, self.pin, self.allowance)
            if (
                not any(self.pin.noise)
                and (figures["noise_floor"] or 0) > figures["gap"].value / 2 > 0
                and change in ("8-bit", "4-bit")
            ):
                reason = (
                    "The vectors differ from the pin's, but hardly more than from each other. Pin it again "
                    "while it is busy."
                )
                return self._result("inconclusive", reason, change="noise", **figures)
            advice = _about_an_index(overlap.value) if change not in ("window", "some inputs") else ""
            return self._result(
                "changed", f"{reason} {advice}".strip(), 1 / bets.for_change(), change=change, **figures
            )
        scale = float(np.median([one.scale for one in seen]))
        if abs(scale - 1) > max(rule.length_tolerance, self.allowance):
            reason = (
                f"The vectors point the same way, but are {scale:.3g} times as long. Cosines are as they "
                "were; dot products and distances are not."
            )
            return self._result("changed", reason, 0, change="normalisation", **figures)
        if is_refused:
            reason = "The weights are the same, but it now refuses long texts that the pinned model took."
            return self._result("changed", reason, 0, change="window", **figures)
        if (
            bets.for_change() > 1
            or min(bets.against(SLIGHT), bets.against(FAR)) < 1 / self.check.conditions.beta
        ):
            return self._result(
                "inconclusive",
                "Some vectors are further from the pin's than noise usually makes them. Check again.",
                **figures,
            )
        resolution = 1.25 * self.allowance
        reason = (
            "The vectors are the pinned ones, within their noise. This check would have found a gap of "
            f"{resolution:.2g}"
        )
        reason += ", or GGUF's Q8_0." if bets.against(EIGHT_BIT) >= 1 / self.check.conditions.beta else "."
        return self._result(
            "same",
            reason,
            resolution=resolution,
            change="noise" if figures["gap"].value > 1e-5 else None,
            **figures,
        )

    def _result(self, verdict: Any, reason: str, p_value: float = 1.0, **more: Any) -> VectorResult:
        whose = (
            "your own texts"
            if self.pin.has_own_passages
            else "made-up passages; `pin --texts` takes your own"
        )
        caveats = [
            _MODELLED,
            *[f"The overlap is among {whose}. In a larger index it is lower."] * ("overlap" in more),
        ]
        return VectorResult(
            **self.check.heading(RULE),
            **more,
            verdict=verdict,
            reason=reason,
            p_value=p_value,
            guarantee="modelled",
            beta=self.check.conditions.beta,
            pinned=self.pin.model.name,
            failures=len(self.failures),
            allowance=self.allowance,
            caveats=caveats + [_CACHES] * (verdict == "same" and not self.pin.ignores_spacing),
        )


def _about_an_index(overlap: float) -> str:
    advice = "An existing index still serves" if overlap >= VALID_FROM else "Make any index again"
    return f"{advice}: new queries find {overlap:.0%} of their old neighbours in it."
