"""Random forests (Breiman, 2001) and extra trees (Geurts, Ernst and Wehenkel, 2006)."""

from dataclasses import replace
from typing import Annotated, Any

from skensemble._bagging.bagger import Bagger, NMembers
from skensemble._bagging.proximity import nearest
from skensemble._bagging.tasks import BaggedClassifier, BaggedRegressor
from skensemble._data.bins import MAX_BINS
from skensemble._estimator.parameters import (
    MaxBins,
    MaxFeatures,
    MaxLeafNodes,
    Splitter,
    count_of,
    estimator,
    one_of,
    positional,
    whole,
)
from skensemble._runtime.jit import Array
from skensemble._tree.growers.forest import ForestTreeParams
from skensemble._tree.predict.walk import find_leaves


@estimator
class _Forest(Bagger):
    n_estimators: NMembers = positional(100)
    max_features: MaxFeatures = "sqrt"
    max_leaf_nodes: MaxLeafNodes = None
    min_samples_split: Annotated[int, whole(2), "The fewest rows in a node that is split."] = 2
    splitter: Splitter = "best"
    max_bins: MaxBins = MAX_BINS

    def _growth(self) -> ForestTreeParams:
        return replace(
            super()._growth(),
            max_features=count_of(self.max_features, self._schema_.sources.size, "max_features"),
            max_leaves=self.max_leaf_nodes,
            min_rows_to_split=self.min_samples_split,
            entropy=getattr(self, "criterion", None) == "entropy",
            random_thresholds=self.splitter == "random",
        )

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches in each tree."""
        rows = self._read(X)
        with self._team() as pool:
            return find_leaves(self._predictor_.trees, rows.matrix, rows.rows, pool).T.astype(int)

    def nearest_rows(self, X: Any, among: Any = None, n_neighbors: int = 5) -> tuple[Array, Array]:
        """Find the rows with the highest proximity: the share of trees in which they share a leaf.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows whose neighbours are wanted.
        among : data frame, array or sparse matrix, optional
            The rows to search. By default, the other rows of X.
        n_neighbors : int, default=5
            How many to find for each row.

        Returns
        -------
        proximities : ndarray of shape (n_samples, n_neighbors)
            From the highest down.
        positions : ndarray of shape (n_samples, n_neighbors)
            The neighbours' positions among the rows searched.
        """
        queries = self.apply(X).T
        reference = queries if among is None else self.apply(among).T
        available = reference.shape[1] - (among is None)
        if not whole(1, available).allows(n_neighbors):
            raise ValueError(f"n_neighbors must be from 1 to {available}, got {n_neighbors!r}.")
        starts = self._predictor_.trees.starts
        with self._team() as pool:
            shared, found = nearest(queries, reference, starts, n_neighbors, among is None, pool)
        return shared / self.n_estimators_, found


@estimator
class RandomForestOOB(_Forest, BaggedClassifier):
    """A random forest for classes, with out-of-bag scores and importances.

    Each tree is grown on a bootstrap sample, choosing each split among a few random features.
    The rows that a tree left out judge it, so a forest needs no validation set.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import RandomForestOOB
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> forest = RandomForestOOB(oob_importance=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.95
    True
    >>> X.columns[forest.oob_importances_.argmax()] in ("proline", "flavanoids", "color_intensity")
    True
    """

    criterion: Annotated[str, one_of("gini", "entropy"), "The impurity that splits lower."] = "gini"


@estimator
class RandomForestOOBRegressor(_Forest, BaggedRegressor):
    """A random forest for numbers, with out-of-bag scores, importances and intervals.

    Each tree is grown on a bootstrap sample, to lower the squared error. The rows that a tree
    left out judge it, so a forest needs no validation set.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import RandomForestOOBRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestOOBRegressor(random_state=0).fit(X, y)
    >>> forest.predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    max_features: MaxFeatures = 1.0
