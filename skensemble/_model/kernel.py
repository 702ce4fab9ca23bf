"""A fitted kernel ridge regression."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from skensemble._data.coordinates import Coordinates
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import even_slices

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class RBFExpansion:
    """The function Σ coefficient × exp(−γ |x − centre|²), with a row of coefficients per output."""

    gamma: float
    centres: Array
    coefficients: Array

    def __call__(self, points: Array) -> Array:
        # Not through BLAS, in which a row's last bit depends on the rows beside it.
        kernel = np.exp(-self.gamma * cdist(points, self.centres, "sqeuclidean"))
        return np.einsum("nm,km->nk", kernel, self.coefficients)


@dataclass(frozen=True)
class KernelModel:
    encoder: DataEncoder
    coordinates: Coordinates
    mean: Array
    expansion: RBFExpansion
    sharpness: float = 1.0  # For classes, the inverse temperature of the softmax.

    def raw(self, rows: Dataset) -> Array:
        parts = even_slices(len(rows), -(-len(rows) // _ROWS_AT_ONCE))
        blocks = (self.coordinates.of(rows.matrix, rows.rows[part]) for part in parts)
        return self.mean + np.vstack([*map(self.expansion, blocks)])
