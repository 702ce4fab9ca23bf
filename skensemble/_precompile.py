"""Tiny fits and predictions that between them reach every kernel, in each of its signatures."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

import skensemble as ske
from skensemble._data.bins import Bins
from skensemble._data.dataset import Binned, Dataset
from skensemble._data.matrix import Matrix
from skensemble._data.prepare import FitArgs
from skensemble._distributed.batches import Batch
from skensemble._distributed.fit import fit_in_parts
from skensemble._distributed.worker import Budget, LocalCluster, Store, Worker
from skensemble._runtime.compiler import compile_for
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._stacking.nystroem import NystroemRidgeRegressor
from skensemble._tree.format import NO_CATEGORY_SETS, NODE, Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.growers.node_search import cut_rows, merge
from skensemble._tree.histogram.drawn_columns import add_columns
from skensemble._tree.histogram.fixed_point import EVERYONE, Totals, Units, quantize
from skensemble._tree.histogram.labels import label_by_sweeping
from skensemble._tree.histogram.shard import add_rows, gather_at_root, label_rows
from skensemble._tree.predict.predictor import FEW_ROWS, MIN_ROWS_TO_SWEEP, Predictor
from skensemble._tree.splitting.gradient import penalties_for, search_categories, search_numbers

_FEW: dict[str, Any] = {"n_estimators": 5, "n_jobs": 1, "random_state": 0}
_CONSTRAINED: dict[str, Any] = {"monotonic_cst": [1, 0, 0], "interaction_cst": "pairwise"}


def _tables() -> Iterator[tuple[Any, Array]]:
    """Yield one table in each layout, with a target. Its last column holds whole numbers."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=(600, 2)) ** 3, rng.integers(4, size=600)])
    y = np.log(X[:, 0]) + X[:, 2] % 2 * 9 + rng.normal(size=600)
    return ((table, y) for table in (X, X.astype(np.float32), sparse.csr_array(X)))


def _fit_all(classifier: Any, regressor: Any, **params: Any) -> list[tuple[Any, Any]]:
    """Return a model and its table for each layout, and for numbers, two classes and three."""
    fitted = []
    for X, y in _tables():
        for cls, target in [
            (regressor, y),
            (classifier, y > 4),
            (classifier, np.digitize(y, [0, 9])),
        ]:
            model = cls(categorical_features=[2], **_FEW | params)
            model.fit(X, target, 1 + np.arange(y.size) % 2).predict(X)
            fitted.append((model, X))
    return fitted


def _prediction() -> None:
    """This needs no fit, so it can go on beside the first one."""
    nodes = np.zeros(3, NODE)
    nodes[0], nodes["category_set"] = (0.0, 0, 1, -1, 0), -1
    ones = np.ones(3)
    predictor = Predictor(Trees.one(nodes, ones[:, None], ones, ones, NO_CATEGORY_SETS))
    for dtype in (np.float64, np.float32):
        for n_rows in (FEW_ROWS + 1, MIN_ROWS_TO_SWEEP, 1):
            X, out = np.zeros((n_rows, 1), dtype), np.zeros((n_rows, 1))
            predictor.add_to(out, Matrix.of(X), ThreadPool(1))


def _growth() -> None:
    """What the histogram grower links on demand can be compiled while a fit compiles the rest."""
    X, rows = np.zeros((1, 1)), np.arange(1)
    binned = Binned(
        Bins.of([np.array([np.inf])], np.zeros(1, bool)), Matrix.of(X), np.ones(1, np.uint8)
    )
    grower = HistogramGrower(
        Dataset(X, binned.matrix, rows, X[0]), binned, TreeParams(), ThreadPool(1)
    )
    (_, shard, features, workspace), tree = grower.parts[0], grower.frontiers[0]
    table, columns, sums, scratch = (
        workspace.table,
        workspace.in_full,
        workspace.sums,
        workspace.scratch,
    )
    rows, node, best = shard.partition.rows, tree.states[0], tree.splits[0]
    penalties = penalties_for(grower.rules, Units(1.0, 1.0, 0, 0), Totals(0, 1, 1, 0))
    compile_for(quantize, 0, X[0], EVERYONE, grower.rules.counting, grower.rounding)
    compile_for(gather_at_root, shard.partition, EVERYONE, True)
    compile_for(cut_rows, table, rows, columns, node, 0, features.starts, workspace.lanes)
    compile_for(
        label_by_sweeping, shard.by_column, tree.nodes, tree.splits, shard.sweep, 0, 0, rows
    )
    compile_for(label_rows, shard.partition, tree.nodes, rows)
    compile_for(add_columns, table, rows, columns, workspace.histograms)
    compile_for(search_numbers, sums, 0, 0, node, penalties, scratch.scores, best)
    compile_for(search_categories, sums, 0, node, penalties, scratch, best)
    compile_for(add_rows, shard.by_row, rows, shard.pairs, shard.tile, sums)
    compile_for(merge, grower.buffers.partials, features, node, sums, sums)


def _forests() -> None:
    _fit_all(ske.RandomForestOOB, ske.RandomForestOOBRegressor)


def _forest_tools() -> None:
    classes = ske.RandomForestOOB, ske.RandomForestOOBRegressor
    for X, y in _tables():
        settings: dict[str, Any] = {"monotonic_cst": [1, 0, 0], "ccp_alpha": 1e-3, **_FEW}
        for criterion in ("poisson", "absolute_error"):
            ske.RandomForestOOBRegressor(criterion=criterion, **settings).fit(X, abs(y))
    for model, X in _fit_all(*classes, oob_importance=True, bootstrap=False, max_samples=0.6):
        model.nearest_rows(X[:5], X)
        ske.inspection.shap_values(model, X[:5])
        ske.inspection.shap_values(model, X[:5], background=X[:5])
        if hasattr(model, "predict_interval"):
            model.predict_interval(X[:5])


def _exact_forests() -> None:
    _fit_all(ske.RandomForestOOB, ske.RandomForestOOBRegressor, max_bins=None)
    X, y = next(_tables())
    ske.RandomForestOOBRegressor(criterion="absolute_error", max_bins=None, **_FEW).fit(X, y)


def _boosters() -> None:
    _fit_all(ske.NewtonBoost, ske.NewtonBoostRegressor, subsample=0.5)
    _fit_all(ske.GradientBoostingTree, ske.GradientBoostingTreeRegressor)
    for X, y in _tables():
        ske.NewtonBoostRegressor(**_CONSTRAINED, **_FEW).fit(X, y)
        ske.NewtonBoostRegressor(sampling_method="gradient_based", **_FEW).fit(X, y)
        many = np.tile(np.arange(y.size), 4)  # Enough rows for their columns to be bundled.
        ske.NewtonBoostRegressor(preset="plain", **_FEW).fit(X[many], y[many], groups=many)
        ske.NewtonBoostRanker(**_FEW).fit(X, y > 4, qid=np.arange(y.size) % 9)
        ske.NaturalBoostRegressor(**_FEW).fit(X, y)


def _several_targets() -> None:
    _fit_all(ske.NewtonBoost, ske.NewtonBoostRegressor, multi_strategy="multi_output_tree")
    for X, y in _tables():
        many, Y = np.tile(np.arange(y.size), 4), np.column_stack([y, y * y])
        vector: dict[str, Any] = {"multi_strategy": "multi_output_tree", **_FEW}
        ske.NewtonBoostRegressor(interaction_cst="pairwise", **vector).fit(X, Y)
        ske.NewtonBoostRegressor(loss="quantile", quantile=[0.1, 0.9], **vector).fit(X, y)
        model = ske.NewtonBoostRegressor(preset="plain", **vector)
        model.fit(X[many], Y[many], groups=many).predict(X[many])
        for criterion in ("gini", "entropy"):
            ske.RandomForestOOB(criterion=criterion, **_FEW).fit(X, Y > 4).predict(X[many])


def _exact_boosters() -> None:
    for method in ("exact", "approx"):
        _fit_all(ske.NewtonBoost, ske.NewtonBoostRegressor, tree_method=method)
        for X, y in _tables():
            ske.NewtonBoostRegressor(tree_method=method, **_CONSTRAINED, **_FEW).fit(X, y)


def _adaboost() -> None:
    _fit_all(ske.AdaBoostStumps, ske.AdaBoostStumpsRegressor)


def _unsupervised() -> None:
    for X, _ in _tables():
        ske.AnomalyForest(categorical_features=[2], **_FEW).fit(X).predict(X)
        ske.ConsensusClustering(**_FEW).fit(X)


def _encodings_and_smoother() -> None:
    codes = np.arange(600)[:, None] // 3
    ske.NewtonBoostRegressor(categorical_features=[0], **_FEW).fit(
        codes, codes[:, 0] + np.arange(600) % 3
    )
    NystroemRidgeRegressor().fit(*next(_tables()))


def _paged() -> None:
    X, y = next(_tables())
    for settings in ({"categorical_features": [2], "subsample": 0.5}, _CONSTRAINED):
        worker = Worker(0, [Batch("rows", X, y)], Store(), Budget(2**30), 1)
        model = ske.NewtonBoostRegressor(**settings, **_FEW)
        fit_in_parts(model, LocalCluster(worker), FitArgs(None, None))


#: The slowest first, so that processes finish together.
PARTS: dict[str, Callable[[], None]] = {
    "boosters": _boosters,
    "several": _several_targets,
    "forests": _forests,
    "exact": _exact_boosters,
    "exact-forests": _exact_forests,
    "paged": _paged,
    "adaboost": _adaboost,
    "forest-tools": _forest_tools,
    "unsupervised": _unsupervised,
    "encodings": _encodings_and_smoother,
    "growth": _growth,
    "prediction": _prediction,
}
