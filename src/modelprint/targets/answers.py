"""Read an application's reply: a label, a transcript, scores or a vector."""

import reprlib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from modelprint.errors import RequestFailedError, first_line
from modelprint.targets import streams
from modelprint.targets.observations import Answer
from modelprint.targets.reading import results, shapes
from modelprint.targets.reading.decoding import as_text, plain
from modelprint.targets.reading.fields import check_status
from modelprint.targets.reading.outcomes import EmptyError, MetadataError, ReportedError, UnclearError

SHOWN = 120  # characters of a reply, in a message


class UnreadableError(RequestFailedError):
    """The reply may hold an answer, but a guess at it could accuse an honest application."""


def read(reply: Any, *, speech: bool = False, select: ParsedResult | None = None) -> Answer:
    """`reply` is an HTTP body, a sheet's cell, or what a function returned.

    In a stream, `select` applies to each event, or else to the text that its deltas make up.
    """
    choose = None if select is None else partial(_selected, select)
    with _explained(reply):
        data = plain(reply)
        if isinstance(data, str) and (events := streams.named_events(data)) is not None:
            return _composed(results.read(events, speech, choose))
        if isinstance(data, str) and data.strip() in ("", "null"):
            raise EmptyError
        if choose:
            part = choose(data)
            if part is None or part == []:
                check_status(data)
                raise UnclearError("--select finds nothing in it") if data else EmptyError
            data = part
        return _composed(shapes.read(data, speech))


def composed(text: str) -> str:
    """Unicode has two spellings of an accented letter, and a label is the same in both."""
    return unicodedata.normalize("NFC", text)


def _composed(answer: Answer) -> Answer:
    values = {composed(label): value for label, value in answer.values.items()}
    return answer.model_copy(update={"text": answer.text and composed(answer.text), "values": values})


def _selected(select: ParsedResult, data: Any) -> Any:
    try:
        return plain(select.search(data))
    except (JMESPathError, TypeError, ValueError, OverflowError) as error:
        check_status(data)
        raise UnclearError(f"--select fails on it: {first_line(error)[:SHOWN]}") from error


@contextmanager
def _explained(reply: Any) -> Iterator[None]:
    advice = "point to the answer with --select"
    try:
        yield
    except UnclearError as error:
        cause = " ".join(str(error).split())[: 2 * SHOWN]
        raise UnreadableError(f"the reply {_start(reply)} cannot be read, as {cause}; {advice}") from error
    except MetadataError as error:  # an error body that holds only a message looks like this too
        raise RequestFailedError(
            f"the reply {_start(reply)} holds no answer; if it does, {advice}"
        ) from error
    except EmptyError as error:
        raise RequestFailedError(f"the reply {_start(reply)} holds no answer") from error
    except ReportedError as error:
        raise RequestFailedError(f"{error}: {_start(reply)}") from error


def _start(reply: Any) -> str:
    """On one line, and with no character that a terminal would obey."""
    if isinstance(reply, str | bytes | bytearray):
        text = as_text(reply[: 4 * SHOWN])
    else:
        brief = reprlib.Repr()
        brief.maxstring = brief.maxother = SHOWN
        brief.maxlevel = 4
        try:
            text = brief.repr(reply)
        except ValueError:  # an integer of thousands of digits
            text = type(reply).__name__
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))
    return f"`{line[:SHOWN]}{'...' * (len(line) > SHOWN)}`"
