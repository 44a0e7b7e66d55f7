"""Whether two of an application's answers agree."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from modelprint.methods.twins.schema import Output, TwinRule
from modelprint.targets.observations import Answer

FLOAT32_STEP = 1e-7  # of a probability near 1


class Comparer:
    """Uses scores where every answer has precise ones, and labels or transcripts otherwise.

    `unrelated` are answers to different inputs. They set the scale for scores.
    `forgiving` lets transcripts differ by a letter: in two words, that alone would pass the word error limit.
    """

    def __init__(
        self,
        answers: Sequence[Answer],
        unrelated: Sequence[Answer],
        rule: TwinRule,
        *,
        speech: bool,
        forgiving: bool = False,
    ) -> None:
        self._unrelated, self._rule, self._speech, self._forgiving = unrelated, rule, speech, forgiving
        self._known: dict[int, tuple[Answer, np.ndarray]] = {}
        self._numbers = numbers = np.concatenate([[], *(answer.numbers for answer in answers)])
        has_text = all(answer.text for answer in answers)
        self.has_one_score = bool(answers) and all(len(answer.values) == 1 for answer in answers)
        self.has_confidence = self.has_one_score and has_text
        self._step = _rounding_step(numbers)
        self._floor = self._probability_floor(numbers) if has_text or _sum_to_one(answers) else None
        precise = (
            bool(answers) and all(answer.values for answer in answers) and self._is_precise(answers, has_text)
        )
        self.output: Output = "scores" if precise else "labels"
        self.goes_by_label = not precise or self.has_confidence

    def agree(self, first: Answer, second: Answer, tolerance: float) -> bool:
        if self.output == "scores":
            is_relabelled = self.has_confidence and label(first) != label(second)
            return not is_relabelled and self.distance(first, second) <= tolerance * self._typical
        left, right = label(first), label(second)
        if not self._speech or left == right:
            return left == right
        import jiwer

        if self._forgiving and _differ_by_a_letter("".join(left), "".join(right)):
            return True
        longer, shorter = sorted((left, right), key=len, reverse=True)
        return bool(jiwer.wer(" ".join(longer), " ".join(shorter)) <= self._rule.word_error_limit)

    def distance(self, first: Answer, second: Answer) -> float:
        ends = self._aligned([first, second])
        gaps = np.abs(ends[0] - ends[1])
        if self._step:  # what rounding could explain is no difference
            gaps = (gaps - self._step * (np.exp(-np.minimum(*ends)) if self._floor else 1)).clip(min=0)
        return math.sqrt(gaps @ gaps / len(gaps))

    def on_one_scale(self, answers: Sequence[Answer]) -> tuple[np.ndarray, float]:
        """[answers, labels], with probabilities as logits; and how far rounding sets two rows apart."""
        levels = np.stack(self._aligned(answers))
        values = np.exp(levels.min(0)) if self._floor else np.abs(levels).max(0)
        # Beside one confidence, the rest is as coarse as the confidence is.
        sizes = np.full_like(values, values.max()) if self.has_one_score else values
        steps = np.maximum(self._step, self._float_step * sizes)
        if self._floor:
            steps *= (levels.max(0) > math.log(self._floor)) / values
            levels = levels - levels.mean(1, keepdims=True) * (levels.shape[1] > 1)
        return levels, float(np.linalg.norm(steps)) / math.sqrt(6)

    @cached_property
    def _float_step(self) -> float:
        """Relative to a number, in the coarsest of bf16, fp16 and float32 that holds all of them."""
        fractions = np.frexp(self._numbers[:4096])[0]
        return next((2.0**-bits for bits in (8, 11) if not (fractions * 2**bits % 1).any()), 2.0**-23)

    @cached_property
    def _typical(self) -> float:
        couples = combinations(self._unrelated[: self._rule.scale_answers], 2)
        return float(np.median([self.distance(*couple) for couple in couples] or [0.0]))

    def _is_precise(self, answers: Sequence[Answer], has_text: bool) -> bool:
        if self._speech and self.has_confidence:
            return False
        if self._floor is None:
            varies = self._typical >= self._rule.least_scale_steps * self._step
            return varies and all(len(answer.values) >= (2 if has_text else 1) for answer in answers)
        visible = [int(np.count_nonzero(self._scores(one) > self._floor)) for one in answers]
        # A confidence in whole percent says too little to be worth its larger error rates.
        is_coarse = self.has_one_score and self._step * self._rule.least_score_steps >= 1
        return min(visible) > 0 and bool(np.median(visible) >= 2) and not is_coarse

    def _probability_floor(self, numbers: np.ndarray) -> float | None:
        """The least score whose logarithm rounding does not swamp; None if these are not probabilities."""
        if not numbers.size or numbers.min() < 0 or numbers.max() > 1:
            return None
        if self.has_one_score:
            return (
                self._rule.least_confidence_steps * self._step or self._rule.least_score_steps * FLOAT32_STEP
            )
        step = self._step or (float(numbers[numbers > 0].min()) if numbers.min() == 0 else 1e-300)
        return self._rule.least_score_steps * step

    def _scores(self, answer: Answer) -> np.ndarray:
        """Beside one confidence stands the chance of all the other labels."""
        is_confidence = self.has_one_score and self._floor
        return np.append(answer.numbers, 1 - answer.numbers.sum()) if is_confidence else answer.numbers

    def _levels(self, answer: Answer) -> np.ndarray:
        """The scores on the scale of distances."""
        if id(answer) not in self._known:
            scores = self._scores(answer)
            # The answer keeps its id in use.
            self._known[id(answer)] = answer, np.log(scores.clip(min=self._floor)) if self._floor else scores
        return self._known[id(answer)][1]

    def _aligned(self, answers: Sequence[Answer]) -> list[np.ndarray]:
        """An array [labels] for each. A label beyond a top-k list scores at most the list's lowest."""
        # A lone confidence may change its label, and is still the likeliest one's.
        if len({one.layout for one in answers}) == 1 or self.has_confidence:
            return list(map(self._levels, answers))
        sides = [dict(zip(one.values, self._levels(one).tolist(), strict=False)) for one in answers]
        names, lowest = (
            dict.fromkeys(name for side in sides for name in side),
            [min(side.values()) for side in sides],
        )
        return [
            np.array([side.get(name, least) for name in names])
            for side, least in zip(sides, lowest, strict=True)
        ]


def label(answer: Answer) -> tuple[str, ...]:
    """Its words, or the place of its highest score."""
    return words(answer.text or max(answer.values, key=answer.values.__getitem__))


@lru_cache(maxsize=256)
def words(text: str) -> tuple[str, ...]:
    return tuple(word.strip(".,;:!?") or word for word in text.casefold().split())


def _differ_by_a_letter(first: str, second: str) -> bool:
    import jiwer

    shorter, longer = sorted((first, second), key=len)
    if len(longer) < 2 or any(character.isdigit() for character in first + second):  # labels, more likely
        return False
    return bool(round(jiwer.cer(longer, shorter) * len(longer)) <= 1)


def _sum_to_one(answers: Sequence[Answer]) -> bool:
    return all(len(answer.values) > 1 and abs(answer.numbers.sum() - 1) < 0.05 for answer in answers)


def _rounding_step(numbers: np.ndarray) -> float:
    """0 if they are not rounded to some decimal place. Rounded ones may have passed through float32 since."""
    for decimals in range(9):
        rtol = 2e-7 * (decimals < 5)
        if all(np.allclose(part, part.round(decimals), rtol, 0) for part in (numbers[:100], numbers)):
            return 10.0**-decimals
    return 0.0
