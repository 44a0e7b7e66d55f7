"""What checks of many targets share."""

import os
from collections.abc import Sequence
from contextlib import suppress

from modelprint.core.request import RequestFormat, is_url
from modelprint.errors import ModelprintError, first_line
from modelprint.progress import Reporter
from modelprint.store.files import FilePath
from modelprint.targets.client import host
from modelprint.targets.lists import Target
from modelprint.targets.secrets import hidden


def distinct_targets(targets: Sequence[FilePath | Target], request: RequestFormat) -> list[Target]:
    named = [one if isinstance(one, Target) else Target(os.fspath(one)) for one in targets]
    if not named:
        raise ModelprintError("there is nothing to check; give a target, or --list")
    return list(
        dict.fromkeys(
            one._replace(model=one.model or request.model) if is_url(one.location) else Target(one.location)
            for one in named
        )
    )


def cause_of(error: Exception, location: str) -> str:
    is_ours = isinstance(error, ModelprintError)
    return hidden(str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}", location)


def host_of(target: Target) -> str | None:
    with suppress(ModelprintError):  # an invalid URL fails in its own check
        return host(target.location) if is_url(target.location) else None
    return None


def keep_key_to_one_host(targets: Sequence[Target], request: RequestFormat) -> None:
    hosts = set(map(host_of, targets)) - {None}
    if len(hosts) > 1 and (os.environ.get(request.api_key_env, "").strip() or request.headers):
        raise ModelprintError(
            f"the key in {request.api_key_env}, or a --header, would go to several hosts; scan each apart"
        )


class NotesOnly(Reporter):
    def __init__(self, outer: Reporter) -> None:
        self.outer = outer

    def note(self, message: str) -> None:
        self.outer.note(message)
