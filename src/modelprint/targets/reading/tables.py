"""Scores by label, laid out as rows, as columns or as a map."""

from typing import Any

from modelprint.targets.observations import Answer
from modelprint.targets.reading import keys
from modelprint.targets.reading.fields import Field, as_score, labelled, unbatched
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import UnclearError

_ANSWER_FIELDS = {Role.SCORE, Role.LABEL, Role.CLASS_ID, Role.WRAPPER}
_COLUMN_TYPES = (({str}, {float}), ({int}, {float}), ({str}, {int, float}))


def pair(cells: list[Any]) -> tuple[Any, Any] | None:
    """A label and its score in either order, or Keras's id, label and score."""
    cells = [cell for cell in cells if not (isinstance(cell, str) and keys.varies(cell))]
    if not 2 <= len(cells) <= 3 or not all(type(cell) in (str, int, float) for cell in cells):
        return None
    numbers = [cell for cell in cells if type(cell) is not int and as_score(cell) is not None]
    labels = [cell for cell in cells if cell not in numbers or type(cell) is int]
    if not numbers and type(cells[-1]) is int and isinstance(cells[-2], str):
        numbers, labels = cells[-1:], cells[:-1]
    names = [label for label in labels if isinstance(label, str)] or labels
    return (names[-1], numbers[0]) if len(numbers) == 1 and (names is not labels or len(cells) == 2) else None


def of_rows(rows: list[list[Any]]) -> Answer:
    if len(rows) == 2:  # a column of labels and one of scores, as from `topk`
        columns = [column if isinstance(column, list) else [column] for column in map(unbatched, rows)]
        for labels, values in (columns, columns[::-1]):
            kinds = set(map(type, labels)), set(map(type, values))
            if len(labels) == len(values) and kinds in _COLUMN_TYPES:
                return labelled(labels, values)
    # A score of 0 or 1 may be written without its point.
    numbered = all(len(row) == 2 and type(row[0]) is int and type(row[1]) in (int, float) for row in rows)
    if numbered and all(0 <= row[1] <= 1 for row in rows) and len({row[0] for row in rows}) == len(rows):
        return labelled([row[0] for row in rows], [row[1] for row in rows])
    pairs = [found for row in rows if (found := pair(row))]
    if len(pairs) < len(rows):
        raise UnclearError("it holds several lists")
    return labelled([label for label, _ in pairs], [value for _, value in pairs])


def of_columns(fields: list[Field]) -> Answer | None:
    """A list of labels, and a list of scores."""
    lists = [field for field in fields if isinstance(field.value, list) and len(field.value) > 1]
    for kind in (str, int):
        names = (Role.LABEL, Role.NAME, Role.CLASS_ID, Role.ID, *([Role.UNKNOWN] if kind is str else []))
        labels = [f for f in lists if f.role in names and set(map(type, f.value)) == {kind}]
        best = min((names.index(field.role) for field in labels), default=0)
        labels = [field for field in labels if field.role is names[best]]
        if len(labels) != 1:
            continue
        numbers = [f for f in lists if f is not labels[0] and len(f.value) == len(labels[0].value)]
        numbers = [f for f in numbers if all(as_score(value) is not None for value in f.value)]
        named = [f for f in numbers if f.role is Role.SCORE]
        unnamed = [f for f in numbers if float in set(map(type, f.value))]
        if chosen := named or (unnamed if len(unnamed) == 1 else []):
            return labelled(labels[0].value, chosen[0].value, chosen[0].key)
    return None


def of_map(data: dict[str, Any], name: str) -> Answer | None:
    """Labels as keys. Any word can be a label, so only a key that names a measure is set aside."""
    entries = {}
    several = sum(isinstance(value, dict) for value in data.values()) > 1 or keys.role(name) is Role.LABEL
    for key, value in data.items():
        role = keys.role_in_map(key)
        if several and role not in _ANSWER_FIELDS and (inner := _only_score(value)):
            value, name = value[inner], inner
        is_score = as_score(value) is not None
        if (
            value is None
            or role is Role.MEASURE
            or (role in (Role.METADATA, Role.ID) and not (is_score and _is_part(value)))
        ):
            continue
        if not is_score:
            return None
        entries[key] = value
    if _is_record(entries) or [keys.role_in_map(key) for key in entries] in ([Role.METADATA], [Role.ID]):
        return None
    whole = [value for value in entries.values() if type(value) is int]
    if len(entries) == 1 and (whole or not 0 <= (as_score(*entries.values()) or 0) <= 1):
        return None
    if len(entries) == 2 and len(whole) == 1 and keys.role(name) is not Role.SCORE:
        total = sum(as_score(value) or 0 for value in entries.values())
        if abs(total - 1) < 0.02:
            raise UnclearError("its whole number could be a label or a score")
        if 0 <= total - whole[0] <= 1:
            return None
    return labelled(list(entries), list(entries.values()), name)


def _only_score(value: Any) -> str | None:
    """The key of the score in Roboflow's {"cat": {"confidence": 0.9, "class_id": 0}}."""
    roles = {key: keys.role(key) for key in value} if isinstance(value, dict) else {}
    rest = [key for key, role in roles.items() if role is not Role.CLASS_ID]
    return rest[0] if len(rest) == 1 and roles[rest[0]] is Role.SCORE else None


def _is_part(value: Any) -> bool:
    return type(value) is not int and 0 <= (as_score(value) or 0) <= 1


def _is_record(entries: dict[str, Any]) -> bool:
    """As {"class": 0, "score": 0.27} is, but not a long map in which one label is "score"."""
    named = sum(keys.role_in_map(key) in _ANSWER_FIELDS for key in entries)
    has_id = any(type(value) is int for value in entries.values())
    return named == len(entries) or (
        has_id and named > 0 and (len(entries) <= 4 or 2 * named >= len(entries))
    )
