"""What only all the replies together can show: which numbers are labels, and which are scores."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from modelprint.core.transcript import Exchange
from modelprint.methods.twins.schema import TwinRule
from modelprint.methods.twins.uploads import Upload
from modelprint.targets.observations import Answer

Answers = Mapping[Upload, Answer | None]  # None marks a request that failed
File = TypeVar("File")
_Reading = Callable[[Answer], Answer]


def answer_of(exchange: Exchange) -> Answer | None:
    return None if exchange.failure else Answer.model_validate(exchange.reply)


def interpreted(
    answers: Mapping[File, Answer | None], rule: TwinRule, *, speech: bool
) -> dict[File, Answer | None]:
    given = [answer for answer in answers.values() if answer]
    scored, bare = [one for one in given if one.values], [one for one in given if not one.values]
    # An application gives scores for every file or for none, so the other replies are notices or refusals.
    if scored and not (len(bare) > len(scored) and all(one == scored[0] for one in scored)):
        read = _of_numbers(scored, rule)
        return {upload: read(one) if one and one.values else None for upload, one in answers.items()}
    read = _unchanged if speech else _of_labels(bare)
    return {upload: read(one) if one and not one.values else None for upload, one in answers.items()}


def _unchanged(answer: Answer) -> Answer:
    return answer


def _of_labels(answers: Sequence[Answer]) -> _Reading:
    """Where words tell the classes apart, a number beside each is an index or a confidence."""

    def wordy(answer: Answer) -> Answer:
        return Answer(text=re.sub(r"\d+", "#", answer.text or ""))

    numbered = {one.text for answer in answers if (one := wordy(answer)) != answer}
    is_extra = len(numbered) > 1 and all(wordy(answer) != answer for answer in answers)
    return wordy if is_extra else _unchanged


def _of_numbers(answers: Sequence[Answer], rule: TwinRule) -> _Reading:
    if any(one.numbers.min() < 0 for one in answers) or all(one.numbers.max() <= 1 for one in answers):
        return _unchanged
    rows = [list(answer.values.values()) for answer in answers]
    is_unlabelled = not any(answer.text for answer in answers)
    if is_unlabelled and all(len(row) == 2 and row[0].is_integer() and row[1] <= 1 for row in rows):
        return _class_and_confidence
    if all(_are_percentages(row, is_unlabelled=is_unlabelled) for row in rows):
        return lambda one: Answer(
            text=one.text, values={k: round(v / 100, 12) for k, v in one.values.items()}
        )
    if is_unlabelled and all(_are_classes(row, rule) for row in rows):
        return lambda one: Answer(text=f"{one.values['0']:.0f}")
    return _unchanged


def _class_and_confidence(answer: Answer) -> Answer:
    label = f"{answer.values['0']:.0f}"
    return Answer(text=label, values={label: answer.values["1"]})


def _are_percentages(row: list[float], *, is_unlabelled: bool) -> bool:
    """All of them, or the highest few. Logits do not come near 100, and classes are not in falling order."""
    slack = len(row) / 2 if all(value.is_integer() for value in row) else min(len(row) / 2, 5)  # of rounding
    is_top = sum(row) > 50 and (not is_unlabelled or all(a >= b for a, b in pairwise(row)))
    return max(row) <= 100 and sum(row) <= 100 + slack and (sum(row) >= 100 - slack or is_top)


def _are_classes(row: list[float], rule: TwinRule) -> bool:
    return len(set(row)) == len(row) <= rule.most_ranked_classes and all(value.is_integer() for value in row)
