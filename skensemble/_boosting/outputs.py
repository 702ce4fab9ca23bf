"""From a booster's raw scores to what users ask for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skensemble._boosting.loop import Booster
from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.parameters import estimator
from skensemble._runtime.jit import Array


@estimator
class BoostedClassifier(Classifier, Booster):
    """Raw scores are one per row for two classes, and otherwise one per class."""

    def _inverse_link(self, raw: Array) -> Array:
        raise NotImplementedError

    def _probabilities(self, raw: Array) -> Array:
        if len(self.classes_) == 1:
            return np.ones((len(raw), 1))
        p = self._inverse_link(raw)
        return np.column_stack([1 - p, p]) if raw.ndim == 1 else p

    def _positions(self, raw: Array) -> Array:
        return (raw > 0).astype(np.intp) if raw.ndim == 1 else raw.argmax(axis=1)

    def _labels(self, raw: Array) -> Array:
        return self.classes_.take(self._positions(raw), mode="clip")

    def decision_function(self, X: Any) -> Array:
        """Return raw scores: that of ``classes_[1]`` for two classes, and else one per class."""
        return self._raw(X)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return self._probabilities(self._raw(X))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return self._labels(self._raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return self._staged_raw(X)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return map(self._probabilities, self._staged_raw(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._staged_raw(X))


@estimator
class BoostedRegressor(Regressor, Booster):
    def _inverse_link(self, raw: Array) -> Array:
        return raw

    def predict(self, X: Any) -> Array:
        """Return each row's prediction."""
        return self._inverse_link(self._raw(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._inverse_link, self._staged_raw(X))
