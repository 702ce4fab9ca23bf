"""Sums over a node's rows at one cut in each column, which is all that a random threshold needs.

Cuts are applied to a *band* of columns at a time, each in its lane of a vector. Which of some
cuts a row passes is its *pattern*. Adding the row to its pattern's cell serves all those columns.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from skensemble._runtime.compiler import has_feature
from skensemble._runtime.jit import Array, Record, U, inline, step
from skensemble._runtime.vectors import (
    as_bits,
    count_lanes,
    filled,
    lane,
    load,
    store,
    where,
    with_lane,
)
from skensemble._tree.histogram.cells import (
    add_sums,
    field,
    is_wide,
    set_sums,
    sums_of,
    zeroed_cells,
)
from skensemble._tree.histogram.drawn_columns import DenseRows

BAND, _HALF_BAND = 32, 16
# A pattern has 4 bits from so many rows on, and then 8. Longer ones take longer to sum up.
_ROWS_FOR_4_BITS, _ROWS_FOR_8_BITS = 12, 200
_HAS_MASKS = has_feature("avx512f")  # Then one instruction adds a number to any of eight lanes.


class Lanes(NamedTuple):
    """What is known of each column in a node, by its place in a row."""

    lowest: Array  # Of the bins that hold values. It is 0 if none does.
    highest: Array
    least: Array  # Of all bins, so 0 if there are missing values.
    cuts: Array
    zeros: Array  # The cuts that pass only missing values.
    up_to_cut: Array  # A row for each integer of a cell.
    missing: Array
    patterns: Array  # Zeros between uses.

    @classmethod
    def of(cls, n_columns: int, cell: Any) -> Self:
        size = n_columns + BAND
        bins, sums = (
            np.zeros((5, size), np.uint8),
            np.zeros((2, cell.itemsize // 8, size), np.int64),
        )
        return cls._make([*bins, *sums, zeroed_cells(BAND // 8 * 256, cell=cell)])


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


@step
def sum_up_to(
    table: DenseRows,
    rows: Array,
    node: Record,
    first: int,
    count: int,
    cuts: Array,
    patterns: Array,
    out: Array,
) -> None:
    """For `count` places from `first` on, sum the node's rows whose bin is at most their cut."""
    if rows.size < _ROWS_FOR_4_BITS or (_HAS_MASKS and not is_wide(node)):
        for start in range(first, first + count, _HALF_BAND):
            _sum_in_lanes(table, rows, node, start, load(cuts, start, _HALF_BAND), out)
    elif rows.size < _ROWS_FOR_8_BITS:
        _sum_by_pattern(table, rows, first, count, load(cuts, first, BAND), 4, patterns, out)
    else:
        _sum_by_pattern(table, rows, first, count, load(cuts, first, BAND), 8, patterns, out)


@inline
def _sum_in_lanes(
    table: DenseRows, rows: Array, node: Record, first: int, cuts: Array, out: Array
) -> None:
    bins, pairs, like = table.bins[first:], table.pairs, load(out[0], first, _HALF_BAND)
    totals = sums_of(node)
    for k in range(0, count_lanes(totals), 2):
        g, mass = filled(like, lane(totals, k)), filled(like, lane(totals, k + 1))
        for row in rows:
            is_right = load(bins, row * table.width, _HALF_BAND) > cuts
            g = where(is_right, g - field(pairs, row, k), g)
            mass = where(is_right, mass - field(pairs, row, k + 1), mass)
        store(out[k], first, g)
        store(out[k + 1], first, mass)


@inline
def _sum_by_pattern(
    table: DenseRows,
    rows: Array,
    first: int,
    count: int,
    cuts: Array,
    n_bits: int,
    patterns: Array,
    out: Array,
) -> None:
    bins, size = table.bins[first:], 1 << n_bits
    for row in rows:
        are_left = as_bits(load(bins, row * table.width, BAND) <= cuts)
        sums = sums_of(table.pairs[row])
        for k in range(BAND // n_bits):
            if k * n_bits < count:
                add_sums(patterns, U(k * size) + (are_left >> U(k * n_bits) & U(size - 1)), sums)
    nothing = filled(sums_of(patterns[0]), 0)
    for k in range((count + n_bits - 1) // n_bits):
        cells = patterns[k * size :]
        for bit in range(n_bits - 1, -1, -1):  # Sum the cells that have it, and fold it away.
            total = nothing
            for low in range(U(1 << bit)):
                sums = sums_of(cells[low + U(1 << bit)])
                set_sums(cells[low + U(1 << bit)], nothing)
                add_sums(cells, low, sums)
                total = total + sums
            for j in range(count_lanes(total)):
                out[j, U(first + k * n_bits + bit)] = lane(total, j)
        set_sums(cells[0], nothing)


@inline
def sums_at(out: Array, place: int, node: Record) -> Array:
    """Return what `sum_up_to` wrote for one column, as a cell's sums."""
    sums = sums_of(node)
    for k in range(count_lanes(sums)):
        sums = with_lane(sums, k, out[k, place])
    return sums
