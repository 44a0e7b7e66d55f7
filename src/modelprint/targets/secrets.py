"""Keep keys out of messages and replies, in whichever spelling a server gives them back.

A credential is the key in the environment, a URL's user part, or the value of a header or a parameter
that is named like one. A failure loses every value that was sent. An answer must still be read, so it loses
only credentials and values that look like keys, and a plain word never changes its field names.
"""

import base64
import html
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pydantic_core

from modelprint.locations import HIDDEN, Address, address, looks_like_key, names_credential, shown

__all__ = ["Secrets", "hidden", "shown"]

LEAST = 4  # a shorter value could be any token
DISTINCT = 8  # a shorter one may be part of an honest word, so it is hidden only where it stands alone
RECOGNISABLE = 16  # a key that a server has cut short is known by this much of its start

_JSON_VALUE = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|(?<![\w.+-])\d{8,}(?![\w.])')
# One character as a URL, JSON or HTML escapes it, once or more.
_ESCAPE = re.compile(
    r"%(?:25)*[c-f][\da-f](?:%(?:25)*[89ab][\da-f])+|%(?:25)*[\da-f]{2}|\\++(?:u[\da-f]{4}|\W)?|&(?:amp;)*#?\w+;",
    re.IGNORECASE,
)


def hidden(text: str, location: str) -> str:
    """The message, without the secrets of this target's location."""
    if not address(location):
        return text
    name, secrets = shown(location), Secrets(location)
    for spelling in (location.strip(), repr(location.strip())[1:-1]):
        text = text.replace(spelling, name)
    return name.join(map(secrets.message, text.split(name)))


class Secrets:
    """What is sent to one target, and must not come back in any output."""

    def __init__(self, location: str, headers: Mapping[str, str] | None = None, key: str = "") -> None:
        parts = address(location) or Address("", "", "", "", "")
        credentials = {key, *_of_user(parts.user)}
        others: set[str] = set()
        pairs: set[str] = set()
        for pair in re.split(r"[&#]", parts.query):
            name, equals, value = pair.partition("=")
            is_credential = equals and names_credential(unquote(name))
            (credentials if is_credential else others).update(_readings(value if value.strip("=") else name))
            pairs |= _readings(pair) if value else set()
        for name, value in (headers or {}).items():
            is_credential = names_credential(name) or value.lower().startswith(("bearer ", "basic "))
            (credentials if is_credential else others).update(_of_header(value))
        for private in [*parts.private_segments, *[parts.host] * (HIDDEN in str(parts).partition("/")[0])]:
            others |= _readings(private)
            pairs |= _readings(f"/{private}/")
        others |= {part for value in credentials | others for part in _keys_within(value)}
        keys = {value for value in others if looks_like_key(value)}
        keys |= {value for value in credentials if len(value) >= DISTINCT and not value.isalpha()}
        keys |= set(filter(looks_like_key, credentials))
        starts = {value[:RECOGNISABLE] for value in credentials if looks_like_key(value[:RECOGNISABLE])}
        self._in_names = _Finder(keys, starts)
        # With its name or its slashes, a value is an echo of the URL and no label.
        self._in_answers = _Finder(keys | _long(credentials | pairs), starts)
        self._in_failures = _Finder(keys | credentials | _long(others), starts)

    def message(self, text: str) -> str:
        return self._in_failures.hide(text)

    def reply(self, text: str, *, failed: bool = False) -> str:
        """JSON stays JSON, also in a stream of events. A reply with no secret is not changed at all."""
        if self._in_failures.hide(text) == text == self._in_answers.hide(text):
            return text
        if (document := _json(text)) is not None:
            return self._document(text, document, failed)
        lines = re.split(r"(?m)(^data:|\n)", text)
        return "".join(
            self._text(line, failed)
            if (event := _json(line)) is None
            else self._document(line, event, failed)
            for line in lines
        )

    def _text(self, text: str, failed: bool) -> str:
        return (self._in_failures if failed else self._in_answers).hide(text)

    def _document(self, text: str, document: Any, failed: bool) -> str:
        # An error can come with status 200.
        failed = failed or (isinstance(document, dict) and bool(document.get("error")))

        def cleaned(found: re.Match[str]) -> str:
            if not found["string"]:  # a key of digits, given back as a number
                return json.dumps(HIDDEN) if self._in_names.hide(found[0]) == HIDDEN else found[0]
            old = json.loads(found["string"])
            if found["colon"]:
                new = self._in_names.hide(old)
            elif isinstance(inner := _json(old), dict | list):
                new = self._document(old, inner, failed)
            else:
                new = self._text(old, failed)
            return found[0] if new == old else json.dumps(new) + (found["colon"] or "")

        return _JSON_VALUE.sub(cleaned, text)


def _json(text: str) -> Any:
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            return pydantic_core.from_json(text.encode(errors="replace"))
    return None


def _long(values: Iterable[str]) -> set[str]:
    return {value for value in values if len(value) >= LEAST}


def _readings(value: str) -> set[str]:
    return {value, unquote(value)}


def _keys_within(value: str) -> Iterator[str]:
    return filter(looks_like_key, re.split(r"[\s:;,=]", value))


def _of_user(user: str) -> set[str]:
    if not user:
        return set()
    name, _, password = user.partition(":")
    basic = base64.b64encode(f"{unquote(name)}:{unquote(password)}".encode(errors="replace")).decode()
    return _readings(user) | _readings(name) | _readings(password) | {basic, basic.rstrip("=")}


def _of_header(value: str) -> set[str]:
    """The whole, what follows a scheme such as `Bearer`, and each cookie."""
    last = value.strip().rpartition(" ")[2]
    values = {value, last, *re.findall(r'=\s*"?([^\s;,"=][^\s;,"]*)', value)}
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            values |= _of_user(base64.b64decode(last).decode())
    return values


class _Finder:
    """Looks in the text with its escapes undone, then in the text as it is."""

    def __init__(self, secrets: set[str], starts: set[str]) -> None:
        forms = secrets | {
            form for secret in secrets if len(secret) >= DISTINCT for form in _encodings(secret)
        }
        forms |= {_ESCAPE.sub(_unescaped, secret) for secret in secrets}
        # Longest first, as one may contain another.
        options = [_spelled(form) for form in sorted(forms - {""}, key=len, reverse=True)]
        options += [_spelled(start) + r"[\w+/=.-]*(?<!\.)" for start in starts if len(start) == RECOGNISABLE]
        self._pattern = re.compile("|".join(options)) if options else None

    def hide(self, text: str) -> str:
        if not self._pattern:
            return text
        plain = _ESCAPE.sub(_unescaped, text)
        if plain != text and (spans := [found.span() for found in self._pattern.finditer(plain)]):
            places, shifts = [], [0]  # of each escape in the plain text, and how much longer it was
            for escape in _ESCAPE.finditer(text):
                places.append(escape.start() - shifts[-1])
                shifts.append(shifts[-1] + len(escape[0]) - len(_unescaped(escape)))
            cuts = [0, *(at + shifts[bisect_left(places, at)] for span in spans for at in span), len(text)]
            text = HIDDEN.join(text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        return self._pattern.sub(HIDDEN, text)


def _unescaped(found: re.Match[str]) -> str:
    escape = found[0]
    if escape[0] == "%":
        return unquote(re.sub(r"%(25)*(?=..)", "%", escape))
    if escape[0] == "&":
        return html.unescape(re.sub(r"&(amp;)*(?=.)", "&", escape))
    tail = escape.lstrip("\\")
    return chr(int(tail[1:], 16)) if len(tail) > 1 else escape[-1]


def _encodings(secret: str) -> Iterator[str]:
    """Within longer base64, a secret has three spellings, by where it falls in a group of three bytes."""
    raw = secret.encode(errors="replace")
    yield raw.hex()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for shift, skipped in enumerate((0, 2, 3)):
            yield encode(bytes(shift) + raw).decode()[skipped : (shift + len(raw)) * 4 // 3]


def _spelled(secret: str) -> str:
    body = "[+ ]".join(map(re.escape, re.split(r"[+ ]", secret)))  # a query's decoder swaps these two
    if len(secret) < DISTINCT:
        return rf"(?:(?<![A-Za-z\d])|(?<=\\[nrt])){body}(?![A-Za-z\d])"
    if secret.isdigit():  # and not the tail of a score
        return rf"(?<!\d)(?<!\d\.){body}(?!\d)"
    return body if secret.isalpha() and not looks_like_key(secret) else f"(?i:{body})"
