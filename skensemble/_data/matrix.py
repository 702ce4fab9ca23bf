"""A table of numbers as kernels read it: dense or sparse, single or double, never copied."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skensemble._runtime.jit import Array, S, U, inline, kernel
from skensemble._runtime.seeds import mix


def frozen(array: Any, dtype: Any) -> Array:
    """Return a contiguous read-only view, the one form of users' data that kernels compile for."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


_NO_SINGLES, _NO_DOUBLES = frozen([], np.float32), frozen([], np.float64)
_NO_STARTS, _NO_COLUMNS = frozen([], np.int64), frozen([], np.int32)


class Matrix(NamedTuple):
    """One type for every layout, so that a kernel compiles once. Unused arrays are empty.

    NaN is missing, and a category is the position among its column's categories.
    """

    n_rows: int
    n_columns: int
    singles: Array
    doubles: Array
    row_step: int  # A dense value is at row * row_step + column * column_step.
    column_step: int
    starts: Array  # Sparse values are in CSR form.
    columns: Array

    @classmethod
    def of(cls, X: Any) -> "Matrix":
        """Wrap a numeric array or sparse matrix."""
        n_rows, n_columns = map(int, X.shape)
        starts, columns, steps = _NO_STARTS, _NO_COLUMNS, (n_columns, 1)
        if sparse.issparse(X):
            X = sparse.csr_array(X)
            if not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
            starts, columns, flat = frozen(X.indptr, np.int64), frozen(X.indices, np.int32), X.data
        elif X.flags.f_contiguous:
            flat, steps = X.ravel("F"), (1, n_rows)
        else:
            flat = X.ravel()
        if flat.dtype == np.float32:
            values = frozen(flat, np.float32), _NO_DOUBLES
        else:
            values = _NO_SINGLES, frozen(flat, np.float64)
        return cls(n_rows, n_columns, *values, *steps, starts, columns)

    @classmethod
    def blank(cls, n_rows: int, n_columns: int) -> "Matrix":
        """Stand in for a dense table of which only the bins are kept. It cannot be unwrapped."""
        gap = frozen([np.nan], np.float32)
        return cls(n_rows, n_columns, gap, _NO_DOUBLES, 0, 0, _NO_STARTS, _NO_COLUMNS)

    @property
    def is_blank(self) -> bool:
        return self.row_step == self.column_step == 0

    @property
    def is_sparse(self) -> bool:
        return self.starts.size > 0

    @property
    def n_stored(self) -> int:
        return self.columns.size if self.is_sparse else self.n_rows * self.n_columns

    def unwrap(self) -> Any:
        """Return the same memory as an array or a CSR array."""
        flat = self.singles if self.singles.size else self.doubles
        shape = self.n_rows, self.n_columns
        if self.is_sparse:
            return sparse.csr_array((flat, self.columns, self.starts), shape)
        return flat.reshape(shape, order="C" if self.row_step == self.n_columns else "F")


def columns_of(matrix: Matrix, rows: Array, columns: Iterable[int]) -> Iterator[Array]:
    """Yield some rows of each of these columns, as a dense array."""
    table = matrix.unwrap()
    if not matrix.is_sparse:
        return (table[:, j][rows] for j in columns)
    by_column = table[rows].T.tocsr()
    return (by_column[j : j + 1].toarray()[0] for j in columns)


@inline
def stored(matrix: Matrix, position: int) -> float:
    if matrix.singles.size:
        return np.float64(matrix.singles[U(position)])
    return matrix.doubles[U(position)]


@inline
def lower_bound(ascending: Array, start: int, stop: int, value: float) -> int:
    """Return the first position in ``[start, stop)`` that holds at least `value`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ascending[U(middle)] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def value_at(matrix: Matrix, row: int, column: int) -> float:
    if matrix.starts.size == 0:
        return stored(matrix, S(row) * matrix.row_step + S(column) * matrix.column_step)
    stop = matrix.starts[S(row) + 1]
    position = lower_bound(matrix.columns, matrix.starts[row], stop, column)
    if position < stop and matrix.columns[position] == column:
        return stored(matrix, position)
    return 0.0


@inline
def _hash_cell(value: float, column: int) -> int:
    if value == 0:  # Sparse rows skip their zeros.
        return U(0)
    bits = np.float64(value).view(np.uint64) if value == value else U(1)
    return mix(bits ^ (bits >> U(32)), column)


@kernel
def hash_rows(matrix: Matrix, rows: Array, hashes: Array) -> None:
    """Give equal rows equal hashes, whatever the layout and precision that hold them."""
    for k in range(rows.size):
        row, total = rows[k], U(0)
        if matrix.starts.size:
            for position in range(matrix.starts[row], matrix.starts[row + 1]):
                total += _hash_cell(stored(matrix, position), S(matrix.columns[position]))
        else:
            for column in range(matrix.n_columns):
                position = row * matrix.row_step + column * matrix.column_step
                total += _hash_cell(stored(matrix, position), column)
        hashes[k] = mix(total, 0)
