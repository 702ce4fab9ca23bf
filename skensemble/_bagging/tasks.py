"""Classification and regression for bagged ensembles."""

from functools import partial
from typing import Annotated, Any

import numpy as np

from skensemble._bagging.bagger import Bagger
from skensemble._bagging.intervals import Calibration
from skensemble._bagging.members import TreeKind, Workshop
from skensemble._bagging.quantile_forest import (
    MAX_ROWS_TO_CALIBRATE,
    QuantileForest,
    calibrate_quantile_forest,
)
from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.parameters import FLAG, estimator, fitted, one_of
from skensemble._estimator.quantiles import QuantileMixin
from skensemble._runtime.jit import Array
from skensemble._runtime.records import Deferred
from skensemble._runtime.seeds import derive
from skensemble._tree.predict.node_targets import NodeTargets


@estimator
class BaggedClassifier(Classifier, Bagger):
    voting: Annotated[
        str,
        one_of("soft", "hard"),
        "Whether members' probabilities are averaged, or their votes counted. Members without "
        "probabilities always vote.",
    ] = "soft"
    balance_classes: Annotated[
        bool,
        FLAG,
        """Whether each member draws equally many rows of each class. `max_samples` then counts
        from a table in which every class is as small as the smallest.""",
    ] = False

    oob_decision_function_: Array = fitted(
        "ndarray of shape (n_samples, n_classes)",
        "Each training row's probabilities by the members that left it out; NaN if none did.",
    )
    oob_class_importances_: Array = fitted(
        "ndarray of shape (n_classes, n_features)", "`oob_importances_` on the rows of each class."
    )
    oob_class_importances_std_: Array = fitted(
        "ndarray of shape (n_classes, n_features)", "Their standard deviation over the members."
    )

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]

    def _balances(self) -> bool:
        return bool(self.balance_classes)

    def _method(self) -> str:
        is_soft = self.voting == "soft" and all(
            hasattr(m, "predict_proba") for m in self._members()
        )
        return "predict_proba" if is_soft else "vote"

    def _publish_answers(self, answers: Array, workshop: Workshop) -> None:
        self.oob_decision_function_ = answers


@estimator
class BaggedRegressor(QuantileMixin, Regressor, Bagger):
    oob_prediction_: Array = fitted(
        "ndarray of shape (n_samples,)",
        "Each training row's prediction by the members that left it out; NaN if none did.",
    )

    def predict(self, X: Any) -> Array:
        """Return the mean of the members' predictions."""
        return self._predict(X)[:, 0]

    def _publish_answers(self, answers: Array, workshop: Workshop) -> None:
        self.oob_prediction_, oob = answers[:, 0], workshop.oob
        # Trees never predict outside the targets that they saw, and so neither do their quantiles.
        self._range_ = (-np.inf, np.inf) if self._members() else (oob.y.min(), oob.y.max())
        self._node_targets_: NodeTargets | None = self._gather_node_targets(workshop)
        self._calibration_: Calibration | None = None
        self._quantile_forest_: Deferred[QuantileForest | None] | None = None
        known = np.flatnonzero(oob.counts > 1)
        if not known.size:
            return
        means, counts = oob.means()[known, 0], oob.counts[known]
        variances = oob.variances()[known] * counts / (counts - 1)
        residuals = oob.y[known] - means
        self._calibration_ = Calibration.learn(residuals, variances, oob.weight[known])
        if self._node_targets_:
            some = np.arange(0, known.size, -(-known.size // MAX_ROWS_TO_CALIBRATE))
            draws, seed, chosen = workshop.draws, self._seed_, known[some]
            work = partial(
                calibrate_quantile_forest,
                self._predictor_.trees,
                self._node_targets_,
                oob.rows.take(chosen).by_column(),
                left_out=lambda tree: draws.counts(derive(seed, tree))[chosen] == 0,
                rival=partial(self._calibration_.quantiles, means[some], variances[some]),
            )
            self._quantile_forest_ = Deferred(work)

    def _gather_node_targets(self, workshop: Workshop) -> NodeTargets | None:
        """Hosted members have none, nor have the trees of a model from format 1."""
        earlier = getattr(self, "_node_targets_", None)
        parts = (earlier.parts() if earlier else []) + workshop.oob.node_targets
        grid = workshop.kind.grid if isinstance(workshop.kind, TreeKind) else None
        is_whole = len(parts) == self.n_estimators_
        return NodeTargets.of(grid.values, parts) if grid and is_whole else None

    def _restore(self) -> None:
        super()._restore()
        if self._node_targets_:
            self._node_targets_.check(self._predictor_.trees)

    def _quantile_forest(self) -> QuantileForest | None:
        self._check_fitted()
        return self._quantile_forest_.result() if self._quantile_forest_ else None

    def _nominal(self, coverage: float) -> float:
        forest = self._quantile_forest()
        return forest.nominal(coverage) if forest else coverage

    def _quantiles(self, X: Any, levels: Array) -> Array:
        rows = self._read(X)
        if self._calibration_ is None:
            raise ValueError(
                "Quantiles are calibrated on rows that two members left out, and there are none. "
                "Raise n_estimators, or lower max_samples."
            )
        if self._node_targets_ and (forest := self._quantile_forest()):
            trees = self._predictor_.trees
            with self._team() as pool:
                return forest.quantiles(trees, self._node_targets_, rows, levels, pool)
        mean, squares = np.zeros((2, len(rows)))
        for count, answers in enumerate(self._each_answer(rows), start=1):  # Welford's method.
            step = answers[:, 0] - mean
            mean += step / count
            squares += step * (answers[:, 0] - mean)
        variances = squares / (self.n_estimators_ - 1)
        return self._calibration_.quantiles(mean, variances, levels).clip(*self._range_)
