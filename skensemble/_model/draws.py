"""Draws of rows or columns for the members of a bagged ensemble, each from its member's key."""

from dataclasses import dataclass

import numpy as np

from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.seeds import below, choose, derive

MOST_DRAWS = 2**31


@dataclass(frozen=True)
class Draws:
    """Draws of units, which are rows, groups or columns, from one or more strata."""

    strata: list[Array]
    size: int  # Of the draw from each stratum.
    replace: bool
    unit_of_row: Array | None = None  # -1 for a row that is never drawn.

    def __post_init__(self) -> None:
        if not (self.size <= MOST_DRAWS and all(stratum.size for stratum in self.strata)):
            raise ValueError(f"A member draws at most {MOST_DRAWS} rows, from at least one.")

    def counts(self, key: int) -> Array:
        """Return how often each row is drawn."""
        counts = np.zeros(sum(stratum.size for stratum in self.strata) + 1, np.uint32)
        for number, stratum in enumerate(self.strata):
            drawn = np.zeros(stratum.size, np.uint32 if self.replace else bool)
            (_bootstrap if self.replace else choose)(derive(key, number), self.size, drawn)
            counts[stratum] = drawn
        return counts[:-1] if self.unit_of_row is None else counts[self.unit_of_row]


@kernel
def _bootstrap(key: int, size: int, counts: Array) -> None:
    for draw in range(size):
        counts[U(below(key, draw, counts.size))] += 1
