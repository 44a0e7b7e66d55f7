"""One digest that commits to a whole fingerprint, and excerpts that prove they belong to it.

Each probe or pair is hashed with a secret salt. The digest covers the list of those hashes, in order,
and everything else but the seed. An excerpt holds the list, and the salts of its own items alone.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Self, TypeVar

from pydantic import Field, model_validator

from modelprint.errors import ModelprintError
from modelprint.store.schema import MAX_ITEMS, Excerpt, Manifest, Schema
from modelprint.store.seals import Seal

BLOCK = 10  # a check may start only at a multiple of this, which leaves its owner few to choose from

Sealed = TypeVar("Sealed", bound=Manifest)


class Window(Schema):
    """The run of probes or pairs that a check draws on, in the committed order. It may wrap around."""

    start: int = Field(ge=0, multiple_of=BLOCK)
    count: int = Field(ge=1)
    total: int = Field(le=MAX_ITEMS)

    @property
    def positions(self) -> list[int]:
        return [(self.start + index) % self.total for index in range(self.count)]

    @property
    def caveats(self) -> list[str]:
        """The owner's freedom of choice, which the p-value does not allow for."""
        moved = (
            f"This check starts at position {self.start} of the committed order. An owner who tried all "
            f"{len(starts(self.total))} starts and kept the best would have that many times the error rate."
        )
        cut = (
            f"This check was planned for {self.count} of {self.total}, a number that the digest does not fix."
        )
        return [moved] * bool(self.start) + [cut] * (self.count < self.total)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.start >= self.total or self.count > self.total:
            raise ValueError(f"the fingerprint has only {self.total} probes or pairs")
        return self


def starts(total: int) -> range:
    return range(0, total, BLOCK)


def window(fingerprint: Manifest, start: int | None = None) -> Window:
    """All that the fingerprint holds, from `start` on."""
    held = fingerprint.excerpt
    if held is None:
        return Window(start=start or 0, count=fingerprint.size, total=fingerprint.size)
    first = held.positions[0] if held.positions else 0
    own = Window(start=first, count=len(held.positions), total=len(held.hashes))
    if own.positions != held.positions or start not in (None, own.start):
        raise ModelprintError(f"this excerpt can only be used in order, from position {own.start}")
    return own


def digest(fingerprint: Manifest) -> str:
    if not fingerprint._digest:
        fingerprint._digest = _hash("fingerprint", _terms(fingerprint), _opening(fingerprint).hashes)
    return fingerprint._digest


def seals(fingerprint: Manifest) -> list[Seal]:
    """Those that it was loaded with, unless it has been changed since."""
    return [seal for seal in fingerprint._seals if seal.sha256 == digest(fingerprint)]


def excerpt(fingerprint: Sealed, positions: Sequence[int]) -> Sealed:
    """The items at these positions of the committed order, without the seed. Its digest is the whole's."""
    whole = _opening(fingerprint)
    index_of = {position: index for index, position in enumerate(whole.positions)}
    indices = [index_of[position] for position in positions]
    proof = Excerpt(positions=list(positions), salts=[whole.salts[i] for i in indices], hashes=whole.hashes)
    return fingerprint.take(indices, seed=None, excerpt=proof.model_dump())


def sealed(fingerprint: Sealed) -> Sealed:
    """The same with its proof worked out, for several calls of `digest` and `excerpt`."""
    return fingerprint.take(range(fingerprint.size), seed=None, excerpt=_opening(fingerprint).model_dump())


def labels(fingerprint: Manifest) -> list[str]:
    """The public label at every committed position, held or not."""
    return [entry.partition(":")[0] for entry in _opening(fingerprint).hashes]


def check(fingerprint: Manifest) -> None:
    if held := fingerprint.excerpt:
        wanted = [held.hashes[position] for position in held.positions]
        if len(wanted) != fingerprint.size or _hashes(fingerprint.items(), held.salts) != wanted:
            raise ModelprintError("its probes or pairs are not the ones that its digest commits to")


def _opening(fingerprint: Manifest) -> Excerpt:
    if fingerprint.excerpt:
        return fingerprint.excerpt
    items = fingerprint.items()
    secret = _hash("secret", fingerprint.seed, items)  # the seed alone may be easy to guess
    salts = [_hash("salt", secret, index) for index in range(len(items))]
    return Excerpt(positions=list(range(len(items))), salts=salts, hashes=_hashes(items, salts))


def _hashes(items: list[tuple[str, object]], salts: list[str]) -> list[str]:
    return [f"{label}:{_hash('item', salt, item)}" for (label, item), salt in zip(items, salts, strict=True)]


def _terms(fingerprint: Manifest) -> object:
    terms = fingerprint.cut(fingerprint.document(), [])
    return {name: value for name, value in terms.items() if name not in ("seed", "excerpt")}


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
