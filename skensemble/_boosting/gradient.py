"""Gradient tree boosting (Friedman, 2001 and 2002)."""

from typing import Annotated

import numpy as np

from skensemble._boosting.descent import Descent
from skensemble._boosting.loop import Training
from skensemble._boosting.tasks import LossClassifier, LossRegressor
from skensemble._boosting.tree_booster import TreeBooster
from skensemble._data.bins import MAX_BINS
from skensemble._estimator.parameters import (
    NONE,
    MaxDepth,
    MaxFeatures,
    MaxLeafNodes,
    MinWeightFractionLeaf,
    count_of,
    estimator,
    fitted,
    one_of,
    real,
    whole,
)
from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import CATEGORY_PENALTY, Grower, TreeParams
from skensemble._tree.growers.exact import ExactGrower
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.growers.prune import prune_by_cost
from skensemble.losses._base import Loss
from skensemble.losses._log_loss import LogLoss

_MAX_LOGIT_STEP = 8.0  # After shrinkage.


def _damped(steps: Array, limit: float) -> Array:
    """Replace the Newton steps that overshoot, as they do near a probability of 0 or 1.

    There a Newton step s stands for a ratio of 1 + s between the leaf's rate and the predicted
    one, so the step that minimises the loss is about ln(1 + s).
    """
    return np.where(abs(steps) > limit, np.sign(steps) * np.log1p(abs(steps)), steps)


@estimator
class _Friedman(TreeBooster):
    max_depth: MaxDepth = 3
    max_leaf_nodes: MaxLeafNodes = None
    min_weight_fraction_leaf: MinWeightFractionLeaf = 0.0
    max_features: MaxFeatures = None
    max_bins: Annotated[
        int | None,
        whole(2, MAX_BINS) | NONE,
        "The most bins that a numeric column is cut into. None tries every threshold.",
    ] = MAX_BINS
    ccp_alpha: Annotated[
        float,
        real(0),
        "Cost-complexity pruning: how much a leaf must lower the tree's mean squared error.",
    ] = 0.0
    line_search: Annotated[
        str,
        one_of("leaf", "tree"),
        "Whether each leaf gets the step that is best for the loss, or one factor scales the tree.",
    ] = "leaf"

    oob_improvement_: Array = fitted(
        "ndarray",
        """How much each round lowered the loss on the rows it left out. Only if ``subsample < 1``;
        NaN for the rounds of a warm start that had none.""",
    )

    def _make_grower(self, training: Training) -> Grower:
        width = training.dataset.matrix.n_columns
        params = TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            level_cost=CATEGORY_PENALTY,
            min_share=self.min_weight_fraction_leaf,
            features=(width, width, count_of(self.max_features, width, "max_features")),
        )
        kind = ExactGrower if self.max_bins is None else HistogramGrower
        return kind(training.dataset, training.binned, params, training.pool)

    @staticmethod
    def _curvature(hessian: Array, loss: Loss) -> Array:
        return np.ones(hessian.shape)  # Which makes it a least-squares tree.

    def _grow(self, grower: Grower, descent: Descent, output: int, key: int) -> Trees:
        tree = super()._grow(grower, descent, output, key)
        if self.ccp_alpha:
            return prune_by_cost(tree, descent.leaves[output], self.ccp_alpha * tree.cover[0])
        return tree

    def _steps(self, trees: list[Trees], descent: Descent) -> list[Array]:
        if self.line_search == "leaf":
            steps = self._loss_steps(trees, descent)
            if isinstance(descent.loss, LogLoss):
                return [_damped(step, _MAX_LOGIT_STEP / self.learning_rate) for step in steps]
            return steps
        fits = [tree.values[:, 0] for tree in trees]
        direction = np.column_stack([fit[leaves] for fit, leaves in zip(fits, descent.leaves)])
        dataset, scores = descent.dataset, map(self._raw_of, (descent.raw, direction))
        rho = descent.loss.line_search(*descent.drawn(dataset.y, *scores, dataset.weight_or_ones()))
        return [rho * fit for fit in fits]

    def _descend(self, descent: Descent, stage: Trees) -> dict[str, float]:
        if descent.active is None:
            super()._descend(descent, stage)
            return {"oob_improvement_": np.nan} if hasattr(self, "oob_improvement_") else {}
        left_out = np.flatnonzero(~descent.active)
        rows, before = descent.dataset.take(left_out), descent.raw[left_out]
        super()._descend(descent, stage)
        old, new = (
            descent.loss.value(rows.y, self._raw_of(raw)) for raw in (before, descent.raw[left_out])
        )
        return {"oob_improvement_": rows.mean(old - new) if len(rows) else np.nan}


@estimator
class GradientBoostingTree(_Friedman, LossClassifier):
    """Friedman's gradient tree boosting, for classes.

    Each round fits a least-squares tree to the negative gradient of the loss, one per class if
    there are more than two, and then gives each leaf the step that suits the loss.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import GradientBoostingTree
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingTree(subsample=0.8, random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """


@estimator
class GradientBoostingTreeRegressor(_Friedman, LossRegressor):
    """Friedman's gradient tree boosting, for numbers.

    Each round fits a least-squares tree to the negative gradient of the loss, and then gives each
    leaf the step that suits the loss.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import GradientBoostingTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingTreeRegressor(loss="quantile", quantile=0.8).fit(X, y)
    >>> print(f"{(y <= model.predict(X)).mean():.1f}")
    0.8
    """
