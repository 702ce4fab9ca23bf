"""Columns sorted once, for splits at exact thresholds."""

import itertools
from typing import NamedTuple

import numpy as np

from skensemble._data.bins import midpoint
from skensemble._data.matrix import Matrix, lower_bound
from skensemble._runtime.intrinsics import add_pair
from skensemble._runtime.jit import Array, S, U, inline, step
from skensemble._runtime.threads import ThreadPool


class SortedColumns(NamedTuple):
    """Each column's values in ascending order, with NaN last and without the zeros."""

    starts: Array
    rows: Array
    values: Array
    n_categories: Array  # -1 for a numeric column.

    @property
    def max_bins(self) -> int:
        """The most bins that `accumulate` can make of one column."""
        return max(int(np.diff(self.starts).max()) + 2, 256)

    def share(self, n_threads: int) -> list[tuple[int, int]]:
        """Give each thread a range of columns with about as many values."""
        work = self.starts + np.arange(self.starts.size)
        bounds = np.searchsorted(work, np.linspace(0, work[-1], n_threads + 1)).tolist()
        return list(itertools.pairwise(bounds))


def sort_columns(matrix: Matrix, n_categories: dict[int, int], pool: ThreadPool) -> SortedColumns:
    table = matrix.unwrap().tocsc() if matrix.is_sparse else matrix.unwrap()

    def sort(column: int) -> tuple[Array, Array]:
        if matrix.is_sparse:
            span = slice(*table.indptr[column : column + 2])
            values, places = table.data[span], table.indices[span]
        else:
            values, places = table[:, column], np.arange(matrix.n_rows)
        order = np.argsort(values)
        order = order[values[order] != 0]
        return places[order].astype(np.uint32), values[order]

    places, values = zip(*pool.each(sort, range(matrix.n_columns)))
    categories = np.array(
        [n_categories.get(column, -1) for column in range(matrix.n_columns)], np.int64
    )
    starts = np.cumsum([0, *map(len, places)])
    return SortedColumns(
        starts, np.concatenate(places), np.concatenate(values, dtype=float), categories
    )


@step
def accumulate(
    rows: Array,
    values: Array,
    n_categories: int,
    pairs: Array,
    totals: tuple[int, int],
    sums: Array,
    bin_values: Array,
) -> int:
    """Make a sorted column's cumulative histogram, a bin per value, and return its length.

    Zero always has a bin, which gets whatever of `totals` the listed rows do not hold.
    """
    present = values.size
    first = second = 0
    while present and values[present - 1] != values[present - 1]:
        present -= 1
        first, second = (
            first + pairs[U(2) * rows[present]],
            second + pairs[2 * S(rows[present]) + 1],
        )
    sums[0], sums[1] = first, second
    if n_categories >= 0:
        zero_bin, n_bins = 1, n_categories + 1
        for cell in range(2, 2 * n_bins):
            sums[cell] = 0
        for k in range(present):
            cell = U(2) * rows[k]
            add_pair(sums, U(2 * S(values[k]) + 2), pairs[cell], pairs[cell + U(1)])
        for cell in range(2, 2 * n_bins):
            sums[U(cell)] += sums[U(cell - 2)]
    else:
        negative = lower_bound(values, 0, present, 0.0)
        zero_bin = _run(rows[:negative], values, pairs, 0, sums, bin_values) + 1
        sums[2 * zero_bin], sums[2 * zero_bin + 1] = sums[2 * zero_bin - 2], sums[2 * zero_bin - 1]
        bin_values[zero_bin] = 0
        n_bins = (
            _run(rows[negative:present], values[negative:], pairs, zero_bin, sums, bin_values) + 1
        )
    first, second = totals[0] - sums[2 * n_bins - 2], totals[1] - sums[2 * n_bins - 1]
    if first or second:
        for b in range(zero_bin, n_bins):
            add_pair(sums, U(2 * b), first, second)
    return n_bins


@inline
def _run(
    rows: Array, values: Array, pairs: Array, last: int, sums: Array, bin_values: Array
) -> int:
    """Add bins after bin `last`, and return the new last one."""
    first, second, b, previous = sums[2 * last], sums[2 * last + 1], U(last), 0.0
    for k in range(rows.size):
        cell, value = U(2) * rows[k], values[k]
        b += U(value != previous)
        first, second, previous = first + pairs[cell], second + pairs[cell + U(1)], value
        sums[U(2) * b], sums[U(2) * b + U(1)], bin_values[b] = first, second, value
    return S(b)


@inline
def threshold_between(bin_values: Array, last_left: int, first_right: int, n_bins: int) -> float:
    """Cut halfway between two bins, or after all bins if only missing values go right."""
    if first_right == n_bins:
        return np.inf
    return midpoint(bin_values[last_left], bin_values[first_right])
