"""Pack token sequences so that a shared prefix goes through the model once.

Each row of the batch is a trie in depth-first order. A token attends to its ancestors
alone and its position is its depth, so it sees exactly what it would in a plain pass.
No key-value cache is involved, which is what differs most between architectures.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Tokens = Sequence[int]


@dataclass(frozen=True)
class Packed:
    """A batch of rows, and where each sequence's last token lies in it."""

    tokens: Tensor  # [rows, width]
    depths: Tensor  # [rows, width]
    members: Tensor  # [n] index of each sequence in the caller's list
    rows: Tensor  # [n]
    columns: Tensor  # [n]

    def visibility(self) -> Tensor:
        """[rows, query, key]: whether the key is the query or one of its ancestors."""
        width = self.depths.shape[1]
        order = torch.arange(width)
        later = order[:, None] > order[None, :]
        # A key's subtree ends at the first later token that is no deeper than the key.
        closes = later & (self.depths[:, :, None] <= self.depths[:, None, :])
        subtree_end = torch.where(closes.any(1), closes.byte().argmax(1), width)  # [rows, key]
        return ~later.T & (order[None, :, None] < subtree_end[:, None, :])


@dataclass
class Row:
    tokens: list[int]
    depths: list[int]
    ends: list[tuple[int, int]]  # (sequence index, column)


def build_rows(sequences: Sequence[Tokens], width: int, *, branch: bool) -> list[Row]:
    """Fill rows of about `width` tokens. Without `branch`, each row is one plain sequence."""
    rows: list[Row] = []
    previous: Tokens = ()
    for index in sorted(range(len(sequences)), key=lambda i: tuple(sequences[i])):
        sequence = sequences[index]
        shared = _shared_length(previous, sequence)
        extends = shared == len(previous)
        fits = bool(rows) and len(rows[-1].tokens) + len(sequence) - shared <= width
        if not rows or not (extends or (branch and fits)):
            rows.append(Row([], [], []))
            shared = 0
        row = rows[-1]
        row.tokens.extend(sequence[shared:])
        row.depths.extend(range(shared, len(sequence)))
        # Sorting puts a prefix before its extensions, so a sequence ends on the newest token.
        row.ends.append((index, len(row.tokens) - 1))
        previous = sequence
    return rows


def pack(rows: Sequence[Row], alignment: int = 1) -> Packed:
    """Pad on the right, where no real token can see the padding."""
    width = -(-max(len(row.tokens) for row in rows) // alignment) * alignment
    ends = [(index, r, column) for r, row in enumerate(rows) for index, column in row.ends]
    members, row_indices, columns = torch.tensor(ends).unbind(1)
    return Packed(
        tokens=torch.tensor([row.tokens + [0] * (width - len(row.tokens)) for row in rows]),
        depths=torch.tensor([row.depths + [0] * (width - len(row.depths)) for row in rows]),
        members=members,
        rows=row_indices,
        columns=columns,
    )


def _shared_length(left: Tokens, right: Tokens) -> int:
    for length, (a, b) in enumerate(zip(left, right, strict=False)):
        if a != b:
            return length
    return min(len(left), len(right))
