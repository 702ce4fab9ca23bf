"""The base learners of natural-gradient boosting: one least-squares fit per parameter.

Each takes a row of targets per parameter, the limits on its outputs, the drawn rows and a key. It
returns the stage, and what that gives the training rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._estimator.members import MemberData, fit_member, seeded_clone
from skensemble._model.ensembles import Stage
from skensemble._model.estimators import EstimatorStage, Term
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.histogram import HistogramGrower

BaseLearner = Callable[[Array, Array, Array | None, int], tuple[Stage, Array]]


def tree_learner(train: Dataset, params: TreeParams, pool: ThreadPool) -> BaseLearner:
    assert train.binned
    grower = HistogramGrower(train, train.binned, params, pool)
    weight, leaves = train.weight_or_ones(), np.empty(len(train), np.uint32)

    def fit(targets: Array, limits: Array, drawn: Array | None, key: int) -> tuple[Stage, Array]:
        trees, values, fits = [], [], np.empty(targets.shape)
        for k, (target, limit) in enumerate(zip(targets, limits)):
            derivatives = np.column_stack([-target * weight, weight])
            tree = grower.grow(derivatives, drawn, derive(key, k), leaves)
            values.append(np.minimum(np.maximum(tree.values[:, 0], -limit), limit))
            fits[k] = values[k].take(leaves)
            # The parameters have different units, so gains count as shares of what there was.
            total = (target * target * weight).sum()
            trees.append(replace(tree, gain=tree.gain / (total or 1.0)))
        return TreeStage.per_output(trees, values), fits

    return fit


def estimator_learner(train: Dataset, estimator: Any) -> BaseLearner:
    everything = replace(MemberData.of(train), classes=None)

    def fit(targets: Array, limits: Array, drawn: Array | None, key: int) -> tuple[Stage, Array]:
        terms: list[Any] = []
        for k, (target, limit) in enumerate(zip(targets, limits)):
            data = replace(everything, y=target)
            data = data if drawn is None else data.take(np.flatnonzero(drawn))
            member = fit_member(seeded_clone(estimator, derive(key, k)), data, key)
            terms.append(Term(member, output=k, limit=limit))
        return EstimatorStage(terms), np.array([term.scores(everything.X)[:, 0] for term in terms])

    return fit
