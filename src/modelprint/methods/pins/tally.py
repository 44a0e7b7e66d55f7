"""The answers that have come by one way, and the evidence in them."""

from collections import Counter
from dataclasses import dataclass, field

from modelprint.methods.pins.schema import Shows, Way
from modelprint.methods.pins.yardstick import MIXED, Reading, Yardstick
from modelprint.stats.bets import Bets
from modelprint.targets import next_word


@dataclass
class Tally:
    way: Way
    shows: Shows
    yardstick: Yardstick
    unused: list[int]
    readings: dict[int, Reading] = field(default_factory=dict)  # by item
    bets: Bets = field(default_factory=Bets)
    unmixed: Bets = field(default_factory=Bets)
    history: list[float] = field(default_factory=list)

    @property
    def seen(self) -> list[Reading]:
        return list(self.readings.values())

    def add(self, item: int, reading: Reading) -> None:
        self.readings[item] = reading
        self.bets.add(reading.trials)
        self.unmixed.add({MIXED: self.yardstick.for_a_mix(reading)})
        self.history.append(self.bets.for_change())

    def notice(self) -> str | None:
        """One sentence that answers several prompts is a filter's or a gateway's, and no model's."""
        said = Counter(one.answer.text for one in self.seen if one.is_off and not one.answer.top)
        if len(said) == 1 and all(one.answer.text in said for one in self.seen):
            return next(iter(said))  # however short, it answers every prompt
        return next(
            (
                text
                for text in said
                if said[text] > said.total() / 3 and said[text] > 1 and next_word.is_long(text)
            ),
            None,
        )
