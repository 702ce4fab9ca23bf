"""A table's rows as points, between which distances mean something.

As in a tree, only the order of a column's values counts: not their unit, nor how far off some lie.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from skensemble._data.bins import Bins
from skensemble._data.categories import MAX_FLAGGED
from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._runtime.jit import Array

_MAX_AXES = 256


@dataclass(frozen=True)
class Coordinates:
    """Each axis gives a place to every bin of one column."""

    columns: list[int]
    edges: list[Array]
    places: list[Array]

    @classmethod
    def learn(cls, dataset: Dataset, bins: Bins, targets: Array) -> Self:
        """Of a very wide table, keep the axes that covary most with the centred `targets`."""

        def candidates() -> Iterator[tuple[float, int, Array, Array]]:
            columns = range(dataset.matrix.n_columns)
            for j, values in zip(columns, _read(dataset.matrix, dataset.rows, columns)):
                edges = bins.edges[bins.starts[j] + 1 : bins.starts[j + 1]]
                codes = _bin(values, edges)
                counts = np.bincount(codes, minlength=edges.size + 2)
                for places in _axes(counts, bins.categorical[j]):
                    yield np.square(places[codes] @ targets).sum(), j, edges, places

        axes = heapq.nlargest(_MAX_AXES, candidates(), key=lambda axis: axis[0])
        return cls([a[1] for a in axes], [a[2] for a in axes], [a[3] for a in axes])

    def of(self, matrix: Matrix, rows: Array) -> Array:
        points, edges = (
            np.empty((len(self.columns), rows.size)),
            dict(zip(self.columns, self.edges)),
        )
        for j, values in zip(edges, _read(matrix, rows, list(edges))):
            codes = _bin(values, edges[j])
            for k in np.flatnonzero(np.equal(self.columns, j)):
                points[k] = self.places[k][codes]
        return points.T.copy()


def _axes(counts: Array, is_categorical: bool) -> list[Array]:
    """Flag each common level; or give numbers their normal scores, and flag the missing ones."""
    if np.count_nonzero(counts) < 2:
        return []
    flagged = np.argsort(-counts, kind="stable")[:MAX_FLAGGED] if is_categorical else [0]
    axes = [(np.arange(counts.size) == b).astype(float) for b in flagged if counts[b]]
    below = np.append(0, np.cumsum(counts[1:]))
    usual = counts.argmax() if is_categorical else np.searchsorted(below, below[-1] / 2)
    if not is_categorical and np.count_nonzero(counts[1:]) > 1:
        scores = ndtri((below - np.append(0, counts[1:]) / 2 + 0.5) / (below[-1] + 1))
        scores[0] = scores[usual]
        scores -= np.average(scores, weights=counts)
        axes.append(scores / np.sqrt(np.average(scores**2, weights=counts)))
    for places in axes if not counts[0] else ():  # A first missing value is like the usual one.
        places[0] = places[usual]
    return axes


def _bin(values: Array, edges: Array) -> Array:
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)


def _read(matrix: Matrix, rows: Array, columns: list[int] | range) -> Iterator[Array]:
    if not matrix.is_sparse:
        return (matrix.unwrap()[rows, j] for j in columns)
    table = matrix.unwrap()[rows].tocsc()
    return (table[:, [j]].toarray().ravel() for j in columns)
