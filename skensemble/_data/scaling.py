"""From the matrix that trees read to numbers of like size without gaps, which suit any model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from skensemble._data.encoder import DataEncoder
from skensemble._data.matrix import Matrix
from skensemble._data.target_sizes import deviations, is_outlier
from skensemble._runtime.jit import Array

_ROBUST_LIMIT, _MAD_TO_DEVIATION = 6.0, 1.48
_LEAST_LIMIT = 10.0  # In standard deviations.


@dataclass(frozen=True)
class Scaling:
    """Its output is the scaled numbers, then flags for their gaps, then flags for categories."""

    numbers: Array  # Columns of the matrix.
    fills: Array  # For each of those: what stands for a gap,
    centres: Array
    scales: Array
    lows: Array  # and the range in which a scaled value is held.
    highs: Array
    flagged: Array  # Those of `numbers` that had gaps.
    categories: Array  # A row for each flag: a column, and a code or -1 for any other.

    @classmethod
    def learn(cls, matrix: Matrix, encoder: DataEncoder) -> Self:
        table, sizes = _by_column(matrix), encoder.n_categories
        numbers = [j for j in range(matrix.n_columns) if j not in sizes]
        found = np.array([_measure(_column(table, j), matrix.is_sparse) for j in numbers])
        *measures, has_gaps = found.reshape(-1, 6).T
        categories = [
            (j, code)
            for j, size in sorted(sizes.items())
            for code in [
                *range(size),
                *[-1] * (size > 0 and bool(np.isnan(_column(table, j)).any())),
            ]
        ]
        fills, centres, scales, lows, highs = map(np.ascontiguousarray, measures)
        columns, flags = np.array(numbers, np.intp), np.array(categories, np.intp).reshape(-1, 2)
        return cls(columns, fills, centres, scales, lows, highs, columns[has_gaps > 0], flags)

    @classmethod
    def of_numbers(cls, matrix: Matrix, rows: Array, columns: Array) -> Self:
        """Learn only to scale these numeric columns, from these rows."""
        measures = _measure_robustly(_block(matrix, rows, columns).T)
        return cls(columns, *measures, columns[:0], np.empty((0, 2), np.intp))

    def numbers_of(self, matrix: Matrix, rows: Array) -> Array:
        return self._scaled(_block(matrix, rows, self.numbers), slice(None))

    def apply(self, matrix: Matrix) -> Any:
        """A sparse matrix stays sparse, unless it was dense at `learn` and so is to be centred."""
        table = _by_column(matrix)
        is_sparse = matrix.is_sparse and not self.centres.any()
        table = table.toarray() if matrix.is_sparse and not is_sparse else table
        numbers = table[:, self.numbers].astype(float)
        if is_sparse:
            own = np.repeat(np.arange(self.numbers.size), np.diff(numbers.indptr))
            numbers.data = self._scaled(numbers.data, own)
        else:
            numbers = self._scaled(numbers, slice(None))
        flags = [np.isnan(_column(table, j)) for j in self.flagged]
        for j in np.unique(self.categories[:, 0]):
            codes = np.nan_to_num(_column(table, j), nan=-1)
            flags += [codes == code for code in self.categories[self.categories[:, 0] == j, 1]]
        if is_sparse:
            return sparse.hstack(
                [numbers, *(sparse.csc_array(f[:, None]) for f in flags)], "csr", float
            )
        return np.column_stack([numbers, *flags])

    def _scaled(self, values: Array, own: Any) -> Array:
        filled = np.where(np.isnan(values), self.fills[own], values)
        with np.errstate(over="ignore"):
            return ((filled - self.centres[own]) / self.scales[own]).clip(
                self.lows[own], self.highs[own]
            )


def _block(matrix: Matrix, rows: Array, columns: Array) -> Array:
    block = matrix.unwrap()[rows[:, None], columns].astype(float)
    return block.toarray() if matrix.is_sparse else block


def _by_column(matrix: Matrix) -> Any:
    return matrix.unwrap().tocsc() if matrix.is_sparse else matrix.unwrap()


def _column(table: Any, j: int) -> Array:
    return table[:, [j]].toarray()[:, 0] if sparse.issparse(table) else table[:, j]


def _measure(values: Array, keeps_zero: bool) -> tuple[Any, ...]:
    """Return a fill, centre, scale and limits that ignore outliers; and whether there are gaps."""
    usual = np.sort(values[np.isfinite(values)]).astype(float)
    usual = usual[~is_outlier(usual)] if usual.size else np.zeros(1)
    unit = abs(usual).max() or 1.0  # Lest squares overflow.
    centre = (
        0.0 if keeps_zero else (usual[0] / unit + (usual / unit - usual[0] / unit).mean()) * unit
    )
    scale = deviations(usual[:, None] / unit, None)[0] * unit
    limit = max(abs(usual / scale - centre / scale).max(), _LEAST_LIMIT)
    return np.median(usual), centre, scale, -limit, limit, np.isnan(values).any()


def _measure_robustly(columns: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The same by medians, so that it does not matter how far out a tail or a sentinel lies.

    As in a tree, a value beyond those that were seen counts as the last of them.
    """
    ordered = np.sort(columns.clip(-1e300, 1e300, order="C"))
    medians = _medians(ordered, 0.0)
    ordered -= medians[:, None]
    distances = np.sort(np.where(ordered, abs(ordered), np.nan))
    scales = _MAD_TO_DEVIATION * _medians(distances, 1 / _MAD_TO_DEVIATION)
    lows, highs = (
        end.reduce(ordered, 1, initial=0).clip(-_ROBUST_LIMIT * scales, _ROBUST_LIMIT * scales)
        for end in (np.fmin, np.fmax)
    )
    return medians, medians, scales, lows / scales, highs / scales


def _medians(ordered: Array, if_empty: float) -> Array:
    """Take sorted rows, whose gaps come last."""
    sizes, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
    return np.where(
        sizes, (ordered[each, (sizes - 1) // 2] + ordered[each, sizes // 2]) / 2, if_empty
    )
