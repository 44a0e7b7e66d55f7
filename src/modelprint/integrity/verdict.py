"""The verdict, or the next files to send: a pure function of a fingerprint and the answers so far."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from modelprint.integrity.comparison import Comparer
from modelprint.stats.binomial import below, plan
from modelprint.stats.sequential import evidence
from modelprint.store.integrity import KINDS, IntegrityFingerprint, Kind
from modelprint.store.observations import Answer, Query
from modelprint.store.results import IntegrityVerdict, Tally, Trial
from modelprint.store.schema import Method

LEAST_PAIRS = 3  # scores have no scale until there are unrelated answers
UNRELATED_DISAGREE = 0.8  # assumed for power alone; error rates do not rest on it
NEAREST_SHARE = 0.9  # likewise: of agreeing twins, those that are each other's nearest
USUAL_SLIP_SHARE = 1 / 3  # likewise: a label's slip is a bound, and most heads stay well below it
USUAL_BREAK = 0.5  # likewise: most tamperings break more pairs than the leak allows for
SCALE_DOUBT = 2.0  # over the number of answers that set the scale
GIVE_UP = 1 / 20  # evidence this low makes a kind of pair not worth more queries
REFERENCES = 24  # pairs that chance agreement is measured on; if so many are all alike, the check ends
MAX_FAILURES = 6
BATCH = 4  # pairs that the paper's fixed test shuffles together


@dataclass(frozen=True)
class Decision:
    verdict: IntegrityVerdict
    reason: str
    p_value: float = 1.0


@dataclass(frozen=True)
class Budget:
    alpha: float  # of calling an intact encoder tampered
    beta: float  # of calling a covered tampering intact


class Audit:
    """What the answers so far show. None in `answers` marks a request that failed.

    `kinds` are those of the pairs on offer, in order; the fingerprint itself need not hold the pairs.
    """

    def __init__(
        self, fingerprint: IntegrityFingerprint, kinds: Sequence[Kind], answers: Mapping[Query, Answer | None]
    ) -> None:
        self.fingerprint, self.kinds, self.answers = fingerprint, kinds, answers
        self.trials = {  # the pairs with both answers, in the order in which they were asked
            pair: (first, second)
            for pair in dict.fromkeys(query.pair for query in answers)
            if (first := answers.get(Query(pair, 0))) and (second := answers.get(Query(pair, 1)))
        }
        unrelated = [first for pair, (first, _) in self.trials.items() if kinds[pair] == "sensitive"]
        self._scaling = max(1, len(unrelated))
        self.comparer = Comparer(
            [answer for answer in answers.values() if answer],
            unrelated,
            speech=fingerprint.input.modality == "speech",
            forgiving=fingerprint.recipe.method == "default",
        )
        self.rates = fingerprint.rates[self.comparer.output]
        self._holding = cache(self._weigh)

    def step(self, method: Method, budget: Budget) -> Decision | list[Query]:
        failures = sum(answer is None for answer in self.answers.values())
        if failures >= MAX_FAILURES and failures > 0.6 * len(self.answers):
            return Decision("inconclusive", "Most requests failed.")
        return self._papers_step(budget) if method == "paper" else self._default_step(budget)

    def agreement(self, kind: Kind) -> dict[int, bool]:
        return {pair: agrees for pair, agrees in self._agreement.items() if self.kinds[pair] == kind}

    @cached_property
    def _agreement(self) -> dict[int, bool]:
        return {
            pair: self.comparer.agree(*answers, self.rates[self.kinds[pair]].tolerance)
            for pair, answers in self.trials.items()
        }

    def tally(self, kind: Kind) -> Tally:
        agreement, rates = self.agreement(kind), self.rates[kind]
        chance = sum(self._chance(pair, kind) for pair in agreement) / len(agreement)
        return Tally(
            agreed=sum(agreement.values()),
            answered=len(agreement),
            when_holding=1 - rates.slip,
            when_broken=rates.leak + (1 - rates.leak) * chance,
        )

    def history(self) -> list[Trial]:
        """The evidence after each pair, with agreement judged on the scale of all the answers."""
        final = {kind: self.agreement(kind) for kind in self.rates}
        so_far: dict[Kind, dict[int, bool]] = {kind: {} for kind in KINDS}
        trials = []
        for pair in self.trials:
            kind = self.kinds[pair]
            so_far[kind][pair] = final[kind][pair]
            holding, broken = self._against_chance(so_far[kind]), self._against_agreement(kind, so_far[kind])
            trials.append(
                Trial(pair=pair, kind=kind, agrees=final[kind][pair], holding=holding, broken=broken)
            )
        return trials

    def _default_step(self, budget: Budget) -> Decision | list[Query]:
        sensitive = self.agreement("sensitive")
        if len(sensitive) < LEAST_PAIRS:
            first = self._next("sensitive", LEAST_PAIRS - len(sensitive))
            return first or Decision("inconclusive", "Too few pairs were answered.")
        # A disagreement counts only if it comes again, so that a random application cannot be accused.
        split = [pair for pair in sensitive if self._splits(pair)]
        changed = self._against_agreement("sensitive", sensitive.keys() - split)
        for pair in split:
            if changed >= 1 / budget.alpha:
                break
            repeats = [Query(pair, side, repeat=True) for side in (0, 1)]
            if unasked := [query for query in repeats if query not in self.answers]:
                return unasked
            if not all(map(self._is_steady, repeats)):
                return Decision(
                    "inconclusive",
                    "The application answers one file in different ways. Turn its randomness off.",
                )
            if all(self.answers[query] for query in repeats):
                changed *= self._against_agreement("sensitive", [pair])

        if changed >= 1 / budget.alpha:
            return self._explain_change(changed, budget)
        if self._against_chance(sensitive) >= 1 / budget.beta:
            return Decision(
                "intact",
                "Pairs that only the intact encoder sees as equal get equal answers.",
                min(1, 1 / changed),
            )
        if len(sensitive) >= REFERENCES and self.is_constant():
            return _CONSTANT
        return self._next("sensitive") or self._exhausted(sensitive)

    def _explain_change(self, changed: float, budget: Budget) -> Decision | list[Query]:
        """Something differs. It is tampering only if one of two tests rules out another input path."""
        light = self._against_chance(self.agreement("weight-proof"))
        heavy = self._against_agreement("path-proof", self.agreement("path-proof"))
        p_value = min(1.0, max(1 / changed, 2 / max(light + heavy, 1e-300)))
        if p_value <= budget.alpha:
            why = (
                "while pairs that any other input path would break still agree. The weights have changed"
                if light > heavy
                else "and so do pairs that survive other paths. The encoder was swapped or much changed"
            )
            return Decision("tampered", f"Sensitive pairs disagree, {why}.", p_value)
        # The test that is ahead goes on. Each stays valid whatever decides when it is asked.
        leads: dict[Kind, float] = {"weight-proof": light, "path-proof": heavy}
        hopeful = [kind for kind in sorted(leads, key=lambda kind: -leads[kind]) if leads[kind] > GIVE_UP]
        queries = next(filter(None, map(self._next, hopeful)), None)
        example = "resample:8000" if self.fingerprint.input.modality == "speech" else "jpeg:90"
        return queries or Decision(
            "inconclusive",
            "Sensitive pairs disagree, but re-encoding or resizing of the input could cause that. "
            f"Ask how the application treats its input, and declare it: `twins --input-path {example}`.",
            p_value,
        )

    def _papers_step(self, budget: Budget) -> Decision | list[Query]:
        rates, agreed = self.rates["sensitive"], list(self.agreement("sensitive").values())
        design = plan(1 - rates.slip, rates.leak, budget.alpha, budget.beta)
        if len(agreed) < design.n:
            return self._next("sensitive", min(BATCH, design.n - len(agreed))) or Decision(
                "inconclusive", f"Only {len(agreed)} of {design.n} pairs were answered."
            )
        if self.is_constant():
            return _CONSTANT
        reason = f"{sum(agreed)} of {design.n} pairs agree, and the paper's rule asks for {design.threshold}."
        p_value = below(sum(agreed) + 1, design.n, 1 - rates.slip)
        return Decision("intact" if sum(agreed) >= design.threshold else "tampered", reason, p_value)

    def _splits(self, pair: int) -> bool:
        """Whether it disagrees beyond doubt. A few answers can make the scale of scores far too small."""
        if self._agreement[pair]:
            return False
        doubt = 1 + SCALE_DOUBT / self._scaling
        return not self.comparer.agree(*self.trials[pair], doubt * self.rates[self.kinds[pair]].tolerance)

    def _against_agreement(self, kind: Kind, pairs: Iterable[int]) -> float:
        """Evidence that these pairs disagree more often than they slip."""
        if not (rates := self.rates.get(kind)):
            return 1.0
        usual = UNRELATED_DISAGREE * max(1 - rates.leak, USUAL_BREAK)
        return evidence((self._splits(pair), rates.slip, usual) for pair in pairs)

    def _against_chance(self, agreement: Mapping[int, bool]) -> float:
        """Evidence that these pairs agree more often than broken ones would."""
        return evidence(map(self._holding, agreement))

    def _weigh(self, pair: int) -> tuple[bool, float, float]:
        """Whether the pair holds, and the chance of that if it is broken, and if it is not."""
        kind, agrees = self.kinds[pair], self._agreement[pair]
        rates = self.rates[kind]
        chance, usual = self._chance(pair, kind), 1 - rates.slip
        if self.comparer.output == "labels" and kind == "sensitive":
            usual = 1 - USUAL_SLIP_SHARE * rates.slip
        if self.comparer.output == "scores" and chance < 1:
            # Scores can be ranked: a broken twin is no likelier than any other input to come closest.
            (first, second), others = self.trials[pair], self._unrelated(pair)
            nearest = min(self.comparer.distance(first, other) for other in others)
            agrees = agrees and self.comparer.distance(first, second) < nearest
            chance, usual = 1 / (1 + len(others)), NEAREST_SHARE * usual
        return agrees, rates.leak + (1 - rates.leak) * chance, usual

    def _chance(self, pair: int, kind: Kind) -> float:
        """How often unrelated inputs get this pair's answer. Inputs of different pairs must differ.

        The pair counts itself, which keeps the estimate's inverse from being too high on average.
        For a constant application it is 1, and agreement is then no evidence at all.
        """
        own, tolerance, others = self.trials[pair][0], self.rates[kind].tolerance, self._unrelated(pair)
        return (1 + sum(self.comparer.agree(own, other, tolerance) for other in others)) / (1 + len(others))

    def _unrelated(self, pair: int) -> list[Answer]:
        others = (answers for other, answers in self._distinct.items() if other != pair)
        return [answer for answers in islice(others, REFERENCES) for answer in answers]

    @cached_property
    def _distinct(self) -> dict[int, tuple[Answer, ...]]:
        """Each pair's answers; just one where they agree, as the second then tells nothing new."""
        if self.comparer.output == "labels":  # a second label that is kept for differing is no fair draw
            return {pair: answers[:1] for pair, answers in self.trials.items()}
        return {pair: answers[: 1 if self._agreement[pair] else 2] for pair, answers in self.trials.items()}

    def _is_steady(self, repeat: Query) -> bool:
        again, first = self.answers[repeat], self.trials[repeat.pair][repeat.side]
        return again is None or self.comparer.agree(first, again, self.rates["sensitive"].tolerance / 2)

    def is_constant(self) -> bool:
        return all(self._chance(pair, "sensitive") == 1 for pair in self.trials)

    def _exhausted(self, sensitive: Mapping[int, bool]) -> Decision:
        if self.is_constant():
            return _CONSTANT
        return Decision(
            "inconclusive",
            f"The pairs ran out, with {sum(sensitive.values())} of {len(sensitive)} agreeing. Have the "
            "application show scores, or make more pairs from samples like its real inputs.",
        )

    def _next(self, kind: Kind, count: int = 1) -> list[Query]:
        unasked = [
            pair for pair, own in enumerate(self.kinds) if own == kind and Query(pair, 0) not in self.answers
        ]
        return [Query(pair, side) for pair in unasked[:count] for side in (0, 1)]


_CONSTANT = Decision(
    "inconclusive",
    "The application gave one answer to everything. Make twins from samples like its real inputs.",
)
