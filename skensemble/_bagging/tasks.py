"""Classification and regression for bagged ensembles."""

from typing import Annotated, Any

import numpy as np

from skensemble._bagging.bagger import Bagger
from skensemble._bagging.intervals import Calibration
from skensemble._bagging.oob import Ledger
from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.parameters import FLAG, estimator, fitted, one_of
from skensemble._estimator.quantiles import QuantileMixin
from skensemble._runtime.jit import Array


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

    def _publish_answers(self, answers: Array, ledger: Ledger) -> None:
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

    def _publish_answers(self, answers: Array, ledger: Ledger) -> None:
        self.oob_prediction_ = answers[:, 0]
        known = ledger.counts > 1
        residuals = (ledger.y - ledger.means()[:, 0])[known]
        # Trees never predict outside the targets that they saw, and so neither do their quantiles.
        self._range_ = (-np.inf, np.inf) if self._members() else (ledger.y.min(), ledger.y.max())
        self._calibration_ = None
        if known.any():
            counts = ledger.counts[known]
            variances = ledger.variances()[known] * counts / (counts - 1)
            self._calibration_ = Calibration.learn(residuals, variances, ledger.weight[known])

    def _quantiles(self, X: Any, levels: Array) -> Array:
        rows = self._read(X)
        if self._calibration_ is None:
            raise ValueError(
                "Quantiles are calibrated on rows that two members left out, and there are none. "
                "Raise n_estimators, or lower max_samples."
            )
        mean, squares = np.zeros((2, len(rows)))
        for count, answers in enumerate(self._each_answer(rows), start=1):  # Welford's method.
            step = answers[:, 0] - mean
            mean += step / count
            squares += step * (answers[:, 0] - mean)
        variances = squares / (self.n_estimators_ - 1)
        return self._calibration_.quantiles(mean, variances, levels).clip(*self._range_)
