"""Run independent jobs in this process, or on a Ray cluster."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from modelprint.errors import ModelprintError
from modelprint.workers.cluster import connect
from modelprint.workers.executor import Workers


def start_workers(address: str | None, count: int | None) -> AbstractContextManager[Workers]:
    if count is not None and (count < 1 or not address):
        raise ModelprintError("--workers takes a number from 1 up, and needs --ray")
    if not address:
        return nullcontext(Workers())
    if not find_spec("ray"):
        raise ModelprintError("--ray needs Ray; in the clone, run: pip install '.[ray]'")
    return connect(address, count)
