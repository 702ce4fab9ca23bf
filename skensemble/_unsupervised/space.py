"""A table's rows as points, among which a gap is a sign of clusters and not of the encoding."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.impute import KNNImputer

from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._data.scaling import Scaling
from skensemble._model.consensus import Space, as_points
from skensemble._model.encoding import Encoding
from skensemble._runtime.jit import Array

_MAX_COLUMNS = 1000  # A wider table may stay sparse, so its points are left as they are.
_LEAST_FACTOR = 0.01


def space_of(sample: Dataset, seed: int) -> tuple[Space, Any]:
    """Also return the rows' points, in which a missing number is that of the nearest row."""
    assert sample.encoder
    matrix = sample.by_column().matrix
    is_wide = matrix.n_columns > _MAX_COLUMNS
    if matrix.is_sparse and not is_wide:
        matrix = Matrix.of(matrix.unwrap().toarray())
    encoding = Encoding(sample.encoder, Scaling.learn(matrix, sample.encoder))
    points = encoding.apply(matrix)
    if not points.shape[1]:
        raise ValueError("X has nothing to cluster by: its columns hold identifiers or free text.")
    if is_wide:
        return Space(encoding, None), as_points(points)
    space = Space(encoding, _factors(points, encoding))
    return space, as_points(_filled(space.points(matrix), seed))


def _filled(points: Array, seed: int) -> Array:
    """A faint random column breaks ties, or rows that tell nothing would all land on one spot."""
    faint = 1e-3 * np.random.default_rng(seed).random(len(points))
    imputer = KNNImputer(n_neighbors=1, keep_empty_features=True).set_output(transform="default")
    return imputer.fit_transform(np.column_stack([points, faint]))[:, :-1]


def _factors(points: Array, encoding: Encoding) -> Array:
    """A flag or a part of a date would split any table, so it counts as far as it is related.

    That is its highest correlation, beyond chance, with what comes from another column of X.
    """
    scaling = encoding.scaling
    assert scaling
    sources = np.concatenate([scaling.numbers, scaling.flagged, scaling.categories[:, 0]])
    origins = np.array([origin[0] for origin in encoding.encoder.origins])[sources]
    is_flag = (_steps(points) == (ranges := np.ptp(points, axis=0))) & (ranges > 0)
    is_doubted = is_flag | (sources >= encoding.encoder.n_columns)

    units = points - points.mean(axis=0)
    units /= np.where(ranges > 0, np.linalg.norm(units, axis=0), np.inf)
    squares = (units[:, is_doubted].T @ units) ** 2 * (origins[is_doubted, None] != origins)
    chance = 2 * math.log(100 * origins.size) / len(points)
    factors = np.ones(origins.size)
    factors[is_doubted] = np.sqrt((squares.max(axis=1) - chance).clip(_LEAST_FACTOR**2))
    is_boolean = is_flag & (np.arange(origins.size) < scaling.numbers.size)
    factors[is_boolean] *= math.sqrt(2) / ranges[is_boolean]  # As far apart as two categories.
    return factors


def dithered(points: Any, seed: int) -> Any:
    """Spread each value over the usual step between a column's values, as if it was rounded."""
    if sparse.issparse(points) or points.shape[1] > _MAX_COLUMNS:
        return points
    return points + _steps(points) * np.random.default_rng(seed).uniform(-0.5, 0.5, points.shape)


def _steps(points: Array) -> Array:
    gaps = (np.sort(np.diff(np.unique(column))) for column in points.T)
    return np.array([own[(own.size - 1) // 2] if own.size else 0.0 for own in gaps])
