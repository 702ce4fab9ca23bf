"""Binned rows laid out for their readers: by row for histograms, by column for partitions."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skensemble._data.dataset import Binned
from skensemble._data.matrix import lower_bound
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, S, U, inline, kernel, on_demand, step
from skensemble._tree.histogram.bundles import RowFormat, Unbundling

#: Rows are read this many words at a time, so that many must follow the last one.
WORDS_AT_ONCE = 8

_NO_STARTS, _NO_INDICES, _NO_BYTES = (np.empty(0, t) for t in (np.int64, np.uint32, np.uint8))
_AHEAD = 32  # How many rows early a bin is asked for.


class ByRow(NamedTuple):
    words: Array  # If dense: four bytes to a word, and each row padded to whole words.
    offsets: Array  # Where each byte's cells start in a histogram.
    unbundling: Unbundling = Unbundling()
    starts: Array = _NO_STARTS  # If sparse: CSR row starts, and each stored value's histogram cell.
    cells: Array = _NO_INDICES

    @classmethod
    def of(cls, binned: Binned, rows: Array, row_format: RowFormat) -> Self:
        """Copy the bins of `rows`, in that order. Sparse ones cannot be bundled."""
        if binned.matrix.is_sparse:
            csr = _sparse_codes(binned)[rows][:, row_format.columns]
            cells = row_format.offsets[csr.indices] + csr.data.astype(np.uint32)
            return cls(
                _NO_INDICES, row_format.offsets, Unbundling(), csr.indptr.astype(np.int64), cells
            )
        words = as_words(binned.codes, binned.matrix.n_columns, rows, row_format)
        return cls(words, row_format.offsets, row_format.unbundling)


class ByColumn(NamedTuple):
    dense: Array  # If sparse: room to unpack one column, which each thread needs for itself.
    row_step: int  # A dense bin is at row * row_step + column * column_step.
    column_step: int
    starts: Array = _NO_STARTS  # If sparse: CSC arrays.
    rows: Array = _NO_INDICES
    codes: Array = _NO_BYTES
    zero_bins: Array = _NO_BYTES

    @classmethod
    def of(cls, binned: Binned, rows: Array) -> Self:
        """Copy the bins of `rows`, in that order."""
        if binned.matrix.is_sparse:
            csc = _sparse_codes(binned)[rows].tocsc()
            arrays = csc.indptr.astype(np.int64), csc.indices.astype(np.uint32), csc.data
            return cls(np.empty(rows.size, np.uint8), 1, 0, *arrays, binned.bins.zero_bins)
        dense = np.empty(rows.size * binned.matrix.n_columns, np.uint8)
        _copy_columns(binned.codes, binned.matrix.n_columns, rows, dense)
        return cls(dense, 1, rows.size)

    @classmethod
    def within(cls, by_row: ByRow) -> Self:
        """Read the columns of dense rows where they lie: slower, but in no more memory."""
        return cls(by_row.words.view(np.uint8), by_row.offsets.size, 1)

    def for_another_thread(self) -> Self:
        return self._replace(dense=np.empty_like(self.dense)) if self.starts.size else self


def as_words(codes: Array, width: int, rows: Array, row_format: RowFormat) -> Array:
    """Lay out the bins of some rows, which lie `width` apart in `codes`."""
    words = np.zeros(rows.size * row_format.offsets.size // 4 + WORDS_AT_ONCE, "<u4")
    _copy_rows(codes, width, rows, row_format, words.view(np.uint8))
    return words


def _sparse_codes(binned: Binned) -> sparse.csr_array:
    matrix = binned.matrix
    shape = matrix.n_rows, matrix.n_columns
    return sparse.csr_array((binned.codes, matrix.columns, matrix.starts), shape)


@kernel
def _copy_rows(codes: Array, width: int, rows: Array, row_format: RowFormat, out: Array) -> None:
    columns, places, strides, sizes, copies, _, _ = row_format
    for k in range(rows.size):
        prefetch(codes, U(rows[min(k + _AHEAD, rows.size - 1)] * width))
        source, target = codes[rows[k] * width :], out[k * sizes.size :]
        for place in range(sizes.size):
            target[place] = sizes[place] * (k & (copies[place] - 1))
        for column in range(columns.size):
            target[U(places[column])] += source[U(columns[column])] * strides[column]


@kernel
def _copy_columns(codes: Array, width: int, rows: Array, out: Array) -> None:
    for first in range(0, rows.size, 256):
        block = rows[first : first + 256]
        for row in block:
            prefetch(codes, U(row * width))
        for column in range(width):
            for k in range(block.size):
                out[U(column * rows.size + first + k)] = codes[U(block[k] * width + column)]


@inline
def locate_column(columns: ByColumn, feature: int, rows: Array) -> int:
    """Return where in `columns.dense` the feature starts, which then holds at least `rows`."""
    if columns.starts.size:
        _unpack(columns, S(feature), rows)
    return S(feature) * columns.column_step


@on_demand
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
def partition_rows(
    column: Array,
    row_step: int,
    split_bin: int,
    missing_left: int,
    category_set: Array,
    rows: Array,
    spare: Array,
) -> int:
    """Move the rows that go left to the front, keeping their order, and count them.

    A `split_bin` of -1 means that `category_set` decides.
    """
    left = U(0)
    shift, last = U(missing_left - 1), U(split_bin + missing_left - 1)
    for k in range(rows.size):
        row = rows[k]
        if row_step == 1:
            code = column[row]
        else:
            prefetch(column, rows[U(min(k + 2 * _AHEAD, rows.size - 1))] * U(row_step))
            code = column[row * U(row_step)]
        if split_bin < 0:
            goes_left = U(category_set[code >> U(3)] >> (code & U(7))) & U(1)
        else:  # A shift of -1 wraps the missing bin round to the top.
            goes_left = U(U(code) + shift <= last)
        rows[left] = spare[U(k) - left] = row
        left += goes_left
    for k in range(U(rows.size) - left):
        rows[left + k] = spare[k]
    return S(left)
