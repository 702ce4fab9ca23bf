"""A fitted kernel ridge regression."""

from dataclasses import dataclass

import numpy as np

from skensemble._data.coordinates import Coordinates
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._runtime.elementary import exp
from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool, even_slices
from skensemble._runtime.vectors import filled, load, store

ROWS_PER_TASK = 512
_ROWS_AT_ONCE, _LANES = 20_000, 16


def gaussian_kernel(points: Array, centres: Array, gamma: float) -> Array:
    """Return exp(−γ |point − centre|²), with a row for each point.

    It does not go through BLAS, in which a row's last bit depends on the rows beside it.
    """
    by_axis = np.zeros((points.shape[1], len(centres) + -len(centres) % _LANES))
    by_axis[:, : len(centres)] = centres.T
    values = np.empty((len(points), by_axis.shape[1]))
    _fill_kernel(np.ascontiguousarray(points, float), by_axis, float(gamma), values)
    return values[:, : len(centres)]


@kernel
def _fill_kernel(points: Array, by_axis: Array, gamma: float, values: Array) -> None:
    for first in range(0, values.shape[1], _LANES):
        for row in range(len(points)):
            total = filled(load(values[row], first, _LANES), 0)
            for axis in range(len(by_axis)):
                gaps = load(by_axis[axis], first, _LANES) - points[row, axis]
                total = total + gaps * gaps
            store(values[row], first, total)
    for row in range(len(values)):
        for k in range(values.shape[1]):
            values[row, k] = exp(-gamma * values[row, k])


@dataclass(frozen=True)
class RBFExpansion:
    """The function Σ coefficient × exp(−γ |x − centre|²), with a row of coefficients per output."""

    gamma: float
    centres: Array
    coefficients: Array

    def __call__(self, points: Array, pool: ThreadPool) -> Array:
        def work(part: slice) -> Array:
            similarities = gaussian_kernel(points[part], self.centres, self.gamma)
            return np.einsum("nm,km->nk", similarities, self.coefficients)

        return np.vstack(pool.blocks(work, len(points), ROWS_PER_TASK))


@dataclass(frozen=True)
class KernelModel:
    encoder: DataEncoder
    coordinates: Coordinates
    mean: Array
    expansion: RBFExpansion
    sharpness: float = 1.0  # For classes, the inverse temperature of the softmax.

    def raw(self, rows: Dataset, pool: ThreadPool) -> Array:
        parts = even_slices(len(rows), -(-len(rows) // _ROWS_AT_ONCE))
        blocks = (self.coordinates.of(rows.matrix, rows.rows[part]) for part in parts)
        return self.mean + np.vstack([self.expansion(points, pool) for points in blocks])
