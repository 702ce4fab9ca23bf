"""A fitted consensus: base clusterings, and what each of their clusters says of the final ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.matrix import Matrix
from skensemble._model.encoding import Encoding
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.threads import ThreadPool

_ROWS_AT_ONCE = 2048


def as_points(X: Any) -> Any:
    """Return what reaches a clusterer as an array or a CSR array."""
    points = check_array(X, accept_sparse="csr", dtype=float, order="C")
    if not sparse.issparse(points):
        return points
    indices = (own.astype(np.int32) for own in (points.indices, points.indptr))  # For k-means.
    return sparse.csr_array((points.data, *indices), points.shape)


@dataclass(frozen=True)
class Space:
    """The output of a `TableEncoder`, in which the default runs measure distances."""

    encoding: Encoding
    factors: Array | None  # For each column. With these, missing numbers stay missing.

    def points(self, matrix: Matrix) -> Any:
        if self.factors is None:
            return as_points(self.encoding.apply(matrix))
        table = matrix.unwrap().toarray() if matrix.is_sparse else matrix.unwrap()
        points = self.encoding.apply(Matrix.of(table)) * self.factors
        assert self.encoding.scaling
        points[np.nonzero(np.isnan(table[:, self.encoding.scaling.numbers]))] = np.nan
        return points


@dataclass(frozen=True)
class Prototypes:
    """Gives a row the labels of the nearest point, by the columns in which it has no gap."""

    centre: Array  # It is taken off, so that large coordinates do not round the distances.
    points: Any
    labels: Array  # Points × runs.

    @classmethod
    def of(cls, points: Any, labels: Array) -> Self:
        if sparse.issparse(points):
            return cls(np.zeros(points.shape[1]), points, labels)
        return cls(centre := points.mean(axis=0), points - centre, labels)

    def predict(self, X: Any) -> Array:
        squares = (self.points * self.points).sum(axis=1)
        if sparse.issparse(X):
            products = X @ self.points.T - (self.points @ self.centre + squares / 2)
        elif (gaps := np.isnan(X)).any():
            products = np.where(gaps, 0, X - self.centre) @ self.points.T
            products += (gaps @ (self.points * self.points).T - squares) / 2
        else:
            products = (X - self.centre) @ self.points.T
            products -= squares / 2
        return self.labels[products.argmax(axis=1)]


@dataclass(frozen=True)
class Clusterings:
    """The runs of one clusterer."""

    steps: Any  # The fitted steps before it, if it ends a pipeline.
    runs: list[Any]  # Each has `predict`.

    def points(self, X: Any) -> Any:
        return as_points(X if self.steps is None else self.steps.transform(X))

    def labels(self, points: Any) -> Array:
        """Return rows × runs. Noise is negative."""
        return np.column_stack([run.predict(points) for run in self.runs])


def memberships(labels: Array, starts: Array) -> sparse.csr_array:
    """Turn rows × runs into flags for rows × base clusters. Run r owns those from `starts[r]`."""
    is_known = (labels >= 0) & (labels < np.diff(starts))
    columns, ends = (labels + starts[:-1])[is_known], is_known.sum(axis=1).cumsum()
    shape = len(labels), starts[-1]
    return sparse.csr_array((np.ones(columns.size), columns, np.append(0, ends)), shape)


@dataclass(frozen=True)
class Consensus:
    space: Space | None  # None if the clusterers read X themselves.
    members: list[Clusterings]
    starts: Array  # See `memberships`.
    shares: Array  # The share of each base cluster that lies in each final one.

    @property
    def encoder(self) -> DataEncoder | None:
        return self.space.encoding.encoder if self.space else None

    def memberships(self, rows: Dataset) -> sparse.csr_array:
        if self.space:
            tables = [self.space.points(Matrix.of(rows.matrix.unwrap()[rows.rows]))]
        else:
            tables = [own.points(rows.features()) for own in self.members]
        labels = [own.labels(points) for own, points in zip(self.members, tables)]
        return memberships(np.hstack(labels), self.starts)

    def assign(self, rows: Dataset, pool: ThreadPool) -> tuple[Array, Array]:
        """Return each row's cluster, and the share of its co-association that lies there."""

        def work(part: slice) -> tuple[Array, Array]:
            votes = self.memberships(replace(rows, rows=rows.rows[part])) @ self.shares
            return votes.argmax(axis=1), votes.max(axis=1) / (self.starts.size - 1)

        with one_blas_thread():  # Its last bits depend on its threads.
            pool = pool if self.space else ThreadPool(1)  # Others' may not be safe in threads.
            labels, stability = zip(*pool.blocks(work, len(rows), _ROWS_AT_ONCE))
        return np.concatenate(labels), np.concatenate(stability)
