"""Turn whatever an application gave into plain JSON data."""

import ast
import dataclasses
import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

import pydantic_core

from modelprint.targets.reading.outcomes import LARGEST, UnclearError
from modelprint.targets.reading.prose import MAX_TEXT

MAX_DEPTH = 32
_CONVERTERS = ("_asdict", "model_dump", "to_dict", "tolist")  # records and series keep their names


def plain(value: Any, depth: int = 0) -> Any:
    """JSON inside strings is decoded too, so that `--select` can reach into it."""
    if depth > MAX_DEPTH:
        raise UnclearError("it is nested too deeply")
    match value:
        case Enum():
            return plain(value.value if isinstance(value.value, str) else value.name, depth + 1)
        case None | bool():
            return value
        case float() | Decimal():
            return float(value)
        case int():
            return value if abs(value) < LARGEST else math.inf
        case str() | bytes() | bytearray():
            text = as_text(value)
            inner = _decoded(text)
            return text if inner is text else plain(inner, depth + 1)
        case Mapping():
            return {as_text(_key(key)): plain(item, depth + 1) for key, item in value.items()}
        case list():
            return [plain(item, depth + 1) for item in value]
        case tuple() if not hasattr(value, "_asdict"):
            items = [plain(item, depth + 1) for item in value]
            # In JSON, [0, 0.27] could be a vector. In Python, the types tell.
            return [str(items[0]), items[1]] if list(map(type, items)) == [int, float] else items
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, depth + 1)
        if converter := next((name for name in _CONVERTERS if hasattr(value, name)), None):
            return plain(getattr(value, converter)(), depth + 1)
    if depth:  # such as a picture beside the label
        return None
    raise UnclearError("it is neither text, JSON nor an array")


def as_text(value: str | bytes | bytearray) -> str:
    """Valid Unicode, which a record needs."""
    content = value.encode(errors="replace") if isinstance(value, str) else value
    return content.decode("utf-8-sig", errors="replace")


def _key(key: Any) -> str:
    if hasattr(key, "tolist"):
        key = key.tolist()
    return key if isinstance(key, str) else str(plain(key, MAX_DEPTH - 1))


def _decoded(text: str) -> Any:
    """Bare numbers stay text, as they may be a transcript."""
    start = text.lstrip()[:1]
    if start in ("{", "[", '"'):
        with suppress(ValueError):
            return pydantic_core.from_json(text)
    if start in ("{", "[", "(") and "'" in text and "\\" not in text and len(text) <= MAX_TEXT:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):  # as Python prints it
            return ast.literal_eval(text.strip())
    return text
