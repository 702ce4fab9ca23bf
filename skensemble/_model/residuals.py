"""The distribution of a model's errors on held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._runtime.jit import Array

_MAX_POINTS = 2001


@dataclass(frozen=True)
class Residuals:
    """The quantile function of residuals on rows that a model did not fit."""

    levels: Array
    values: Array

    @classmethod
    def of(cls, values: Array, weight: Array) -> Self:
        order = np.lexsort((weight, values))
        values, weight = values[order], weight[order]
        # A new residual falls below the k-th of n with probability k / (n + 1).
        levels = (np.cumsum(weight) - (weight - weight.mean()) / 2) / (weight.sum() + weight.mean())
        keep = np.unique(np.linspace(0, values.size - 1, _MAX_POINTS).round().astype(np.intp))
        return cls(levels[keep], values[keep])

    def at(self, levels: Array) -> Array:
        return np.interp(levels, self.levels, self.values)
