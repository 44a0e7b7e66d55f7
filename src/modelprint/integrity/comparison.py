"""Whether two of an application's answers agree."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from modelprint.store.integrity import Output
from modelprint.store.observations import Answer

WORD_ERROR_LIMIT = 0.2  # the paper's
TYPICAL_SAMPLE = 16


class Comparer:
    """Uses scores where every answer has precise ones, and labels or transcripts otherwise.

    `unrelated` are answers to different inputs. They set the scale for scores.
    """

    def __init__(self, answers: Sequence[Answer], unrelated: Sequence[Answer], *, speech: bool) -> None:
        self._unrelated, self._speech = unrelated, speech
        numbers = np.array([value for answer in answers for value in answer.values.values()])
        has_text = all(answer.text for answer in answers)
        self._floor = _probability_floor(numbers) if has_text or _sum_to_one(answers) else None
        if self._floor is None:
            precise = all(len(answer.values) >= (2 if has_text else 1) for answer in answers)
        else:
            visible = [sum(value > self._floor for value in answer.values.values()) for answer in answers]
            precise = min(visible) > 0 and bool(np.median(visible) >= 2)
        self.output: Output = "scores" if answers and precise else "labels"

    def agree(self, first: Answer, second: Answer, tolerance: float) -> bool:
        if self.output == "scores":
            return self.distance(first, second) <= tolerance * self._typical
        left, right = _words(first), _words(second)
        if not self._speech or left == right:
            return left == right
        import jiwer

        longer, shorter = sorted((left, right), key=len, reverse=True)
        return bool(jiwer.wer(" ".join(longer), " ".join(shorter)) <= WORD_ERROR_LIMIT)

    @cached_property
    def _typical(self) -> float:
        couples = combinations(self._unrelated[:TYPICAL_SAMPLE], 2)
        return float(np.median([self.distance(*couple) for couple in couples] or [0.0]))

    def distance(self, first: Answer, second: Answer) -> float:
        labels = list(first.values | second.values)
        rows = []
        for answer in (first, second):
            lowest = min(answer.values.values())  # a label beyond a top-k list scores at most this
            rows.append([answer.values.get(label, lowest) for label in labels])
        table = np.array(rows) if self._floor is None else np.log(np.maximum(rows, self._floor))
        return float(np.sqrt(np.mean((table[0] - table[1]) ** 2)))


def _words(answer: Answer) -> list[str]:
    text = answer.text or max(answer.values, key=answer.values.__getitem__)
    return [word.strip(".,;:!?") or word for word in text.casefold().split()]


def _sum_to_one(answers: Sequence[Answer]) -> bool:
    return all(len(answer.values) > 1 and abs(sum(answer.values.values()) - 1) < 0.05 for answer in answers)


def _probability_floor(numbers: np.ndarray) -> float | None:
    """The least score whose logarithm rounding does not swamp; None if these are not probabilities."""
    if not numbers.size or numbers.min() < 0 or numbers.max() > 1:
        return None
    for decimals in range(1, 9):
        if np.allclose(numbers, numbers.round(decimals), rtol=2e-7 * (decimals < 5), atol=0):
            return 100 * 10.0**-decimals
    return float(100 * numbers[numbers > 0].min()) if numbers.min() == 0 else 1e-300
