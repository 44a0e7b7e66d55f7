"""Change another library's settings for a while."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def overriding(settings: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    before = {name: settings[name] for name in changes if name in settings}
    settings.update(changes)
    try:
        yield
    finally:
        for name in changes:
            settings.pop(name, None)
        settings.update(before)
