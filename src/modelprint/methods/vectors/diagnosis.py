"""Tell a changed prefix, window or treatment of some inputs from changed weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

import numpy as np

from modelprint.methods.vectors import geometry
from modelprint.methods.vectors.schema import ODD, Change, Text, VectorPin
from modelprint.targets.embeddings import unpacked

# As shares of the distance between two passages, the gaps that part 8 bits from 4, and 4 from another model.
EIGHT_TO_FOUR, FOUR_TO_OTHER = 0.06, 0.35
FADES_BY = 3.5  # a prefix matters so much more to a short text than to a long one


@dataclass(frozen=True)
class Seen:
    text: Text
    served: np.ndarray
    pinned: np.ndarray

    @classmethod
    def of(cls, text: Text, served: np.ndarray) -> Self:
        allowed = unpacked([text.vector, *filter(None, [text.in_whole_window])])
        return cls(text, served, allowed[geometry.gaps(allowed, served).argmin()])

    @property
    def gap(self) -> float:
        return float(geometry.gaps(self.pinned, self.served))

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.served) / max(float(np.linalg.norm(self.pinned)), 1e-30))

    @property
    def is_nearer_its_copy(self) -> bool | None:
        return self._gap_to(self.text.in_8_bits) < self.gap if self.text.in_8_bits else None

    @property
    def prefix(self) -> str | None:
        """The one that brings the pinned vector far nearer to the served one."""
        return next(
            (name for name, one in self.text.prefixed.items() if 4 * self._gap_to(one) < self.gap), None
        )

    def _gap_to(self, vector: str) -> float:
        return float(geometry.gaps(unpacked([vector])[0], self.served))


def diagnose(seen: Sequence[Seen], pin: VectorPin, allowance: float) -> tuple[Change, str]:
    def gaps_of(*categories: str) -> list[float]:
        return [one.gap for one in seen if one.text.category in categories]

    usual, far = median(gaps_of("passage")), pin.rule.far_from * allowance
    long = sorted(
        (len(one.text.text.split()), one.gap) for one in seen if one.text.category in ("long", "beyond")
    )
    odd = [
        category for category in ("short", *ODD) if max(gaps_of(category), default=0) > max(far, 8 * usual)
    ]
    cut = [words for words, gap in long if gap > max(far, 4 * usual)]
    if (odd or cut) and usual <= allowance:
        if odd:
            return (
                "some inputs",
                f"Ordinary text gets the pinned vectors, but these do not: {', '.join(odd)}. Its tokenizer "
                "or its preparation of text has changed.",
            )
        kept = max((words for words, _ in long if words < cut[0]), default=None)
        since = f"up to {kept} words" if kept else "that are short"
        return (
            "window",
            f"Texts {since} get the pinned vectors, but one of {cut[0]} does not. It cuts long texts at "
            "another length.",
        )
    if prefixes := [one.prefix for one in seen if one.prefix]:
        return (
            "prefix",
            f"The weights are the same, but it puts {max(prefixes, key=prefixes.count)!r} before each text.",
        )
    if long and median(gaps_of("short")) > FADES_BY * min(gap for _, gap in long) and usual > far:
        return (
            "prefix",
            "Short texts have moved far more than long ones, as when a prefix is added or dropped. The "
            "weights may be the same.",
        )
    vectors = np.stack([one.pinned for one in seen if one.text.category == "passage"])
    spread = float(np.median(geometry.gaps(vectors[1:], vectors[:-1])))
    eight_to_four = (
        math.sqrt(pin.copies["8-bit"] * pin.copies["4-bit"]) if pin.copies else EIGHT_TO_FOUR * spread
    )
    if usual > FOUR_TO_OTHER * spread:
        return "another model", "The vectors are those of another model, or of another pooling."
    if usual < eight_to_four:
        return "8-bit", "Every vector has moved slightly, as after quantisation to 8 bits."
    return (
        "4-bit",
        "Every vector has moved, as after quantisation to 4 bits, of activations to 8, or a light fine-tune.",
    )
