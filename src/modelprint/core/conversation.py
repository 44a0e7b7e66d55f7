"""Put rounds of queries to a live target: in a secret order, noted in the ledger first, and paid for once."""

import random
from dataclasses import dataclass, field

from modelprint.core.protocols import Target
from modelprint.core.transcript import Exchange, Query
from modelprint.progress import Advance
from modelprint.store.commitment import Window
from modelprint.store.journal import Journal
from modelprint.store.ledger import Ledger

ANSWER = "answer "  # opens a journal's key


@dataclass
class Conversation:
    target: Target
    window: Window
    seed: int
    ledger: Ledger
    journal: Journal = field(default_factory=Journal)
    kept: dict[str, Exchange] = field(default_factory=dict)  # from before a kill, by the query's name
    advance: Advance = lambda _: None
    exchanges: list[Exchange] = field(default_factory=list)

    def ask(self, queries: list[Query]) -> list[Exchange]:
        """The exchanges, in the order of the queries."""
        done = {query.name: self.kept[query.name] for query in queries if self._is_kept(query)}
        self.exchanges += done.values()
        self.advance(sum(exchange.queries for exchange in done.values()))
        missing = [query for query in queries if query.name not in done]
        random.Random(f"{self.seed} {len(self.exchanges)}").shuffle(missing)
        if self.target.host:  # first, as a kill may come at any time
            positions = self.window.positions
            self.ledger.add(self.target.host, (positions[q.item] for q in missing if q.item is not None))
        for exchange in self.target.ask(missing):
            done[exchange.query.name] = exchange
            self.exchanges.append(exchange)
            if self.journal.path and not exchange.failure:
                self.journal.offer(ANSWER + exchange.query.name, exchange.model_dump(mode="json"))
            self.advance(exchange.queries)
        return [done[query.name] for query in queries]

    def _is_kept(self, query: Query) -> bool:
        return query.name in self.kept and self.kept[query.name].query.model_dump() == query.model_dump()
