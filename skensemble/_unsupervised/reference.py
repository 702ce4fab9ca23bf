"""Rows like a table's own that have no clusters: what its evidence is measured against."""

from typing import Any

import numpy as np
from scipy import sparse

from skensemble._runtime.jit import Array

_MAX_SOURCE_ROWS = 500


def without_clusters(points: Any, seed: int) -> Array:
    """Draw as many rows from one Gaussian with the same mean and covariance.

    Each is a random sum of the given rows. So the same seed gives matching rows for any other
    features of them. Flags stay flags, and are shuffled.
    """
    rng, n_rows = np.random.default_rng(seed), points.shape[0]
    table = _as_narrow_array(points)
    source = table[:: -(-n_rows // _MAX_SOURCE_ROWS)] - (mean := table.mean(axis=0))
    drawn = mean + rng.normal(size=(n_rows, len(source))) @ source / np.sqrt(len(source))
    n_values = 1 + np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0), axis=0)
    for columns in _flags_of_categories(table, np.flatnonzero(n_values == 2)):
        drawn[:, columns] = rng.permutation(table[:, columns])
    return drawn


def _as_narrow_array(points: Any) -> Array:
    """Give a table with more columns than rows as its principal coordinates, as far apart."""
    if not sparse.issparse(points) or points.shape[1] <= points.shape[0]:
        return points.toarray() if sparse.issparse(points) else np.asarray(points, float)
    variances, axes = np.linalg.eigh((points @ points.T).toarray())
    return axes * np.sqrt(variances.clip(0))


def _flags_of_categories(table: Array, two_valued: Array) -> list[list[int]]:
    """Group neighbouring flags that are never set together, as those of one category."""
    groups: list[list[int]] = []
    taken = np.ones(len(table), bool)
    for j in two_valued:
        is_set = table[:, j] > table[:, j].min()
        if (taken & is_set).any():
            groups.append([])
            taken = np.zeros(len(table), bool)
        groups[-1].append(j)
        taken |= is_set
    return groups
