from functools import cache

import pytest
from made_up import Talker

import modelprint
from benchmarks.servers import answering


@pytest.fixture(scope="session")
def pinned():
    """The pin of a `Talker` with these fields."""

    @cache
    def make(**fields):
        talker = Talker(**fields)

        def reply(path, body):
            status, text, _ = talker(type("Request", (), {"path": path, "body": body}))
            return status, text.encode()

        with answering(reply) as url:
            return modelprint.pin(f"{url}/v1", seed=0, request=modelprint.RequestFormat(concurrency=1))

    return make
