"""Sums over a node's rows that need no full histogram: of a few columns, or at one cut each.

Cuts are applied to a *band* of columns at a time, each in its lane of a vector.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from skensemble._runtime.jit import Array, Record, U, inline, on_demand
from skensemble._runtime.vectors import count_lanes, filled, lane, load, store, where, with_lane
from skensemble._tree.histogram.cells import CELL, add_sums, field, sums_of

BAND = 16
COLUMNS_AT_ONCE = 4


class DenseRows(NamedTuple):
    """The bins and pairs of all rows. It is empty where the search cannot reach them."""

    bins: Array = np.empty(0, np.uint8)  # Of one thread's columns. Rows lie `width` apart.
    width: int = 0
    places: Array = np.empty(0, np.int64)  # Where in a row each of those columns is.
    pairs: Array = np.empty(0, CELL)


class Lanes(NamedTuple):
    """What is known of each column in a node, by its place in a row."""

    lowest: Array  # Of the bins that hold values. It is 0 if none does.
    highest: Array
    least: Array  # Of all bins, so 0 if there are missing values.
    cuts: Array
    up_to_cut: Array  # A row for each integer of a cell.
    missing: Array

    @classmethod
    def of(cls, n_columns: int, cell: Any) -> Self:
        size = n_columns + BAND
        return cls(
            *np.zeros((4, size), np.uint8), *np.zeros((2, cell.itemsize // 8, size), np.int64)
        )


@inline
def find_ranges(table: DenseRows, rows: Array, first: int, lanes: Lanes) -> None:
    """Fill `lowest`, `highest` and `least` for the band that starts at place `first`."""
    bins = table.bins[first:]
    highest = filled(load(bins, 0, BAND), 0)
    least = below_lowest = highest - 1  # Less one, the missing bin wraps round to the top.
    for row in rows:
        own = load(bins, row * table.width, BAND)
        highest, least = where(own > highest, own, highest), where(own > least, least, own)
        below_lowest = where(own - 1 > below_lowest, below_lowest, own - 1)
    store(lanes.lowest, first, below_lowest + 1)
    store(lanes.highest, first, highest)
    store(lanes.least, first, least)


@inline
def sum_up_to(
    table: DenseRows, rows: Array, node: Record, first: int, cuts: Array, out: Array
) -> None:
    """Sum, for each column of a band, the node's rows whose bin is at most its lane of `cuts`."""
    bins, pairs, like = table.bins[first:], table.pairs, load(out[0], first, BAND)
    totals = sums_of(node)
    for k in range(0, count_lanes(totals), 2):
        g, mass = filled(like, lane(totals, k)), filled(like, lane(totals, k + 1))
        for row in rows:
            is_right = load(bins, row * table.width, BAND) > cuts
            g = where(is_right, g - field(pairs, row, k), g)
            mass = where(is_right, mass - field(pairs, row, k + 1), mass)
        store(out[k], first, g)
        store(out[k + 1], first, mass)


@inline
def sums_at(out: Array, place: int, node: Record) -> Array:
    """Return what `sum_up_to` wrote for one column, as a cell's sums."""
    sums = sums_of(node)
    for k in range(count_lanes(sums)):
        sums = with_lane(sums, k, out[k, place])
    return sums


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
