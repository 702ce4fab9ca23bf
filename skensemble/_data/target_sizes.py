"""How large a regression's targets usually are, and which lie far beyond that."""

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array

_HANDFUL = 0.002  # As a share of the rows.


def is_outlier(y: Array, typical: Array | None = None) -> Array:
    """Flag the targets that lie a hundred times as far from the median as nearly all others."""
    typical = y if typical is None else typical
    if y.ndim == 2:
        return np.column_stack([*map(is_outlier, y.T, typical.T)])
    median = np.median(typical)
    distance = abs(typical - median)
    if not distance.any():
        return np.zeros(y.size, bool)
    return abs(y - median) > 100 * np.quantile(distance[distance > 0], 0.9, method="lower")


def has_outlier(y: Array) -> Array:
    """Flag the rows in which any target `is_outlier`."""
    return is_outlier(y).reshape(len(y), -1).sum(axis=1) > 0


def without_outliers(dataset: Dataset) -> Dataset:
    """Return the rows that tell the targets' usual sizes."""
    flags = has_outlier(dataset.y)
    return dataset.take(~flags) if 0 < flags.sum() < flags.size else dataset


def target_sizes(dataset: Dataset) -> Array:
    """Return the units in which several targets count alike: their standard deviations.

    A handful of outliers are left out of that. More are what their target is about.
    """
    if dataset.n_classes or dataset.n_targets == 1:
        return np.ones(dataset.n_targets)
    flags, y = is_outlier(dataset.y), dataset.y
    flags &= flags.sum(axis=0) <= max(1, len(y) * _HANDFUL)
    return deviations(np.where(flags, np.median(y, axis=0), y), dataset.weight)


def deviations(columns: Array, weight: Array | None) -> Array:
    """Return each column's standard deviation, or 1 if it is constant."""
    centred = columns - columns[0]
    found = np.sqrt(np.average(np.square(centred - np.average(centred, 0, weight)), 0, weight))
    return np.where(found, found, 1.0)
