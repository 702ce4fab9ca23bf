"""The two kinds of bagged member, our trees and hosted estimators, behind one interface."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._bagging.draws import Draws
from skensemble._bagging.oob import OOBAccumulator, Report
from skensemble._data.dataset import Dataset
from skensemble._data.table import is_frame
from skensemble._estimator.members import (
    FittedEstimator,
    MemberData,
    fit_member,
    rows_of,
    seeded_clone,
)
from skensemble._estimator.parallel import within_budget
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.forest import ForestGrower
from skensemble._tree.predict.node_targets import TargetGrid
from skensemble._tree.predict.permutation import permutation_importance
from skensemble._tree.predict.walk import add_by_walking


@dataclass(frozen=True)
class TreeKind:
    grower: ForestGrower
    votes: bool
    signals: Array
    sources: Array  # The user's column behind each of the matrix.
    grid: TargetGrid | None  # For regression.

    def fit(self, counts: Array, key: int) -> tuple[Trees, Array | None]:
        """Return the tree, and the targets in its nodes."""
        tree, rows = self.grower.grow(counts, key, self.signals)
        if self.votes:
            tree.values[:] = tree.values.argmax(axis=1)[:, None] == np.arange(tree.values.shape[1])
        return tree, self.grid.along(tree, rows, counts) if self.grid else None

    def answer(self, tree: Trees, rows: Dataset) -> Array:
        return tree_answers(tree, rows)

    def rise(self, tree: Trees, rows: Dataset, shifts: Array) -> Array:
        return permutation_importance(tree, rows, shifts, self.sources)


def tree_answers(tree: Trees, rows: Dataset) -> Array:
    answers = np.zeros((len(rows), tree.values.shape[1]))
    add_by_walking(tree, rows.matrix, rows.rows, answers, ThreadPool(1))
    return answers


@dataclass(frozen=True)
class HostedKind:
    estimator: Any
    method: str
    dataset: Dataset
    classes: Array | None

    def fit(self, counts: Array, key: int) -> tuple[FittedEstimator, None]:
        drawn = self.dataset.take(np.repeat(np.arange(counts.size), counts))
        member = seeded_clone(self.estimator, key)
        with within_budget(member):
            data = MemberData(rows_of(drawn), drawn.y, self.classes, drawn.weight, drawn.groups)
            return fit_member(member, data, key), None

    def answer(self, member: FittedEstimator, rows: Dataset) -> Array:
        return member.answer(self.method, rows_of(rows))

    def rise(self, member: FittedEstimator, rows: Dataset, shifts: Array) -> Array:
        X, has_classes = rows_of(rows), self.classes is not None

        def error(table: Any) -> Array:
            answers = member.answer("predict", table)[:, 0]
            errors = answers != rows.y if has_classes else (answers - rows.y) ** 2
            labels = rows.y if has_classes else np.zeros(len(rows), np.intp)
            return np.bincount(labels, errors * rows.weight_or_ones(), member.n_classes)

        lenders = (np.roll(np.arange(len(rows)), -shift) for shift in shifts)
        permuted = [error(_borrow(X, column, rows)) for column, rows in enumerate(lenders)]
        return np.column_stack(permuted) - error(X)[:, None]


def _borrow(X: Any, column: int, lenders: Array) -> Any:
    """Return a copy of X in which row i has one column from row ``lenders[i]``."""
    if hasattr(X, "iloc"):
        X = X.copy()
        X.isetitem(column, X.iloc[lenders, column].array)
        return X
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(frame[frame.columns[column]][lenders]).to_native()
    if sparse.issparse(X):
        parts = X[:, :column], X[:, [column]][lenders], X[:, column + 1 :]
        return sparse.hstack(parts, X.format)
    X = np.array(X, None if isinstance(X, np.ndarray) else object)
    X[:, column] = X[lenders, column]
    return X


@dataclass(frozen=True)
class Workshop:
    """Makes a member and its report. Everything follows from the member's key."""

    kind: TreeKind | HostedKind
    draws: Draws
    oob: OOBAccumulator
    n_permuted: int  # The number of features to permute: all or none.

    def several(self, jobs: list[tuple[int, Any]]) -> list[tuple[Any, Report]]:
        return [*map(self, jobs)]

    def __call__(self, job: tuple[int, Any]) -> tuple[Any, Report]:
        key, member = job
        counts, targets = self.draws.counts(key), None
        if member is None:
            member, targets = self.kind.fit(counts, key)
        left_out = np.flatnonzero(counts == 0)
        if not left_out.size:
            return member, Report(left_out, np.empty((0, self.oob.sums.shape[1])), targets)
        rows, rise = self.oob.rows.take(left_out), None
        if self.n_permuted:  # Shifting shuffled rows permutes each feature in its own way.
            rng = np.random.default_rng(key)
            shuffled = rows.take(rng.permutation(len(rows)))
            shifts = rng.integers(1, max(len(rows), 2), self.n_permuted) % len(rows)
            rise = self.kind.rise(member, shuffled, shifts)
        return member, Report(left_out, self.kind.answer(member, rows), targets, rise)
