"""Scoring of predictions that are already made, with any of scikit-learn's scorers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from skensemble._estimator.parameters import CALLABLE, NONE, Rule
from skensemble._runtime.jit import Array

SCORING = (
    Rule("scorer name", lambda v: isinstance(v, str) and v in get_scorer_names()) | CALLABLE | NONE
)


class _Numbers(RegressorMixin, BaseEstimator):
    """Stands in for a regressor."""

    def __init__(self, answers: Array) -> None:
        self.answers = answers

    def predict(self, X: Any) -> Array:
        return self.answers[:, 0]


class _Probabilities(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier."""

    def __init__(self, answers: Array, classes_: Array) -> None:
        self.answers, self.classes_ = answers, classes_

    def predict(self, X: Any) -> Array:
        return self.classes_[self.answers.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        return self.answers


def make_judge(
    scoring: Any, X: Callable[[], Any], y: Array, weight: Array | None, classes: Array | None
) -> Callable[[Array], float]:
    """Return a function that scores a column of predictions, or a column per class.

    With no `scoring` it gives accuracy or R². `X` is called only if the scorer may want the rows.
    """
    if scoring is None or (scoring == "neg_log_loss" and classes is not None):
        return lambda answers: _common_score(scoring, answers, y, weight, classes is not None)
    scorer, rows = get_scorer(scoring), X() if callable(scoring) else None
    extra = {} if weight is None else {"sample_weight": weight}
    if classes is None:
        return lambda answers: float(scorer(_Numbers(answers), rows, y, **extra))
    return lambda answers: float(
        scorer(_Probabilities(answers, classes), rows, classes[y], **extra)
    )


def log_likelihoods(probabilities: Array, y: Array) -> Array:
    """Return the log of each row's probability of its own class, as `log_loss` clips it."""
    return np.log(np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps))


def _common_score(
    scoring: str | None, answers: Array, y: Array, weight: Array | None, has_classes: bool
) -> float:
    """Unlike the scorers, this copes with one row, and with classes that y lacks."""
    if has_classes:
        values = log_likelihoods(answers, y) if scoring else answers.argmax(axis=1) == y
        return float(np.average(values, weights=weight))
    error = np.average((answers[:, 0] - y) ** 2, weights=weight)
    spread = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / spread if np.ptp(y) else np.allclose(answers[:, 0], y, 1e-12, 0))
