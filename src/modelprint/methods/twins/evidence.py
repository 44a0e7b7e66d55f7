"""What the pairs' answers so far show: a pure function of a fingerprint and those answers."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import islice

from modelprint.methods.twins.comparison import Comparer
from modelprint.methods.twins.interpretation import Answers, interpreted
from modelprint.methods.twins.results import Tally, Trial
from modelprint.methods.twins.schema import LOOSE_KINDS, IntegrityFingerprint, Kind
from modelprint.methods.twins.uploads import Upload
from modelprint.stats.sequential import evidence
from modelprint.targets.observations import Answer


class Evidence:
    """`kinds` are those of the window's pairs, in order; the fingerprint itself need not hold them all."""

    def __init__(self, fingerprint: IntegrityFingerprint, kinds: Sequence[Kind], answers: Answers) -> None:
        self.rule, self.kinds, speech = fingerprint.rule, kinds, fingerprint.input.modality == "speech"
        self.answers = answers = interpreted(answers, self.rule, speech=speech)
        self.trials = {  # the pairs with both answers, in the order in which they were asked
            pair: (first, second)
            for pair in dict.fromkeys(upload.pair for upload in answers)
            if (first := answers.get(Upload(pair, 0))) and (second := answers.get(Upload(pair, 1)))
        }
        unrelated = [first for pair, (first, _) in self.trials.items() if kinds[pair] == "sensitive"]
        self._scaling = max(1, len(unrelated))
        self.comparer = Comparer(
            [answer for upload, answer in answers.items() if answer and not upload.is_copy],
            unrelated,
            self.rule,
            speech=speech,
            forgiving=fingerprint.method == "default",
        )
        self.rates = fingerprint.rates[self.comparer.output]
        if (
            self.comparer.output == "scores"
            and self.comparer.has_one_score
            and fingerprint.method == "default"
        ):
            from modelprint.methods.twins import rates  # brings in SciPy

            self.rates = {
                kind: rates.for_one_score(own, self.rule.score_freedom) for kind, own in self.rates.items()
            }
            if self.comparer.has_confidence:
                self.rates = rates.for_label_and_confidence(
                    fingerprint.rates["labels"], self.rates["sensitive"]
                )
        self._holding = cache(self._weigh)

    def agreement(self, kind: Kind) -> dict[int, bool]:
        return {pair: agrees for pair, agrees in self._agreement.items() if self.kinds[pair] == kind}

    def splits(self, pair: int) -> bool:
        """Whether it disagrees beyond doubt. A few answers can make the scale of scores far too small."""
        if self._agreement[pair]:
            return False
        doubt = 1 + self.rule.scale_doubt / self._scaling
        return not self.comparer.agree(*self.trials[pair], doubt * self.rates[self.kinds[pair]].tolerance)

    def against_agreement(self, kind: Kind, pairs: Iterable[int]) -> float:
        """Evidence that these pairs disagree more often than they would if they held."""
        if not (rates := self.rates.get(kind)):
            return 1.0
        usual = self.rule.break_rate(rates)
        return evidence((self.splits(pair), rates.intact_disagreement, usual) for pair in pairs)

    def against_chance(self, pairs: Iterable[int]) -> float:
        """Evidence that these pairs agree more often than broken ones would."""
        return evidence(map(self._holding, pairs))

    def is_constant(self) -> bool:
        return all(self._chance(pair, "sensitive") == 1 for pair in self.trials)

    def tally(self, kind: Kind) -> Tally:
        agreement, rates = self.agreement(kind), self.rates[kind]
        chance = sum(self._chance(pair, kind) for pair in agreement) / len(agreement)
        return Tally(
            agreed=sum(agreement.values()),
            answered=len(agreement),
            when_holding=1 - rates.intact_disagreement,
            when_broken=rates.tampered_agreement + (1 - rates.tampered_agreement) * chance,
        )

    def history(self) -> list[Trial]:
        """The evidence after each pair, with agreement judged on the scale of all the answers."""
        so_far: dict[Kind, list[int]] = {kind: [] for kind in LOOSE_KINDS}
        trials = []
        for pair, agrees in self._agreement.items():
            kind = self.kinds[pair]
            so_far[kind].append(pair)
            holding, broken = self.against_chance(so_far[kind]), self.against_agreement(kind, so_far[kind])
            trials.append(Trial(pair=pair, kind=kind, agrees=agrees, holding=holding, broken=broken))
        return trials

    @cached_property
    def _agreement(self) -> dict[int, bool]:
        return {
            pair: self.comparer.agree(*answers, self.rates[self.kinds[pair]].tolerance)
            for pair, answers in self.trials.items()
        }

    def _weigh(self, pair: int) -> tuple[bool, float, float]:
        """Whether the pair holds, and the chance of that if it is broken, and if it is not."""
        kind, agrees = self.kinds[pair], self._agreement[pair]
        rates = self.rates[kind]
        chance, usual = self._chance(pair, kind), 1 - rates.intact_disagreement
        if self.comparer.goes_by_label and kind == "sensitive":
            usual = 1 - self.rule.usual_disagreement_share * rates.intact_disagreement
        # Scores can be ranked: a broken twin is no likelier than any other input to come closest.
        # Along one direction, though, some other input often comes closer even than a twin that holds.
        if self.comparer.output == "scores" and chance < 1 and not self.comparer.has_one_score:
            (first, second), others = self.trials[pair], self._unrelated(pair)
            nearest = min(self.comparer.distance(first, other) for other in others)
            agrees = agrees and self.comparer.distance(first, second) < nearest
            chance, usual = 1 / (1 + len(others)), self.rule.nearest_share * usual
        return agrees, rates.tampered_agreement + (1 - rates.tampered_agreement) * chance, usual

    def _chance(self, pair: int, kind: Kind) -> float:
        """How often unrelated inputs get this pair's answer. Inputs of different pairs must differ.

        The pair counts itself, which keeps the estimate's inverse from being too high on average.
        For a constant application it is 1, and agreement is then no evidence at all.
        """
        own, tolerance, others = self.trials[pair][0], self.rates[kind].tolerance, self._unrelated(pair)
        return (1 + sum(self.comparer.agree(own, other, tolerance) for other in others)) / (1 + len(others))

    def _unrelated(self, pair: int) -> list[Answer]:
        others = (answers for other, answers in self._distinct.items() if other != pair)
        return [answer for answers in islice(others, self.rule.references) for answer in answers]

    @cached_property
    def _distinct(self) -> dict[int, tuple[Answer, ...]]:
        """Each pair's answers; just one where they agree, as the second then tells nothing new."""
        if self.comparer.goes_by_label:  # a second label that is kept for differing is no fair draw
            return {pair: answers[:1] for pair, answers in self.trials.items()}
        return {pair: answers[: 1 if self._agreement[pair] else 2] for pair, answers in self.trials.items()}
