"""A tensor that is read only as it is needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Weight:
    """Its rows are its last axis; all the others are counted through."""

    shape: tuple[int, ...]
    kind: str  # how it is stored, such as "BF16", "Q4_K" or "GPTQ"
    rows: Callable[[int, int], np.ndarray]  # [stop - start, shape[-1]]; in float32, unless they are integers

    @property
    def is_float(self) -> bool:
        """Of 16 bits or more."""
        return self.kind in ("F64", "F32", "F16", "BF16")

    @property
    def is_integer(self) -> bool:
        return self.kind.rstrip("0123456789") in ("I", "U", "BOOL")

    @property
    def height(self) -> int:
        return math.prod(self.shape[:-1])

    def whole(self) -> np.ndarray:
        return self.rows(0, self.height).reshape(self.shape)


Weights = dict[str, Weight]
