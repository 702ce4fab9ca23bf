"""A few of a column's distinct values, the same however its rows are ordered or divided."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import hash_each

_SIZE = 1024


@dataclass(frozen=True)
class BottomKSketch:
    """The distinct finite values with the lowest hashes, and the ends of their range."""

    values: Array
    lowest: float = np.inf
    highest: float = -np.inf

    @classmethod
    def of(cls, values: Array) -> Self:
        values = np.unique(values[np.isfinite(values)] + 0.0)
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        if values.size > _SIZE:
            values = values[np.argpartition(hash_each(values.view(np.uint64), 0), _SIZE)[:_SIZE]]
        return cls(values, *ends)

    def __add__(self, other: Self) -> Self:
        values = self.of(np.append(self.values, other.values)).values
        return type(self)(values, min(self.lowest, other.lowest), max(self.highest, other.highest))

    @property
    def largest(self) -> float:
        return max(-self.lowest, self.highest)
