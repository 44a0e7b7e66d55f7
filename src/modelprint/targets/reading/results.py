"""Find the result among a stream's events."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from modelprint.targets.observations import Answer
from modelprint.targets.reading import keys, shapes
from modelprint.targets.reading.decoding import plain
from modelprint.targets.reading.fields import check_status
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import EmptyError, ReportedError, UnclearError, scores
from modelprint.targets.streams import Event

_ENVELOPE = ("type", "event")
_BESIDE_A_TOKEN = {"token", "index", "details", "generated_text", *_ENVELOPE}  # else it may be a credential
_FINAL = ("result", "complete", "final")


def read(events: list[Event], speech: bool, select: Callable[[Any], Any] | None) -> Answer:
    events = [event._replace(name=_name(event), data=_data(event)) for event in events]
    for event in events:
        if event.name == "error":
            raise ReportedError("the stream holds an error")
        check_status(event.data)
    deltas = [piece for event in events if (piece := _delta(event.data)) is not None]
    if select:
        chosen = [(event, part) for event in events if (part := select(event.data)) is not None]
        if not chosen and not any(deltas):
            raise UnclearError("--select finds nothing in it")
        if chosen and any(part != _delta(event.data) for event, part in chosen):
            return _last([part for _, part in chosen], speech)
    if any(deltas):
        whole = plain("".join(deltas))
        return shapes.read(select(whole) if select and not chosen else whole, speech)
    final = [event for event in events if event.name in _FINAL and event.data not in (None, "", {})]
    return _last([_content(event) for event in final or events if not _is_progress(event)], speech)


def _name(event: Event) -> str:
    inner = [event.data.get(key) for key in _ENVELOPE] if isinstance(event.data, dict) else []
    return next((name.lower() for name in (event.name, *inner) if name and isinstance(name, str)), "")


def _data(event: Event) -> Any:
    """A number may be a piece of a text, so it keeps its spelling."""
    return plain(event.text if isinstance(event.data, int | float) else event.data)


def _is_progress(event: Event) -> bool:
    if isinstance(event.data, dict | list) and event.name == "done":
        return False
    return event.name not in ("message", "token") and keys.role(event.name) in (Role.METADATA, Role.MEASURE)


def _content(event: Event) -> Any:
    if isinstance(event.data, dict):
        return {key: value for key, value in event.data.items() if key not in _ENVELOPE}
    return event.data


def _delta(data: Any) -> str | None:
    """A piece of text, as OpenAI, Anthropic, TGI and Ollama send it."""
    match data:
        case {"choices": [{"delta": {"content": str(piece)}} | {"text": str(piece)}]}:
            return piece
        case {"delta": str(piece) | {"text": str(piece)} | {"content": str(piece)}}:
            return piece
        case {"token": str(piece) | {"text": str(piece)}} if data.keys() <= _BESIDE_A_TOKEN:
            return piece
        case {"done": bool(), "response": str(piece)} | {"done": bool(), "message": {"content": str(piece)}}:
            return piece
    return None


def _last(parts: list[Any], speech: bool) -> Answer:
    objects = [part for part in parts if isinstance(part, dict | list)]
    if any(_text(part) is None and _has_answer(part, speech) for part in objects):
        parts = objects  # bare words beside them are remarks, such as "done"
    elif len(pieces := _texts(parts)) > 1:
        settled = _texts(
            [p for p in objects if isinstance(p, dict) and (p.get("is_final") or p.get("final"))]
        )
        return _of_pieces(settled or pieces, speech, bool(settled))
    parts = [part for part in parts if _has_answer(part, speech)]
    if not parts:
        raise EmptyError
    last = shapes.read(parts[-1], speech)
    if not isinstance(parts[-1], dict) or not last.text or len(last.values) != 1:
        return last
    # Events of the result's own shape, each with another label, are the lines of one list.
    alike = [shapes.read(p, speech) for p in parts if isinstance(p, dict) and p.keys() == parts[-1].keys()]
    if len({answer.text for answer in alike if answer.text and len(answer.values) == 1}) < len(alike):
        return last
    return scores(pair for answer in alike for pair in answer.values.items())


def _texts(parts: list[Any]) -> list[str]:
    return [piece for part in parts if (piece := _text(part))]


def _has_answer(part: Any, speech: bool) -> bool:
    try:
        shapes.read(part, speech)
    except EmptyError:
        return False
    except UnclearError:
        return True
    return True


def _text(part: Any) -> str | None:
    if isinstance(part, dict):
        part = next((part[key] for key in ("text", "transcript", "content", "chunk") if key in part), None)
    return part if isinstance(part, str) else None


def _of_pieces(pieces: list[str], speech: bool, settled: bool) -> Answer:
    """Nothing marks these as deltas, so they may also be drafts, segments or remarks."""
    if not settled and all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        return shapes.read(plain(pieces[-1]), speech)
    if any(earlier[-1] == " " or later[0] == " " for earlier, later in pairwise(pieces)):
        return shapes.read(plain("".join(pieces)), speech)
    if speech:
        return shapes.read(" ".join(pieces), speech)
    answer = shapes.read(pieces[-1], speech)
    if not any(map(str.isalnum, pieces[-1])) or (
        not answer.values and any("%" in piece or "0." in piece for piece in pieces[:-1])
    ):
        raise UnclearError("more than one event could be the result")
    return answer
