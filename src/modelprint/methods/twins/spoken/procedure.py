"""From transcripts to a verdict.

An application that runs the published recogniser changes its transcript exactly where that does. If its
boundaries have moved, either the encoder or the head has changed, and new twins tell which.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from pydantic import JsonValue

from modelprint.core.protocols import Steps
from modelprint.core.results import ControlOutcome
from modelprint.methods.twins.comparison import words
from modelprint.methods.twins.exact.asking import Asker, ChannelError
from modelprint.methods.twins.exact.schema import REFERENCE_CHANGE
from modelprint.methods.twins.procedure import LooseProcedure
from modelprint.methods.twins.results import Comparison, IntegrityResult, in_words
from modelprint.methods.twins.schema import RULE
from modelprint.methods.twins.spoken.schema import Boundary, Clip, Edit, Placed, Topic
from modelprint.methods.twins.uploads import TwinCheck
from modelprint.methods.twins.verdict import Decision
from modelprint.stats.sequential import evidence

Words = tuple[str, ...]

_MODELLED = (
    "The error rates assume that the clips are secret, and that a change to the head has no special bearing "
    "on the small gap between twins."
)
_CAVEATS = {
    "intact": "A change that leaves these clips alone is not seen.",
    "tampered": (
        "A fixed gain, or a filter that does not halve the lowest or highest frequencies, cannot be told "
        "from a change of the first layer."
    ),
}
_MOVED = "The application's transcripts are like the published recogniser's, but change at other points."
_NOISY = (
    "They are too unsteady there for new twins. bf16, quantised activations, a codec or several replicas can "
    "cause that."
)
_EDITS: dict[Edit, str] = {
    "louder": "evens out their loudness in its own way",
    "padded": "pads or trims them in its own way",
    "rumble": "filters their lowest frequencies",
    "whistle": "resamples or filters them",
}


@dataclass(frozen=True)
class Site:
    item: int
    clip: Clip  # at the published boundary
    transcripts: list[Words]  # on its two sides


class SpokenProcedure:
    def __init__(self, check: TwinCheck) -> None:
        self.check, self.rule, self.asker = check, check.fingerprint.rule.spoken, Asker[Clip](check)
        self.alpha, self.beta = check.terms.alpha, check.conditions.beta
        self.unused = [item for item, label in enumerate(self.asker.labels) if label == "blend"]
        self.held: list[bool] = []  # whether each boundary was where the published recogniser has it
        self.steady: list[bool] = []
        self.comparisons: list[Comparison] = []
        self.resembles = False

    def run(self) -> Steps[IntegrityResult]:
        if obstacle := (yield from self.asker.obstacle()):
            return (yield from self._by_loose_pairs(f"A finer test needs new clips: {obstacle}."))
        decision = None
        with suppress(ChannelError):
            decision = yield from self._decide()
        if decision and decision.verdict != "inconclusive":
            return self._result(decision)
        unlike = "A finer test needs transcripts like those of the head that is published with the encoder."
        failures = [one.failure for one in self.asker.exchanges.values() if one.failure]
        why = decision.reason if decision else unlike
        return (
            yield from self._by_loose_pairs(f"{why} The last failure: {failures[-1]}." if failures else why)
        )

    def _decide(self) -> Steps[Decision | None]:
        """None if the application has a head of its own."""
        rule, sites = self.rule, list[Site]()
        while site := (yield from self._next_site()):
            if None in (said := (yield from self._said(site.clip.sides(rule.margin)))):
                continue
            sites.append(site)
            self.held.append(said == site.transcripts)
            self.resembles |= any(one in site.transcripts for one in said)
            same = evidence((held, rule.holds_when_changed, rule.holds_when_same) for held in self.held)
            if same >= 1 / self.beta and not (self.check.terms.is_exhaustive and self.unused):
                reason = "The application's transcripts change exactly where the published recogniser's do."
                return Decision("intact", reason, 1.0, REFERENCE_CHANGE)
            if same <= rule.give_up and (self.resembles or len(sites) >= rule.foreign_after):
                break
        return (yield from self._by_twins(sites)) if self.resembles else None

    def _by_twins(self, sites: list[Site]) -> Steps[Decision]:
        rule, strayed, resolutions = self.rule, list[bool](), list[float]()
        are_edits_seen = False
        while len(self.comparisons) < rule.most_twins:
            if not (site := sites.pop(0) if sites else (yield from self._next_site())):
                break
            if not (centre := (yield from self._own_boundary(site))):
                continue
            margin = rule.least_margin
            plain = [one for times in (1, 1.25, 1.5) for one in centre.sides(times * margin)]
            self.steady.append((yield from self._said(plain)) == 3 * site.transcripts)
            if self.steady.count(False) - self.steady.count(True) >= rule.most_noisy:
                return Decision("inconclusive", f"{_MOVED} {_NOISY}")
            if not self.steady[-1]:
                continue
            if not are_edits_seen and (edit := (yield from self._other_preprocessing(site, centre, margin))):
                return Decision("inconclusive", f"{_MOVED} It {_EDITS[edit]}, which can cause that.")
            are_edits_seen = True
            if not (landing := (yield from self._twin(site, centre))):
                continue
            strayed.append(landing[0])
            resolutions.append(landing[1])
            changed = evidence((one, rule.strays_when_intact, rule.strays_when_changed) for one in strayed)
            if self.check.terms.is_exhaustive and (sites or self.unused) and len(strayed) < rule.most_twins:
                continue
            if changed >= 1 / self.alpha:
                reason = (
                    "Clips that the intact encoder hears as equal get different transcripts, and no change "
                    "of level, padding or band explains it. The weights have changed."
                )
                return Decision("tampered", reason, 1 / changed)
            chances = (1 - rule.strays_when_changed, 1 - rule.strays_when_intact)
            # A twin counts only if the reference change could have moved it.
            telling = [not one for one, own in zip(strayed, resolutions, strict=True) if own <= rule.coarsest]
            if evidence((one, *chances) for one in telling) >= 1 / self.beta and not any(strayed):
                reason = f"{_MOVED} That is its head, as clips that the intact encoder hears as equal agree."
                return Decision(
                    "intact", reason, 1.0, max(own for own in resolutions if own <= rule.coarsest)
                )
        return Decision(
            "inconclusive", f"{_MOVED} New twins did not settle whether the head alone explains it."
        )

    def _next_site(self) -> Steps[Site | None]:
        while self.unused:
            clip = Clip(pair=self.asker.key(item := self.unused.pop(0)), seed=self.check.terms.seed)
            if reply := (yield from self._consult("boundary", clip, item)):
                found = Boundary.model_validate(reply)
                return Site(item, clip, [words(found.low), words(found.high)])
        return None

    def _own_boundary(self, site: Site) -> Steps[Clip | None]:
        """The application's, if nearby and between the same transcripts, so that the same frames decide."""
        known: dict[float, Words | None] = {}

        def look(offset: float) -> Steps[Words | None]:
            (known[offset],) = yield from self._said([site.clip.but(margin=offset)])
            return known[offset]

        for side, wanted in zip((-1, 1), site.transcripts, strict=True):
            for reach in (self.rule.margin, *self.rule.reaches):
                if (said := (yield from look(side * reach))) == wanted or said not in site.transcripts:
                    break
        low, high = ([offset for offset in known if known[offset] == one] for one in site.transcripts)
        while low and high and min(high) - max(low) > self.rule.width:
            if (said := (yield from look(middle := (max(low) + min(high)) / 2))) not in site.transcripts:
                return None
            (low if said == site.transcripts[0] else high).append(middle)
        return (
            site.clip.but(offset=(max(low) + min(high)) / 2)
            if low and high and max(low) < min(high)
            else None
        )

    def _other_preprocessing(self, site: Site, centre: Clip, margin: float) -> Steps[Edit | None]:
        """An edit that moves the application's boundary where it leaves ours, or the reverse."""
        ours = yield from self._consult("edits", centre.but(margin=margin), site.item)
        for edit, is_kept in cast(dict[Edit, bool | None], ours).items():
            if is_kept is not None:
                said = yield from self._said(centre.but(edit=edit).sides(margin))
                if (said == site.transcripts) != is_kept:
                    return edit
        return None

    def _twin(self, site: Site, centre: Clip) -> Steps[tuple[bool, float] | None]:
        """Whether a twin strays to one side, and the resolution. None if another letter changed instead."""
        placed = Placed.model_validate((yield from self._consult("twin", centre, site.item)))
        offset = max(abs(centre.offset), self.rule.least_offset)
        margin = max(self.rule.least_margin, self.rule.stretch * offset * placed.gap)
        low, high = yield from self._said(centre.but(is_twin=True).sides(margin))
        own = list(map(words, placed.transcripts))
        agrees = low != high and [low, high] in (site.transcripts, own)
        if not agrees and not (low == high and own == site.transcripts and low in own):
            return None
        self.comparisons.append(Comparison(preprocessing="the stated input", pair=site.item, agrees=agrees))
        return not agrees, REFERENCE_CHANGE * self.rule.found_from * margin / placed.opening

    def _consult(self, topic: Topic, clip: Clip, item: int) -> Steps[JsonValue]:
        (exchange,) = yield [clip.question(topic, item)]
        return exchange.reply

    def _said(self, clips: Sequence[Clip]) -> Steps[list[Words | None]]:
        answers = yield from self.asker.ask(clips)
        return [words(answer.text or "") if answer else None for answer in answers]

    def _by_loose_pairs(self, why: str) -> Steps[IntegrityResult]:
        """They cannot make up for boundaries that have moved, so they may then only accuse."""
        if "sensitive" in self.asker.labels:
            result = yield from LooseProcedure(self.check).run()
            if result.verdict == "tampered" or not self.resembles:
                reason = result.reason if result.verdict == "tampered" else f"{result.reason} {why}"
                return result.model_copy(
                    update={"reason": reason, "failures": result.failures + self.asker.failures}
                )
        return self._result(Decision("inconclusive", why))

    def _result(self, decision: Decision) -> IntegrityResult:
        about = "boundaries were sharp: plain clips close to them fell on their own side"
        sharp = ControlOutcome(
            kind="positive", about=about, passed=sum(self.steady), total=len(self.steady),
            holds=2 * sum(self.steady) > len(self.steady),
        )  # fmt: skip
        if self.steady and not sharp.holds:
            decision = Decision("inconclusive", f"{_MOVED} {_NOISY}")
        return IntegrityResult(
            **self.check.heading(RULE),
            verdict=decision.verdict,
            reason=decision.reason + (f" {in_words(decision.resolution)}" if decision.resolution else ""),
            p_value=decision.p_value,
            resolution=decision.resolution,
            guarantee="modelled",
            failures=self.asker.failures,
            beta=self.beta,
            encoder=self.check.fingerprint.encoder.name,
            output="labels",
            boundaries=self.held,
            comparisons=self.comparisons,
            controls=[sharp] * bool(self.steady),
            caveats=[_MODELLED, *filter(None, [_CAVEATS.get(decision.verdict)])],
        )
