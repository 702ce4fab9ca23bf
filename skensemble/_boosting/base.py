"""The methods with which boosters predict. Those with a `loss` also take an offset."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

from skensemble._estimator.base import BaseEnsemble, narrowed_to
from skensemble._estimator.inputs import classes_of, count_targets
from skensemble._estimator.predicting import log_of, raw_scores, staged_raw_scores
from skensemble._model.links import labels_of, probabilities_of, squeezed
from skensemble._runtime.jit import Array
from skensemble.losses._per_output import Quantiles


class BoostedClassifier(ClassifierMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}
    estimator: Any
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """Return raw scores: that of ``classes_[1]`` for two classes, and else one per class."""
        return squeezed(raw_scores(self, X))

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return probabilities_of(self.decision_function(X), self._model.link, self.classes_)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_of(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        return labels_of(self.decision_function(X), self.classes_)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return staged_raw_scores(self, X)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        stages = staged_raw_scores(self, X)
        return (probabilities_of(raw, self._model.link, self.classes_) for raw in stages)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (labels_of(raw, self.classes_) for raw in staged_raw_scores(self, X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round."""
        return map(partial(accuracy_score, y, sample_weight=sample_weight), self.staged_predict(X))

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([self.estimator], super().__sklearn_tags__())


class BoostedRegressor(RegressorMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}
    estimator: Any

    def predict(self, X: Any) -> Array:
        """Return each row's prediction."""
        raw = squeezed(raw_scores(self, X))
        return self._model.link(raw)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (self._model.link(raw) for raw in staged_raw_scores(self, X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round."""
        return map(partial(r2_score, y, sample_weight=sample_weight), self.staged_predict(X))

    def __sklearn_tags__(self) -> Any:
        return narrowed_to([self.estimator], super().__sklearn_tags__())


class LossClassifier(ClassifierMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}
    classes_: Array

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return raw scores: that of ``classes_[1]`` for two classes, and else one per class."""
        return squeezed(raw_scores(self, X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Return each row's probability of each class in `classes_`."""
        return self._probabilities(self.decision_function(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_of(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return each row's most probable label."""
        return labels_of(self.decision_function(X, offset), classes_of(self))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return staged_raw_scores(self, X, offset)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        stages = staged_raw_scores(self, X, offset)
        return map(self._probabilities, stages)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (labels_of(raw, classes_of(self)) for raw in staged_raw_scores(self, X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def _probabilities(self, raw: Array) -> Array:
        if count_targets(self) > 1:
            return self._model.link(raw)
        return probabilities_of(raw, self._model.link, self.classes_)


class LossRegressor(RegressorMixin, BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True}

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return each row's prediction."""
        raw = squeezed(raw_scores(self, X, offset))
        return self._model.link(raw)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (self._model.link(raw) for raw in staged_raw_scores(self, X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the R² of `predict`; or for several quantiles, the mean of their D²."""
        predicted = self.predict(X, offset)
        if not isinstance(loss := self._model.link.loss, Quantiles):
            return r2_score(y, predicted, sample_weight=sample_weight)
        d2 = partial(d2_pinball_score, y, sample_weight=sample_weight)
        return float(
            np.mean([d2(own, alpha=level) for level, own in zip(loss.levels, predicted.T)])
        )
