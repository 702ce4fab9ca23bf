"""The two kinds of bagged member: our own trees, and copies of any estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._bagging.bootstrap import columns_for
from skensemble._bagging.oob import by_class
from skensemble._boosting.constraints import read_monotonic
from skensemble._data.bins import MAX_BINS
from skensemble._data.dataset import Dataset
from skensemble._data.table import is_frame, take_columns, take_rows
from skensemble._data.target_sizes import target_sizes
from skensemble._data.weights import factors_by_class
from skensemble._estimator.members import MemberData, fit_member, seeded_clone
from skensemble._estimator.parallel import within_budget
from skensemble._estimator.rules import count_of, rows_for
from skensemble._model.draws import Draws
from skensemble._model.estimators import EstimatorStage, Term
from skensemble._model.trees import TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.forest import ForestGrower, ForestTreeParams
from skensemble._tree.predict.node_targets import TargetGrid
from skensemble._tree.predict.permutation import permutation_importance


@dataclass(frozen=True)
class TreeConfig:
    max_depth: int | None
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    criterion: str = "gini"
    splitter: str = "best"
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    class_weight: Any = None
    max_bins: int | None = MAX_BINS

    def params(self, train: Dataset) -> ForestTreeParams:
        assert train.encoder
        signs = read_monotonic(self.monotonic_cst, train.encoder)
        if signs is not None and signs.any() and (train.n_targets > 1 or train.n_classes > 2):
            raise ValueError("monotonic_cst needs one score per row: regression or two classes.")
        if self.criterion == "poisson" and (
            train.n_targets > 1 or train.y.min() < 0 or not train.y.any()
        ):
            raise ValueError(
                'criterion="poisson" needs one target, with no value below 0 and some above.'
            )
        if self.criterion == "absolute_error" and train.n_targets > 1:
            raise ValueError('criterion="absolute_error" needs one target. Fit a model for each.')
        return ForestTreeParams(
            max_features=count_of(self.max_features, train.matrix.n_columns, "max_features"),
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=rows_for(self.min_samples_leaf, len(train)),
            min_rows_to_split=rows_for(self.min_samples_split, len(train)),
            min_share=self.min_weight_fraction_leaf,
            entropy=self.criterion in ("entropy", "log_loss", "poisson"),
            absolute=self.criterion == "absolute_error",
            random_thresholds=self.splitter == "random",
            min_gain=self.min_impurity_decrease,
            split_cost=self.ccp_alpha,
            monotonic=signs,
            is_exact=self.max_bins is None,
        )


class TreeLearner:
    def __init__(
        self,
        train: Dataset,
        config: TreeConfig,
        method: str,
        pool: ThreadPool,
        columns: Draws | None = None,
    ) -> None:
        assert train.binned and train.encoder
        self.columns = columns
        self.grower = ForestGrower(train, train.binned, train.n_classes, config.params(train))
        self.to_balance = train if config.class_weight == "balanced_subsample" else None
        self.method, self.signals, self.sources = method, pool.signals, train.encoder.sources
        self.sizes = target_sizes(train)
        self.grid = None if train.n_classes else TargetGrid.of(train)

    def fit(self, counts: Array, key: int) -> tuple[TreeStage, Array | None]:
        """Fit to each row as often as it was drawn. Also return the targets in the tree's nodes."""
        weight = None
        if (train := self.to_balance) is not None:
            weight = train.weight_or_ones()
            weight = weight * factors_by_class(train, "balanced", weight * counts) * (counts > 0)
        columns = columns_for(self.columns, key)
        features = None if columns is None else np.flatnonzero(np.isin(self.sources, columns))
        tree, rows = self.grower.grow(counts, key, self.signals, weight, features)
        if self.method == "vote" and self.sizes.size > 1:
            tree.values[:] = tree.values > 0.5
        elif self.method == "vote":
            tree.values[:] = tree.values.argmax(axis=1)[:, None] == np.arange(tree.values.shape[1])
        return TreeStage(tree), self.grid.along(tree, rows, counts) if self.grid else None

    def importances(self, stage: Any, rows: Dataset, shifts: Array) -> Array:
        """Return the increase in each class's error when each column is rolled by its shift."""
        return permutation_importance(stage.trees, rows, self.sizes, shifts, self.sources)


@dataclass(frozen=True)
class EstimatorLearner:
    train: Dataset
    estimator: Any
    method: str
    columns: Draws | None
    grid: ClassVar = None

    @cached_property
    def sizes(self) -> Array:
        return target_sizes(self.train)

    def fit(self, counts: Array, key: int) -> tuple[EstimatorStage, None]:
        drawn = self.train.take(np.repeat(np.arange(counts.size), counts))
        member, columns = seeded_clone(self.estimator, key), columns_for(self.columns, key)
        data = MemberData.of(drawn)
        with within_budget(member):
            fitted = fit_member(member, replace(data, X=take_columns(data.X, columns)), key)
        return EstimatorStage([Term(fitted, self.method, columns=columns)]), None

    def importances(self, stage: Any, rows: Dataset, shifts: Array) -> Array:
        X, member = rows.features(), stage.terms[0]

        def error(table: Any) -> Array:
            misses = member.response("predict", table) - rows.y.reshape(len(rows), -1)
            errors = misses != 0 if rows.n_classes else np.square(misses / self.sizes)
            return by_class(rows, errors.mean(axis=1) * rows.weight_or_ones())

        permutations = (np.roll(np.arange(len(rows)), -shift) for shift in shifts)
        permuted = [error(_permuted(X, column, rows)) for column, rows in enumerate(permutations)]
        return np.column_stack(permuted) - error(X)[:, None]


Learner = TreeLearner | EstimatorLearner


def _permuted(X: Any, column: int, permutation: Array) -> Any:
    """Return a copy of X in which row i has one column from row ``permutation[i]``."""
    if hasattr(X, "iloc"):
        X = X.copy()
        X.isetitem(column, take_rows(X.iloc[:, [column]], permutation).iloc[:, 0].array)
        return X
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        permuted = nw.from_native(take_rows(frame[:, [column]].to_native(), permutation))
        return frame.with_columns(permuted[frame.columns[column]]).to_native()
    if sparse.issparse(X):
        parts = X[:, :column], X[:, [column]][permutation], X[:, column + 1 :]
        return sparse.hstack(parts, X.format)
    X = np.array(X, None if isinstance(X, np.ndarray) else object)
    X[:, column] = X[permutation, column]
    return X
