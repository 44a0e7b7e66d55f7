"""Whether two of an application's answers agree."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from modelprint.store.integrity import Output
from modelprint.store.observations import Answer

WORD_ERROR_LIMIT = 0.2  # the paper's
TYPICAL_SAMPLE = 16


class Comparer:
    """Uses scores where every answer has precise ones, and labels or transcripts otherwise.

    `unrelated` are answers to different inputs. They set the scale for scores.
    `forgiving` lets transcripts differ by a letter: in two words, that alone would pass the word error limit.
    """

    def __init__(
        self, answers: Sequence[Answer], unrelated: Sequence[Answer], *, speech: bool, forgiving: bool = False
    ) -> None:
        self._unrelated, self._speech, self._forgiving = unrelated, speech, forgiving
        self._known: dict[int, tuple[Answer, dict[str, float], float]] = {}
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
        left, right = _words(_text(first)), _words(_text(second))
        if not self._speech or left == right:
            return left == right
        import jiwer

        if self._forgiving and _differ_by_a_letter("".join(left), "".join(right)):
            return True
        longer, shorter = sorted((left, right), key=len, reverse=True)
        return bool(jiwer.wer(" ".join(longer), " ".join(shorter)) <= WORD_ERROR_LIMIT)

    @cached_property
    def _typical(self) -> float:
        couples = combinations(self._unrelated[:TYPICAL_SAMPLE], 2)
        return float(np.median([self.distance(*couple) for couple in couples] or [0.0]))

    def distance(self, first: Answer, second: Answer) -> float:
        (left, least), (right, fewest) = self._levels(first), self._levels(second)
        labels = left | right  # a label beyond a top-k list scores at most the list's lowest
        gap = math.dist([left.get(one, least) for one in labels], [right.get(one, fewest) for one in labels])
        return gap / math.sqrt(len(labels))

    def _levels(self, answer: Answer) -> tuple[dict[str, float], float]:
        """The scores on the scale of distances, and the lowest."""
        if id(answer) not in self._known:
            floor, values = self._floor, answer.values
            levels = (
                {label: math.log(max(value, floor)) for label, value in values.items()} if floor else values
            )
            self._known[id(answer)] = answer, levels, min(levels.values())  # the answer keeps its id in use
        return self._known[id(answer)][1:]


def _text(answer: Answer) -> str:
    return answer.text or max(answer.values, key=answer.values.__getitem__)


@lru_cache(maxsize=256)
def _words(text: str) -> list[str]:
    return [word.strip(".,;:!?") or word for word in text.casefold().split()]


def _differ_by_a_letter(first: str, second: str) -> bool:
    import jiwer

    shorter, longer = sorted((first, second), key=len)
    if len(longer) < 2 or any(character.isdigit() for character in first + second):  # labels, more likely
        return False
    return bool(round(jiwer.cer(longer, shorter) * len(longer)) <= 1)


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
