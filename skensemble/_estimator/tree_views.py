"""A model's trees one by one, as scikit-learn's ensembles offer theirs."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from skensemble._estimator.base import BaseEnsemble, check_fitted, thread_pool
from skensemble._estimator.inputs import read_rows
from skensemble._model.links import IDENTITY, labels_of, probabilities_of, squeezed
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees
from skensemble._tree.predict.walk import find_leaves


class TreeView(BaseEnsemble):
    """One fitted tree. `skensemble.inspection` takes it as it takes its ensemble."""

    _gives_shares: bool

    @classmethod
    def of(
        cls, ensemble: Any, tree: Trees, classes: Any = None, gives_shares: bool = False
    ) -> Self:
        """With `classes`, its values are their scores, or if it `gives_shares`, their chances."""
        view, encoder = cls(), ensemble._model.encoder
        shared = {"n_jobs", "n_features_in_", "feature_names_in_", "n_outputs_"} & vars(
            ensemble
        ).keys()
        view.__dict__.update({name: vars(ensemble)[name] for name in shared})
        if classes is not None:
            view.classes_ = classes
        tree, baseline = (
            tree.with_values(tree.values, np.zeros(1, np.int64)),
            np.zeros(tree.values.shape[1]),
        )
        view._model = TreeEnsemble(encoder, tree, np.arange(2), baseline, IDENTITY)
        view._gives_shares = gives_shares
        return view

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of the tree's splits."""
        return self._model.importances()

    def predict(self, X: Any) -> Array:
        """Return the value of each row's leaf, or its class."""
        values = self._values(X)
        if not hasattr(self, "classes_"):
            return squeezed(values)
        if self._gives_shares:
            return labels_of(values, self.classes_, 0.5)
        return labels_of(squeezed(values), self.classes_)

    @available_if(lambda self: self._gives_shares)
    def predict_proba(self, X: Any) -> Any:
        """Return the shares of the classes in each row's leaf."""
        return probabilities_of(self._values(X), IDENTITY, self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`, or for numbers its R²."""
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches."""
        return leaves_of(self, X)[0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of rows × nodes, with a 1 where a row passes a node."""
        return paths_of(self, X)[0]

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self._model.trees.nodes.size // 2 + 1

    def get_depth(self) -> int:
        """Return the most splits from the root to a leaf."""
        lefts, level, depth = self._model.trees.nodes["left"], np.zeros(1, np.intp), 0
        while (children := lefts[level][lefts[level] > 0]).size:
            level, depth = np.append(children, children + 1), depth + 1
        return depth

    def _values(self, X: Any) -> Array:
        return self._model.trees.values[self.apply(X)]


def members_of(ensemble: Any, **how: Any) -> list[Any]:
    """Return an ensemble's fitted estimators, or views of its own trees."""
    check_fitted(ensemble)
    if ensemble._model.encoder is None:
        return ensemble._model.estimators
    trees = ensemble._model.trees
    return [TreeView.of(ensemble, trees[k : k + 1], **how) for k in range(len(trees))]


def template_of(ensemble: Any) -> Any:
    """An unfitted member. For our own trees, that is an ensemble of one, on all rows."""
    check_fitted(ensemble)
    if vars(ensemble).get("estimator") is not None:
        return clone(ensemble.estimator)
    alone = {"n_estimators": 1, "bootstrap": False, "max_samples": None, "oob_importance": False}
    return clone(ensemble).set_params(**{k: v for k, v in alone.items() if k in vars(ensemble)})


def count_members(ensemble: Any) -> int:
    check_fitted(ensemble)
    return ensemble.n_estimators_


def member_at(ensemble: Any, index: Any) -> Any:
    return ensemble.estimators_[index]


def each_member(ensemble: Any) -> Iterator[Any]:
    return iter(ensemble.estimators_)


def leaves_of(estimator: Any, X: Any) -> Array:
    """Return the leaf that each row reaches, with a row per tree."""
    rows = read_rows(estimator, X)
    with thread_pool(estimator) as pool:
        return find_leaves(estimator._model.trees, rows.matrix, rows.rows, pool).astype(int)


def paths_of(estimator: Any, X: Any) -> tuple[Any, Array]:
    """Return rows × the nodes of all trees, with a 1 on each row's paths; and each tree's root."""
    leaves, trees = leaves_of(estimator, X), estimator._model.trees
    splits, parents = np.flatnonzero(trees.nodes["left"]), np.full(trees.nodes.size, -1)
    lefts = (
        trees.starts[trees.starts.searchsorted(splits, "right") - 1] + trees.nodes["left"][splits]
    )
    parents[lefts] = parents[lefts + 1] = splits
    nodes, rows = (
        (leaves + trees.starts[:-1, None]).ravel(),
        np.tile(np.arange(leaves.shape[1]), len(trees)),
    )
    passed = []
    while nodes.size:
        passed.append((rows, nodes))
        rows, nodes = rows[parents[nodes] >= 0], parents[nodes][parents[nodes] >= 0]
    rows, nodes = map(np.concatenate, zip(*passed))
    shape = leaves.shape[1], trees.nodes.size
    return sparse.csr_matrix(
        (np.ones(rows.size, np.intp), (rows, nodes)), shape
    ), trees.starts.copy()
