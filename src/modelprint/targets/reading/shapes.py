"""Find the answer in JSON data, by its structure."""

import base64
import struct
from typing import Any

from modelprint.targets.observations import Answer
from modelprint.targets.reading import keys, prose, tables, transcripts
from modelprint.targets.reading.fields import (
    GUESSED,
    NAMED,
    NUMBERED,
    WRAPPED,
    Field,
    as_score,
    check_status,
    confidence_of,
    fields_of,
    label_of,
    labelled,
    unbatched,
)
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import (
    EmptyError,
    MetadataError,
    UnclearError,
    scores,
    vector,
)


def read(data: Any, speech: bool) -> Answer:
    match data := unbatched(data):
        case str():
            return Answer(text=prose.checked(data)) if speech else prose.read(data)
        case int():
            return Answer(text=str(data))
        case float():
            return vector([data])
        case [_, *_]:
            return _list(data, speech)
        case dict() if data:
            return _object(data, speech)
    raise EmptyError


def _list(items: list[Any], speech: bool) -> Answer:
    kinds = set(map(type, items))
    if kinds <= {int, float}:
        return vector(items)
    if kinds == {dict}:
        return _entries(items, speech)
    if kinds == {list}:
        return tables.of_rows(items)
    if kinds == {str} and speech:  # the likeliest transcript comes first
        return read(items[0], speech)
    if kinds == {str} and all(as_score(item) is not None for item in items):
        return vector(prose.number(item) or 0.0 for item in items)
    if row := tables.pair(items):
        return labelled([row[0]], [row[1]])
    if kinds == {str}:  # ranked labels
        answers = [prose.read(item) for item in items if item.strip() and not keys.varies(item)]
        if answers and all(answer.text and answer.values for answer in answers):
            return scores(pair for answer in answers for pair in answer.values.items())
        if answers:
            return answers[0]
    inner = [item for item in items if isinstance(item, list | dict)]
    if len(inner) == 1 and (answer := read(inner[0], speech)).text:  # one of several outputs
        return answer
    raise UnclearError("its list holds several kinds of thing")


def _entries(entries: list[dict[str, Any]], speech: bool) -> Answer:
    if all(map(_is_tensor, entries)):
        return _object({str(entry.get("name", n)): entry["data"] for n, entry in enumerate(entries)}, speech)
    if speech and (parts := [part for entry in entries if (part := transcripts.find(entry)) is not None]):
        return read(" ".join(filter(None, parts)), speech)
    labels, values, key = [], [], ""
    for entry in entries:
        check_status(entry)
        if len(entry) == 1 and keys.role(name := next(iter(entry))) is Role.UNKNOWN and as_score(entry[name]):
            labels.append(name)
            values.append(entry[name])
            continue
        fields = fields_of(entry)
        score = confidence_of(fields)
        label, rank = label_of(fields, score)
        if label is None or (score is None and rank >= GUESSED):
            raise UnclearError("its list has entries with no label")
        labels.append(label)
        if score:
            values.append(score.value)
            key = score.key
    if not values:
        return read(labels[0], speech)
    if len(values) < len(labels):
        raise UnclearError("its list has entries with no score")
    return labelled(labels, values, key)


def _is_tensor(entry: dict[str, Any]) -> bool:
    """In KServe's protocol."""
    return "data" in entry and "shape" in entry


def _object(data: dict[str, Any], speech: bool, key: str = "") -> Answer:
    check_status(data)
    if _is_tensor(data):
        return read(data["data"], speech)
    if speech and (transcript := transcripts.find(data)) is not None:
        return read(transcript, speech)
    fields = fields_of(data)
    if answer := tables.of_map(data, key) or tables.of_columns(fields):
        return answer
    if all(field.role is Role.ID and not isinstance(field.value, list) for field in fields):
        raise MetadataError
    score = confidence_of(fields)
    label, rank = label_of(fields, score)
    stated = str(label).strip() if rank <= NUMBERED or (score and rank <= GUESSED) else None
    if inner := _inner(fields, speech, stated, rank):
        return inner
    if stated and score and not (speech and rank == WRAPPED):
        return labelled([stated], [score.value], score.key)
    if rank <= WRAPPED:
        return read(label, speech)
    if score and label is None and score.role is not Role.UNKNOWN:
        return vector(labelled(["0"], [score.value], score.key).values.values())
    if len(fields) == 1 and fields[0].role in (Role.LABEL, Role.WRAPPER) and type(fields[0].value) is float:
        return vector([fields[0].value])  # a regression
    if all(field.value in ("", [], {}) for field in fields):
        raise EmptyError
    raise UnclearError("no field is surely the label")


def _inner(fields: list[Field], speech: bool, label: str | None, rank: int) -> Answer | None:
    """An answer within a field, where it says more than the `label` beside it."""
    found: list[tuple[Field, Answer]] = []
    doubt = None
    for field in fields:
        try:
            if answer := _within(field, speech):
                found.append((field, answer))
        except UnclearError as error:
            doubt = doubt or (error if field.role is not Role.UNKNOWN or len(fields) == 1 else None)
        except EmptyError:
            if len(fields) == 1:
                raise
    for field, answer in found if label else ():
        if answer.text and label in answer.values:
            return Answer(text=label, values=answer.values)
        is_scores = field.role is Role.SCORE or (field.role is Role.LABEL and float in map(type, field.value))
        if is_scores and not answer.text:
            return Answer(text=label, values=answer.values)
    if rank == NAMED:
        found = [(field, answer) for field, answer in found if field.role is Role.SCORE]
    elif label:
        found = [(f, answer) for f, answer in found if f.role is not Role.UNKNOWN and answer.values]
    known = [(field, answer) for field, answer in found if field.role is not Role.UNKNOWN]
    if doubt and not known and rank not in (NAMED, NUMBERED):
        raise doubt
    # Under a name that we do not know, a bare list of numbers could be anything.
    found = known or [(field, answer) for field, answer in found if answer.text and answer.values]
    best = [pair for pair in found if pair[1].text and pair[1].values] or found
    if len({answer.text for _, answer in best}) > 1 or (
        len(best) > 1 and not best[0][1].text and any(field.role is not Role.SCORE for field, _ in best)
    ):
        raise UnclearError(f"either {best[0][0].key!r} or {best[-1][0].key!r} could be the answer")
    return max((answer for _, answer in best), key=lambda answer: len(answer.values), default=None)


def _within(field: Field, speech: bool) -> Answer | None:
    if isinstance(field.value, dict) and field.value:
        return _object(field.value, speech, field.key)
    if isinstance(field.value, list):
        return read(field.value, speech)
    if field.key == "embedding" and isinstance(field.value, str):  # OpenAI's, in base64
        try:
            content = base64.b64decode(field.value, validate=True)
            return vector(struct.unpack(f"<{len(content) // 4}f", content)) if content else None
        except (ValueError, struct.error) as error:
            raise UnclearError("its embedding is not base64") from error
    return None
