"""Columns sorted once, for splits at exact thresholds."""

import itertools
from typing import NamedTuple

import numpy as np

from skensemble._data.matrix import Matrix, lower_bound
from skensemble._runtime.jit import Array, S, U, inline, step
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.histogram.cells import (
    add_to,
    copy_cell,
)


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
            values, rows = table.data[span], table.indices[span]
        else:
            values, rows = table[:, column], np.arange(matrix.n_rows)
        order = np.argsort(values)
        order = order[values[order] != 0]
        return rows[order].astype(np.uint32), values[order]

    rows, values = zip(*pool.each(sort, range(matrix.n_columns)))
    categories = np.array(
        [n_categories.get(column, -1) for column in range(matrix.n_columns)], np.int64
    )
    starts = np.cumsum([0, *map(len, rows)])
    return SortedColumns(
        starts, np.concatenate(rows), np.concatenate(values, dtype=float), categories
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
    g = mass = 0
    while present and values[present - 1] != values[present - 1]:
        present -= 1
        g, mass = g + pairs[rows[present]].g, mass + pairs[rows[present]].mass
    sums[0].g, sums[0].mass = g, mass
    if n_categories >= 0:
        zero_bin, n_bins = 1, n_categories + 1
        for b in range(1, n_bins):
            sums[b].g = sums[b].mass = 0
        for k in range(present):
            add_to(sums, S(values[k]) + 1, pairs[rows[k]].g, pairs[rows[k]].mass)
        for b in range(1, n_bins):
            add_to(sums, b, sums[U(b - 1)].g, sums[U(b - 1)].mass)
    else:
        negative = lower_bound(values, 0, present, 0.0)
        zero_bin = _run(rows[:negative], values, pairs, 0, sums, bin_values) + 1
        copy_cell(sums, zero_bin, sums, zero_bin - 1)
        bin_values[zero_bin] = 0
        positive = rows[negative:present]
        n_bins = _run(positive, values[negative:], pairs, zero_bin, sums, bin_values) + 1
    g, mass = totals[0] - sums[n_bins - 1].g, totals[1] - sums[n_bins - 1].mass
    if g or mass:
        for b in range(zero_bin, n_bins):
            add_to(sums, b, g, mass)
    return n_bins


@inline
def _run(
    rows: Array, values: Array, pairs: Array, last: int, sums: Array, bin_values: Array
) -> int:
    """Add bins after bin `last`, and return the new last one."""
    g, mass, b, previous = sums[last].g, sums[last].mass, U(last), 0.0
    for k in range(rows.size):
        pair, value = pairs[rows[k]], values[k]
        b += U(value != previous)
        g, mass, previous = g + pair.g, mass + pair.mass, value
        sums[b].g, sums[b].mass, bin_values[b] = g, mass, value
    return S(b)
