"""AdaBoost's weak learners: our stumps or any estimator, fitted to weighted rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skensemble._boosting.loop import Training
from skensemble._data.dataset import Dataset
from skensemble._estimator.members import (
    FittedEstimator,
    MemberData,
    fit_member,
    rows_of,
    seeded_clone,
)
from skensemble._runtime.jit import Array
from skensemble._runtime.records import saved_as
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.stump import StumpGrower
from skensemble._tree.predict.walk import add_by_walking


@dataclass(frozen=True)
class Stump:
    """A fitted weak learner. Its output has a column per class, or one column."""

    tree: Trees

    def add_to(self, out: Array, rows: Dataset, pool: ThreadPool) -> None:
        add_by_walking(self.tree, rows.matrix, rows.rows, out, pool)

    def times(self, factor: float) -> Self:
        return replace(self, tree=replace(self.tree, values=self.tree.values * factor))

    def reach(self) -> float:
        """Return the most by which it can put one class ahead of another."""
        values = self.tree.values[-2:]  # The leaves.
        return (np.ptp(values, axis=1) if values.shape[1] > 1 else abs(values)).max()


@saved_as("weak member")
@dataclass(frozen=True)
class Member:
    """A fitted estimator, with the outputs of a `Stump`."""

    hosted: FittedEstimator
    smoothing: float | None  # None for votes, rather than scores from probabilities.
    factor: float = 1.0

    def add_to(self, out: Array, rows: Dataset, pool: ThreadPool) -> None:
        X = rows_of(rows)
        if not self.hosted.n_classes:
            output = self.hosted.answer("predict", X)
        elif self.smoothing is None:
            output = _as_scores(self.hosted.answer("vote", X))
        else:
            output = _log_scores(self.hosted.answer("predict_proba", X), self.smoothing)
        out += self.factor * output

    def times(self, factor: float) -> Self:
        return replace(self, factor=self.factor * factor)

    def reach(self) -> float:
        return self.factor * (1 if self.smoothing is None else np.log1p(1 / self.smoothing) / 2)


def _as_scores(by_class: Array) -> Array:
    """Two classes need only the difference of their scores."""
    return by_class[:, 1:] - by_class[:, :1] if by_class.shape[1] == 2 else by_class


def _log_scores(weights: Array, smoothing: float) -> Array:
    """SAMME.R's scores, halved: for two classes, ½ ln((W₊ + s) / (W₋ + s))."""
    logs = np.log(weights + smoothing)
    return _as_scores((logs - logs.mean(axis=1, keepdims=True)) / 2)


class WeakLearner:
    """Fits a new weak learner to the training rows under each round's weights."""

    def __init__(
        self,
        training: Training,
        estimator: Any,
        classes: Array | None,
        real: bool,
        min_share: float,
    ) -> None:
        n_classes = 0 if classes is None else max(len(classes), 2)
        dataset, pool = training.dataset, training.pool
        #: The training rows, in the form in which the learners read them fastest.
        self.dataset = dataset if estimator is not None else dataset.by_column()
        self.estimator, self.n_classes, self.min_share = estimator, n_classes, min_share
        self.smoothing = 1 / len(dataset) if real else None
        if estimator is not None:
            self.data = MemberData(rows_of(dataset), dataset.y, classes, groups=dataset.groups)
        elif n_classes:
            self.classifier = StumpGrower(dataset, training.binned.bins.n_levels, n_classes, pool)
        else:
            self.regressor = ExactGrower(
                dataset, training.binned, TreeParams(max_depth=1, min_share=min_share), pool
            )

    def fit(self, weight: Array, key: int) -> Stump | Member:
        """Fit to weights that sum to 1."""
        y = self.dataset.y
        if self.estimator is not None:  # A mean weight of 1 keeps the member's penalties in scale.
            data = replace(self.data, weight=weight * len(y))
            hosted = fit_member(seeded_clone(self.estimator, key), data, key)
            return Member(replace(hosted, n_classes=self.n_classes), self.smoothing)
        if not self.n_classes:
            mean = y[0] + ((y - y[0]) * weight).sum()
            leaves = np.empty(len(y), np.uint32)
            derivatives = np.column_stack([(mean - y) * weight, weight])
            tree = self.regressor.grow(derivatives, None, key, leaves)
            return Stump(replace(tree, values=mean + tree.values))
        tree = self.classifier.grow(weight, self.smoothing is not None, self.min_share)
        if self.smoothing is not None:
            return Stump(replace(tree, values=_log_scores(tree.values, self.smoothing)))
        votes = tree.values.argmax(axis=1)[:, None] == np.arange(self.n_classes)
        return Stump(replace(tree, values=_as_scores(votes.astype(float))))
