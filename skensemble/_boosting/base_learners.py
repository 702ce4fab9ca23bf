"""The base learners of natural-gradient boosting: one least-squares fit per parameter."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._boosting.additive import stage_of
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
from skensemble._runtime.seeds import derive
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.histogram import HistogramGrower


class TreeLearners:
    def __init__(self, training: Training, params: TreeParams) -> None:
        self.grower = HistogramGrower(training.dataset, training.binned, params, training.pool)
        self.weight = training.dataset.weight_or_ones()
        self.leaves = np.empty(self.weight.size, np.uint32)

    def fit(
        self, targets: Array, limits: Array, active: Array | None, key: int
    ) -> tuple[Trees, Array]:
        """Return the learners, with their outputs held within the limits, and their fits."""
        trees, values, fits = [], [], np.empty(targets.shape)
        for k, (target, limit) in enumerate(zip(targets, limits)):
            derivatives = np.column_stack([-target * self.weight, self.weight])
            tree = self.grower.grow(derivatives, active, derive(key, k), self.leaves)
            values.append(np.minimum(np.maximum(tree.values[:, 0], -limit), limit))
            fits[k] = values[k].take(self.leaves)
            # The parameters have different units, so gains count as shares of what there was.
            total = (target * target * self.weight).sum()
            trees.append(replace(tree, gain=tree.gain / (total or 1.0)))
        return stage_of(trees, values), fits


@saved_as("term")
@dataclass(frozen=True)
class Term:
    """A fitted regressor's part in one parameter."""

    hosted: FittedEstimator
    output: int
    limit: float
    factor: float = 1.0

    def step(self, X: Any) -> Array:
        return self.hosted.answer("predict", X)[:, 0].clip(-self.limit, self.limit)


class HostedLearners:
    def __init__(self, dataset: Dataset, estimator: Any) -> None:
        self.estimator = estimator
        self.data = MemberData(rows_of(dataset), dataset.y, None, dataset.weight, dataset.groups)

    def fit(
        self, targets: Array, limits: Array, active: Array | None, key: int
    ) -> tuple[list[Term], Array]:
        terms = []
        for k, (target, limit) in enumerate(zip(targets, limits)):
            data = replace(self.data, y=target)
            data = data if active is None else data.take(np.flatnonzero(active))
            member = seeded_clone(self.estimator, derive(key, k))
            terms.append(Term(fit_member(member, data, key), k, limit))
        return terms, np.array([term.step(self.data.X) for term in terms])
