"""Split a streamed body into its events: server-sent ones, or lines of JSON."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pydantic_core

_DONE = "[DONE]"
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` also breaks at characters that JSON strings may hold
_OPENINGS = ("data:", "event:", "id:", "retry:", ":")


class Event(NamedTuple):
    name: str  # empty if it has none
    data: Any  # its JSON, or else its text
    text: str


def events(text: str) -> list[Any] | None:
    """The data of each event; None if the text is no stream."""
    found = named_events(text)
    return None if found is None else [event.data for event in found]


def named_events(text: str) -> list[Event] | None:
    text = text.removeprefix("\ufeff").lstrip("\r\n")
    lines = _LINE_END.split(text)
    if not text.startswith(_OPENINGS):
        return _json_lines([line for line in lines if line.strip()])
    found = list(_server_sent(lines))
    if not found and any(lines[-2:]):  # such as "id: 7"
        return None
    return found[:-1] if found and found[-1].text.strip() == _DONE else found


def _server_sent(lines: list[str]) -> Iterator[Event]:
    name, data = "", list[str]()
    # The standard drops an event that no blank line follows, but spreadsheets and some servers trim it.
    for line in [*lines, ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data:
                yield _event(name, "\n".join(data))
            name, data = "", []


def _event(name: str, text: str) -> Event:
    try:
        return Event(name, _json(text), text)
    except ValueError:
        return Event(name, text, text)


def _json_lines(lines: list[str]) -> list[Event] | None:
    if len(lines) < 2:
        return None
    if lines[-1].removeprefix("data:").strip() == _DONE:  # some gateways put it after a whole reply
        lines = lines[:-1]
    try:
        found = [Event("", _json(line), line) for line in lines]
    except ValueError:
        return None
    return (
        None if all(isinstance(event.data, int | float) for event in found) else found
    )  # a column of scores


def _json(text: str) -> Any:
    return pydantic_core.from_json(text.encode())
