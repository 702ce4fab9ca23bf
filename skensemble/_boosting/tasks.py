"""Classification and regression for the tree boosters: the choice of loss, and offsets."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

from skensemble._boosting.outputs import BoostedClassifier, BoostedRegressor
from skensemble._boosting.tree_booster import TreeBooster
from skensemble._estimator.parameters import Rule, estimator, instance, one_of, real
from skensemble._estimator.reading import FitArgs
from skensemble._runtime.jit import Array
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._huber import Huber
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._quantile import AbsoluteError, Quantile
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Gamma, Poisson, Tweedie

_CLASSIFICATION = {"log_loss": LogLoss, "exponential": Exponential}
_REGRESSION = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
_REGRESSION_LOSS = Rule(
    "regression Loss", lambda v: isinstance(v, Loss) and not isinstance(v, ClassificationLoss)
)


@estimator
class _WithLoss(TreeBooster):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        offset : array-like of shape (n_samples,), optional
            A known part of each row's raw score, such as the log of its exposure. The methods
            that predict take it too, and use 0 without it. Not for more than two classes.
        groups : array-like of shape (n_samples,), optional
            Early stopping holds out whole groups.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows to use instead of holding some out.

        Returns
        -------
        self
        """
        if X_val is not None and (offset is None) != (offset_val is None):
            raise ValueError("With X_val, offset and offset_val go together: pass both or neither.")
        validation = FitArgs(X_val, y_val, sample_weight_val, offset_val, suffix="_val")
        return self._fit(FitArgs(X, y, sample_weight, offset, groups), validation)

    def _make_loss(self) -> Loss:
        if isinstance(self.loss, Loss):
            return clone(self.loss)
        loss = (_CLASSIFICATION | _REGRESSION)[self.loss]()
        settings = self.get_params()
        return loss.set_params(**{k: settings[k] for k in loss.get_params() if k in settings})


@estimator
class LossClassifier(BoostedClassifier, _WithLoss):
    loss: Annotated[
        Any,
        one_of(*_CLASSIFICATION) | instance("ClassificationLoss", ClassificationLoss),
        "The loss to minimise; see `skensemble.losses`. Only log loss takes more than two classes.",
    ] = "log_loss"

    def _inverse_link(self, raw: Array) -> Array:
        return self._loss_.inverse_link(raw)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return raw scores: that of ``classes_[1]`` for two classes, and else one per class."""
        return self._raw(X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return self._probabilities(self._raw(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return each row's most probable label."""
        return self._labels(self._raw(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return self._staged_raw(X, offset)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return map(self._probabilities, self._staged_raw(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)


@estimator
class LossRegressor(BoostedRegressor, _WithLoss):
    loss: Annotated[
        Any,
        one_of(*_REGRESSION) | _REGRESSION_LOSS,
        "The loss to minimise; see `skensemble.losses`.",
    ] = "squared_error"
    quantile: Annotated[
        float,
        real(0, 1, "()"),
        """For ``loss="quantile"``, the quantile to predict. For ``"huber"``, the share of
        residuals that are squared. Unused by other losses.""",
    ] = 0.9
    power: Annotated[
        float, real(1, 2, "[]"), 'The variance power of ``loss="tweedie"``. Unused by other losses.'
    ] = 1.5

    def _inverse_link(self, raw: Array) -> Array:
        return self._loss_.inverse_link(raw)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return each row's prediction."""
        return self._inverse_link(self._raw(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._inverse_link, self._staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the R² of `predict`."""
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)
