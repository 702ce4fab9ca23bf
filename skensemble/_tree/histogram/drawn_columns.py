"""Histograms of a few columns, straight from a small node's rows."""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, U, on_demand
from skensemble._tree.histogram.cells import CELL, add_sums, sums_of

COLUMNS_AT_ONCE = 4


class DenseRows(NamedTuple):
    """The bins and pairs of all rows. It is empty where the search cannot reach them."""

    bins: Array = np.empty(0, np.uint8)  # Of one thread's columns. Rows lie `width` apart.
    width: int = 0
    places: Array = np.empty(0, np.int64)  # Where in a row each of those columns is.
    pairs: Array = np.empty(0, CELL)


@on_demand
def add_columns(table: DenseRows, rows: Array, columns: Array, histograms: Array) -> None:
    """Add the rows into a histogram for each of up to `COLUMNS_AT_ONCE` columns."""
    count, last = columns.size, columns.size - 1
    a, b = table.places[columns[0]], table.places[columns[min(1, last)]]
    c, d = table.places[columns[min(2, last)]], table.places[columns[last]]
    bins = table.bins[a:], table.bins[b:], table.bins[c:], table.bins[d:]
    for row in rows:
        start, sums = U(row * table.width), sums_of(table.pairs[row])
        for k in range(COLUMNS_AT_ONCE):
            if k < count:
                add_sums(histograms[k], U(bins[k][start]), sums)
