"""AdaBoost's weak learners. Each takes weights that sum to 1 and a key, and returns a stage."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._estimator.members import MemberData, fit_member, seeded_clone
from skensemble._model.ensembles import Stage
from skensemble._model.estimators import EstimatorStage, Term, VoteTerm, log_scores, vote_scores
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.stump import StumpGrower

WeakLearner = Callable[[Array, int], Stage]


def classification_stumps(
    train: Dataset, is_real: bool, min_share: float, pool: ThreadPool
) -> WeakLearner:
    assert train.encoder
    n_classes = max(train.n_classes, 2)
    grower = StumpGrower(train, train.encoder.n_categories, n_classes, pool)

    def fit(weight: Array, key: int) -> Stage:
        tree = grower.grow(weight, is_real, min_share)
        if is_real:
            return TreeStage(replace(tree, values=log_scores(tree.values, 1 / len(train))))
        votes = tree.values.argmax(axis=1)[:, None] == np.arange(n_classes)
        return TreeStage(replace(tree, values=vote_scores(votes.astype(float))))

    return fit


def regression_stumps(train: Dataset, min_share: float, pool: ThreadPool) -> WeakLearner:
    assert train.binned
    grower = ExactGrower(train, train.binned, TreeParams(max_depth=1, min_share=min_share), pool)
    y, leaves = train.y, np.empty(len(train), np.uint32)

    def fit(weight: Array, key: int) -> Stage:
        mean = y[0] + ((y - y[0]) * weight).sum()
        tree = grower.grow(np.column_stack([(mean - y) * weight, weight]), None, key, leaves)
        return TreeStage(replace(tree, values=mean + tree.values))

    return fit


def copies_of(estimator: Any, train: Dataset, is_real: bool = False) -> WeakLearner:
    data = MemberData.of(train)

    def fit(weight: Array, key: int) -> Stage:
        # A mean weight of 1 keeps the member's penalties in scale.
        weighted = replace(data, weight=weight * len(train))
        member = fit_member(seeded_clone(estimator, key), weighted, key)
        if not train.n_classes:
            return EstimatorStage([Term(member)])
        member = replace(member, n_classes=max(train.n_classes, 2))
        return EstimatorStage([VoteTerm(member, 1 / len(train) if is_real else None)])

    return fit


def largest_lead(stage: Any) -> float:
    """Return the most by which a classifier's stage can put one class ahead of another."""
    if isinstance(stage, TreeStage):
        values = stage.trees.values[-2:]  # The leaves.
        return (np.ptp(values, axis=1) if values.shape[1] > 1 else abs(values)).max()
    (term,) = stage.terms
    return term.factor * (1 if term.smoothing is None else np.log1p(1 / term.smoothing) / 2)
