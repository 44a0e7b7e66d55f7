"""Find a transcript in JSON data."""

from typing import Any

from modelprint.targets.reading.fields import check_status, fields_of
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import UnclearError


def find(data: Any) -> str | None:
    """Segments are joined, and of alternatives the first is taken."""
    if isinstance(data, list):
        parts = [part for item in data if (part := find(item)) is not None]
        return " ".join(filter(None, parts)) if parts else None
    if not isinstance(data, dict):
        return None
    check_status(data)
    fields = fields_of(data)
    texts = {f.value.strip() for f in fields if f.role is Role.TRANSCRIPT and isinstance(f.value, str)}
    if isinstance(data.get("text"), str):
        return data["text"].strip()
    if len(texts) > 1:
        raise UnclearError("it holds several transcripts")
    if texts:
        return texts.pop()
    for key, _, value in fields:
        first = value[:1] if isinstance(value, list) and key.lower() in ("alternatives", "nbest") else value
        if (found := find(first)) is not None:
            return found
    return None
