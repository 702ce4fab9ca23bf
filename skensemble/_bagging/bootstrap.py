"""Which rows each member is fitted on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.holdout import find_units
from skensemble._estimator.rules import count_of
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.seeds import below, choose, derive

# What a bootstrap sample holds of the distinct rows, 1 − 1/e.
_SHARE_WITHOUT_REPLACEMENT = 0.632


@dataclass(frozen=True)
class Bootstrap:
    """Draws of units, which are rows or groups, from one or more strata."""

    strata: list[Array]
    size: int  # Of the draw from each stratum.
    replace: bool
    unit_of_row: Array | None

    @classmethod
    def of(cls, dataset: Dataset, max_samples: Any, replace: bool, balance: bool) -> Self:
        unit_of_row = None
        if balance and dataset.groups is not None:
            raise ValueError("balance_classes draws rows, and groups draws groups: choose one.")
        if balance and dataset.n_targets > 1:
            raise ValueError("balance_classes needs y to be one target. Use class_weight instead.")
        if not balance and (units := find_units(dataset)).max() + 1 < len(dataset):
            unit_of_row = units
        n_units = len(dataset) if unit_of_row is None else unit_of_row.max() + 1
        strata = [np.arange(n_units)]
        if balance:
            strata = [np.flatnonzero(dataset.y == label) for label in np.unique(dataset.y)]
        smallest = min(stratum.size for stratum in strata)
        if max_samples is None and not replace:
            max_samples = _SHARE_WITHOUT_REPLACEMENT
        size = max(1, count_of(max_samples, smallest * len(strata), "max_samples") // len(strata))
        return cls(strata, size, replace, unit_of_row)

    def counts(self, key: int) -> Array:
        """Return how often each row is drawn."""
        counts = np.empty(sum(stratum.size for stratum in self.strata), np.uint32)
        for number, stratum in enumerate(self.strata):
            drawn = np.zeros(stratum.size, np.uint32 if self.replace else bool)
            (_bootstrap if self.replace else choose)(derive(key, number), self.size, drawn)
            counts[stratum] = drawn
        return counts if self.unit_of_row is None else counts[self.unit_of_row]


@kernel
def _bootstrap(key: int, size: int, counts: Array) -> None:
    for draw in range(size):
        counts[U(below(key, draw, counts.size))] += 1
