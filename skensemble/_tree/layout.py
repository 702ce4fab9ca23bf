"""Binned rows laid out for their readers: by row for histograms, by column for partitions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skensemble._data.matrix import Matrix, lower_bound
from skensemble._data.sample import Binned
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, S, U, inline, kernel, step


class ByRow(NamedTuple):
    words: Array  # If dense: four columns to a word, and each row padded to whole words.
    offsets: Array  # Where each column starts in a histogram. The padding adds to a spare bin.
    starts: Array  # If sparse: CSR row starts, and each stored value's histogram cell.
    cells: Array


class ByColumn(NamedTuple):
    dense: Array  # If sparse: room to unpack one column, which each thread needs for itself.
    n_rows: int
    starts: Array  # If sparse: CSC arrays.
    rows: Array
    codes: Array
    zero_bins: Array

    def for_another_thread(self) -> "ByColumn":
        return self._replace(dense=np.empty_like(self.dense)) if self.starts.size else self


def lay_out(binned: Binned, matrix: Matrix, rows: Array) -> tuple[ByRow, ByColumn]:
    """Copy the bins of `rows`, in that order, into both layouts."""
    width, zero_bins = -(-matrix.n_columns // 4) * 4, binned.bins.zero_bins
    offsets = 2 * binned.bins.starts.take(np.arange(width), mode="clip").astype(np.uint32)
    no_starts, no_indices, no_bytes = (np.empty(0, t) for t in (np.int64, np.uint32, np.uint8))
    if not matrix.is_sparse:
        by_row = np.zeros(rows.size * width, np.uint8)
        by_column = np.empty(rows.size * matrix.n_columns, np.uint8)
        _gather(binned.codes, rows, by_row, by_column)
        return (
            ByRow(by_row.view("<u4").astype(np.uint32, copy=False), offsets, no_starts, no_indices),
            ByColumn(by_column, rows.size, no_starts, no_indices, no_bytes, zero_bins),
        )
    shape = matrix.n_rows, matrix.n_columns
    csr = sparse.csr_array((binned.codes, matrix.columns, matrix.starts), shape)[rows]
    cells = offsets[csr.indices] + 2 * csr.data.astype(np.uint32)
    csc = csr.tocsc()
    columns = csc.indptr.astype(np.int64), csc.indices.astype(np.uint32), csc.data
    return (
        ByRow(no_indices, offsets, csr.indptr.astype(np.int64), cells),
        ByColumn(np.empty(rows.size, np.uint8), rows.size, *columns, zero_bins),
    )


@kernel
def _gather(codes: Array, rows: Array, by_row: Array, by_column: Array) -> None:
    n_rows = rows.size
    width, padded = by_column.size // max(n_rows, 1), by_row.size // max(n_rows, 1)
    for first in range(0, n_rows, 256):
        last = min(first + 256, n_rows)
        for k in range(first, last):
            prefetch(codes, U(rows[min(k + 16, n_rows - 1)] * width))
            source = rows[k] * width
            for column in range(width):
                by_row[U(k * padded + column)] = codes[U(source + column)]
        for column in range(width):
            for k in range(first, last):
                by_column[U(column * n_rows + k)] = by_row[U(k * padded + column)]


@inline
def locate_column(columns: ByColumn, feature: int, rows: Array) -> int:
    """Return p such that ``columns.dense[p + row]`` is the feature's bin for each of `rows`."""
    if columns.starts.size == 0:
        return S(feature) * columns.n_rows
    _unpack(columns, S(feature), rows)
    return 0


@step
def _unpack(columns: ByColumn, feature: int, rows: Array) -> None:
    start, stop = columns.starts[feature], columns.starts[feature + 1]
    zero_bin = columns.zero_bins[feature]
    for row in rows:
        columns.dense[row] = zero_bin
    if stop - start < 16 * rows.size:
        for k in range(start, stop):
            columns.dense[columns.rows[U(k)]] = columns.codes[U(k)]
    else:  # A small node looks its rows up rather than read the whole column.
        for row in rows:
            k = lower_bound(columns.rows, start, stop, row)
            if k < stop and columns.rows[k] == row:
                columns.dense[row] = columns.codes[k]


@step
def partition(
    column: Array, cut: int, missing_left: int, level_set: Array, rows: Array, spare: Array
) -> int:
    """Move the rows that go left to the front, keeping their order, and count them.

    A `cut` of -1 means that `level_set` decides.
    """
    left = right = U(0)
    shift, last = np.uint8(missing_left - 1), np.uint8(cut + missing_left - 1)
    for k in range(rows.size):
        row = rows[k]
        code = column[row]
        if cut < 0:
            goes_left = U(level_set[code >> U(3)] >> (code & U(7))) & U(1)
        else:  # A shift of 255 wraps the missing bin round to the top.
            goes_left = U(np.uint8(code + shift) <= last)
        rows[left] = spare[right] = row
        left += goes_left
        right += U(1) - goes_left
    for k in range(right):
        rows[left + k] = spare[k]
    return S(left)
