"""Newton boosting (Chen and Guestrin, 2016)."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from skensemble._boosting.automatic import Automatic
from skensemble._boosting.constraints import made_monotonic, read_interactions, read_monotonic
from skensemble._boosting.descent import Descent
from skensemble._boosting.loop import Training
from skensemble._boosting.presets import LEVEL_SMOOTHING
from skensemble._boosting.tasks import LossClassifier, LossRegressor
from skensemble._data.bins import MAX_BINS
from skensemble._data.dataset import Dataset
from skensemble._estimator.parameters import (
    AUTO,
    DICT,
    LIST,
    NONE,
    SHARE,
    MaxBins,
    MaxLeafNodes,
    count_of,
    estimator,
    one_of,
    real,
    whole,
)
from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees
from skensemble._tree.growers.approx import global_grower, local_grower
from skensemble._tree.growers.base import Grower, TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.growers.prune import prune_by_gain
from skensemble.losses._base import Loss


@estimator
class Newton(Automatic):
    max_depth: Annotated[
        Any,
        whole(1) | NONE | AUTO,
        'The most splits from a root to a leaf. With `max_leaf_nodes`, "auto" is no limit.',
    ] = "auto"
    max_leaf_nodes: MaxLeafNodes = None
    min_child_weight: Annotated[Any, real(0) | AUTO, "The least sum of Hessians in a leaf."] = (
        "auto"
    )
    reg_lambda: Annotated[Any, real(0) | AUTO, "The L2 penalty on leaf values, λ."] = "auto"
    reg_alpha: Annotated[float, real(0), "The L1 penalty on leaf values."] = 0.0
    gamma: Annotated[
        float,
        real(0),
        "The least gain of a split. As in the XGBoost library, the gain has no factor of ½.",
    ] = 0.0
    max_delta_step: Annotated[
        float | None,
        real(0, ends="(]") | NONE,
        """The largest size of a leaf's value before shrinkage. None is 1 for losses with a log
        link, and otherwise no limit.""",
    ] = None
    colsample_bytree: Annotated[float, SHARE, "The share of columns drawn for each tree."] = 1.0
    colsample_bylevel: Annotated[float, SHARE, "The share of those drawn for each depth."] = 1.0
    colsample_bynode: Annotated[Any, SHARE | AUTO, "The share of those drawn for each split."] = (
        "auto"
    )
    splitter: Annotated[
        str,
        one_of("best", "random", "auto"),
        "Whether a numeric column offers its best cut or a random one.",
    ] = "auto"
    category_penalty: Annotated[
        Any,
        real(0) | AUTO,
        """What a categorical split pays for each level past the second, as a multiple of the gain
        that noise alone would give a level.""",
    ] = "auto"
    tree_method: Annotated[
        str,
        one_of("hist", "exact", "approx"),
        "Which thresholds are tried: the edges of fixed bins, all, or a sketch's proposals.",
    ] = "hist"
    max_bins: MaxBins = MAX_BINS
    sketch: Annotated[
        str,
        one_of("global", "local"),
        'Whether "approx" proposes thresholds per tree or per node. Unused by other methods.',
    ] = "global"
    sketch_eps: Annotated[
        float,
        real(0, 1, "()"),
        """The most of a column's Hessian, as a share, between two thresholds that "approx"
        proposes. Unused by other methods.""",
    ] = 0.01
    monotonic_cst: Annotated[
        Any,
        DICT | LIST | NONE,
        """1 where the prediction may only rise with a column, -1 where it may only fall, and 0
        elsewhere: a dict by column name or position, or a list. Not for more than two classes.""",
    ] = None
    interaction_cst: Annotated[
        Any,
        one_of("pairwise", "no_interactions") | LIST | NONE,
        """Lists of column names or positions. Each branch of a tree uses the columns of one list.
        Columns that are in no list make up one more.""",
    ] = None

    def _check(self, dataset: Dataset) -> None:
        super()._check(dataset)
        signs = read_monotonic(self.monotonic_cst, self._schema_)
        if signs is not None and signs.any() and self._count_outputs() > 1:
            raise ValueError("monotonic_cst needs one score per row: regression or two classes.")

    def _growth(self) -> TreeParams:
        per_tree = count_of(
            float(self.colsample_bytree), self._schema_.sources.size, "colsample_bytree"
        )
        per_level = count_of(float(self.colsample_bylevel), per_tree, "colsample_bylevel")
        per_node = count_of(float(self.colsample_bynode), per_level, "colsample_bynode")
        return TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            min_hessian=self.min_child_weight,
            l2=self.reg_lambda,
            l1=self.reg_alpha,
            min_gain=self.gamma,
            max_step=self.max_delta_step or self._loss_.max_step,
            level_cost=self.category_penalty,
            level_smoothing=LEVEL_SMOOTHING * self.category_penalty,
            random_thresholds=self.splitter == "random",
            features=(per_tree, per_level, per_node),
            monotonic=read_monotonic(self.monotonic_cst, self._schema_),
            **read_interactions(self.interaction_cst, self._schema_),
        )

    def _make_grower(self, training: Training) -> Grower:
        dataset, binned, params, pool = (
            training.dataset,
            training.binned,
            self._growth(),
            training.pool,
        )
        if self.tree_method == "hist":
            return HistogramGrower(dataset, binned, params, pool)
        if self.tree_method == "exact":  # It grows first, and `_grow` prunes.
            return ExactGrower(dataset, binned, replace(params, min_gain=0), pool)
        make = global_grower if self.sketch == "global" else local_grower
        return make(dataset, binned, params, float(self.sketch_eps), pool)

    @staticmethod
    def _curvature(hessian: Array, loss: Loss) -> Array:
        if not loss.has_hessian:
            return np.ones(np.shape(hessian))
        # The classes' trees all step at once. Twice the diagonal bounds the full Hessian.
        return 2 * hessian if hessian.ndim == 2 else hessian

    def _grow(self, grower: Grower, descent: Descent, output: int, key: int) -> Trees:
        tree = super()._grow(grower, descent, output, key)
        if self.tree_method == "exact" and self.gamma:
            return prune_by_gain(tree, descent.leaves[output], self.gamma)
        return tree

    def _steps(self, trees: list[Trees], descent: Descent) -> list[Array]:
        if descent.loss.has_hessian:
            return [tree.values[:, 0] for tree in trees]
        steps = self._loss_steps(trees, descent)
        if self.max_delta_step:
            steps = [step.clip(-self.max_delta_step, self.max_delta_step) for step in steps]
        signs = read_monotonic(self.monotonic_cst, self._schema_)
        if signs is None:
            return steps
        return [made_monotonic(tree, step, signs) for tree, step in zip(trees, steps)]


@estimator
class NewtonBoost(Newton, LossClassifier):
    """Second-order tree boosting, as in XGBoost and LightGBM, for classes.

    Each round grows a tree on the first and second derivatives of the loss, one per class if
    there are more than two, with penalties on its leaves.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import NewtonBoost
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima", None] * 20, "age": range(60)})
    >>> y = ["cold", "warm", "warm"] * 20
    >>> NewtonBoost(random_state=0).fit(X, y).predict(X[:3]).tolist()
    ['cold', 'warm', 'warm']
    """


@estimator
class NewtonBoostRegressor(Newton, LossRegressor):
    """Second-order tree boosting, as in XGBoost and LightGBM, for numbers.

    Each round grows a tree on the first and second derivatives of the loss, with penalties on
    its leaves.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import NewtonBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = NewtonBoostRegressor(monotonic_cst={"bmi": 1}, random_state=0).fit(X, y)
    >>> bool((model.predict(X.assign(bmi=0.1)) >= model.predict(X.assign(bmi=0))).all())
    True
    """
