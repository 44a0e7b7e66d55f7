"""Does a server say secret words back?"""

from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from modelprint.core.protocols import Test
from modelprint.core.results import Cost, Result
from modelprint.core.transcript import Exchange, Query
from modelprint.store.schema import Manifest, ModelIdentity, Schema


class Words(Manifest):
    ITEMS = "words"

    words: list[str]

    size = property(lambda self: len(self.words))
    subject = property(lambda self: ModelIdentity(name="a parrot", digest="0"))
    method = property(lambda self: "default")

    def items(self):
        return [("word", word) for word in self.words]

    @classmethod
    def cut(cls, document, indices):
        return document | {"words": [document["words"][index] for index in indices]}

    @classmethod
    def fields_of(cls, document, files):
        return document


class Heard(Result):
    VERDICTS = ("parrot", "other")

    subject = property(lambda self: "a parrot")

    def figures(self):
        return [("queries", str(self.queries))]


class Parrots(Test):
    rule, fingerprint_type, conditions_type, options = "parrots/1", Words, Schema, frozenset()
    verdicts, accusation = Heard.VERDICTS, "parrot"

    @contextmanager
    def connect(self, fingerprint, url, settings, budget, reporter):
        def ask(queries):
            return (
                Exchange(query=query, reply=httpx.post(url, content=query.text).text) for query in queries
            )

        yield SimpleNamespace(name=url, host="aviary", preflight=[], ask=ask), Schema()

    def run(self, check):
        words = check.fingerprint.words[:3]
        said = yield [
            Query(name=f"word {n}", role="secret", text=word, item=n) for n, word in enumerate(words)
        ]
        verdict = "parrot" if [one.reply for one in said] == words else "other"
        return Heard(
            **check.heading(self.rule), kind="parrots", verdict=verdict, reason="It was asked.", p_value=0,
            guarantee="exact", caveats=[],
        )  # fmt: skip

    def costs(self, fingerprint, settings):
        return [Cost(test="words", fewest=3, most=3)]

    def describe(self, fingerprint, *, reveal):
        return [("words", str(fingerprint.size))], {}

    def page(self, check, exchanges, result):
        return {"headlines": {"parrot": "It is a parrot"}}


TEST = Parrots()
