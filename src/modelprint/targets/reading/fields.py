"""Which of an object's fields is the label, and which the confidence."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from modelprint.targets.observations import Answer
from modelprint.targets.reading import keys, prose
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import ReportedError, UnclearError, fraction, scores

_IGNORED = (Role.METADATA, Role.MEASURE)
# Where a label is looked for, best first. A class's name is preferred to its number.
_LABELS: list[set[tuple[Role, type]]] = [
    {(Role.LABEL, str)},
    {(Role.NAME, str), (Role.TRANSCRIPT, str)},
    {(Role.LABEL, int), (Role.LABEL, bool), (Role.CLASS_ID, int), (Role.CLASS_ID, str)},
    {(Role.WRAPPER, str), (Role.WRAPPER, int), (Role.WRAPPER, bool)},
    {(Role.UNKNOWN, str), (Role.UNKNOWN, int)},
    {(Role.ID, int), (Role.ID, str)},
]
NAMED, NUMBERED, WRAPPED, GUESSED = 0, 2, 3, 4  # places in that list
_PROBABILITY_WORDS = {"confidence", "conf", "probability", "probabilitie", "prob", "proba", "certainty"}
# An object under one of these is not always metadata.
_ALSO_WRAPPERS = {"message": Role.WRAPPER, "inference": Role.WRAPPER, "images": Role.UNKNOWN}
_CODE = re.compile(r"\d[A-Za-z]|\d{5}")


class Field(NamedTuple):
    key: str
    role: Role
    value: Any


def check_status(data: Any) -> None:
    """Many services send their errors with status 200."""
    for key, value in data.items() if isinstance(data, dict) else ():
        name = " ".join(keys.words(key))
        if isinstance(value, float):  # the score of a class with such a name
            continue
        if (
            (name in ("error", "err", "error message", "error code", "exception") and value)
            or (name in ("success", "ok") and value is False)
            or (name in ("status", "code", "status code") and type(value) is int and 400 <= value < 600)
            or (name == "status" and isinstance(value, str) and value.lower().startswith(("error", "fail")))
        ):
            raise ReportedError("the reply is an error")


def unbatched(data: Any) -> Any:
    while isinstance(data, list) and len(data) == 1:
        data = data[0]
    return data


def as_score(value: Any) -> float | None:
    """Numbers are often sent as strings."""
    if isinstance(value, str):
        return None if value.strip().isdigit() else prose.number(value)
    return value if type(value) in (int, float) else None


def labelled(labels: Sequence[Any], values: Sequence[Any], key: str = "") -> Answer:
    """`key` names the scores."""
    numbers = [prose.number(value) if isinstance(value, str) else as_score(value) for value in values]
    found = [number for number in numbers if number is not None]
    if len(found) < len(values):
        raise UnclearError("its scores are not all numbers")
    words = set(keys.words(key))
    if not any(isinstance(value, str) and "%" in value for value in values) and (
        words & {"percent", "percentage", "pct"}
        or (words & _PROBABILITY_WORDS and min(found) >= 0 and 1.001 < max(found) <= 100)
    ):
        found = list(map(fraction, found))
    names = [str(label).strip() for label in labels]
    if any(map(keys.varies, names)):
        raise UnclearError("a label in it looks like a file name, a time or an id")
    return scores(zip(names, found, strict=True), lowest_wins="distance" in words)


def fields_of(data: dict[str, Any]) -> list[Field]:
    """Those that could hold an answer."""
    fields = []
    for key, value in data.items():
        role, value = keys.role(key), unbatched(value)
        if key in _ALSO_WRAPPERS and isinstance(value, dict):
            role = _ALSO_WRAPPERS[key]
        if key in ("index", "idx") and type(value) is int:  # unlike an `id`, it is no request's
            role = Role.UNKNOWN
        if type(value) is float and value.is_integer() and (role is Role.CLASS_ID or key == "class"):
            value = int(value)  # as a detector's tensor holds it
        if role not in _IGNORED and value is not None:
            fields.append(Field(key, role, value))
    return fields


def confidence_of(fields: list[Field]) -> Field | None:
    named = [f for f in fields if f.role is Role.SCORE and not isinstance(f.value, list | dict | bool)]
    named = [f for f in named if not isinstance(f.value, str) or prose.number(f.value) is not None]
    if named:  # whichever it is, it is the model's, and the same in every reply
        return min(named, key=lambda f: (not set(keys.words(f.key)) & _PROBABILITY_WORDS, f.key))
    others = [f for f in fields if type(f.value) is not int and 0 <= (as_score(f.value) or -1) <= 1]
    others += [f for f in fields if type(f.value) is float and f.value == 0]
    if not others:  # Clarifai's `value`, when it is whole
        others = [f for f in fields if f.key == "value" and f.value in (0, 1) and len(fields) > 1]
    if len(others) > 1:
        raise UnclearError(f"either {others[0].key!r} or {others[1].key!r} could be the confidence")
    return next(iter(others), None)


def label_of(fields: list[Field], score: Field | None) -> tuple[Any, int]:
    """With its place in `_LABELS`."""
    usable = [
        field
        for field in fields
        if field is not score
        and type(field.value) in (str, int, bool)
        and str(field.value).strip()
        and not keys.varies(str(field.value))
    ]
    for rank, kinds in enumerate(_LABELS):
        found = [field for field in usable if (field.role, type(field.value)) in kinds]
        if rank == GUESSED and score and any(_CODE.search(str(field.value)) for field in found):
            raise UnclearError("what stands beside its score could be a label or an id")
        if len({str(field.value) for field in found}) > 1 and (score or rank < GUESSED):
            raise UnclearError(f"either {found[0].key!r} or {found[-1].key!r} could be the label")
        if found:
            return found[0].value, rank
    return None, len(_LABELS)
