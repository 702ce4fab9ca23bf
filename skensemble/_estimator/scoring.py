"""Scoring of predictions that are already made, with any of scikit-learn's scorers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from skensemble._data.dataset import Dataset
from skensemble._model.links import IDENTITY, Link, labels_of, probabilities_of, squeezed
from skensemble._runtime.jit import Array

#: Scores predictions for rows that it knows. Higher is better.
Scorer = Callable[[Array], float]


class _Predictions(BaseEstimator):
    """Stands in for a fitted estimator before a scorer, and gives the same for any X."""

    def __init__(self, raw: Array, link: Any, classes_: Any = None) -> None:
        self.raw, self.link = raw, link
        if classes_ is not None:
            self.classes_ = classes_

    @property
    def distribution_(self) -> Any:
        return self.link.distribution

    def predict_parameters(self, X: Any) -> Array:
        return self.link.theta(self.raw).T

    def predict_dist(self, X: Any) -> Any:
        return self.distribution_.frozen(self.link.theta(self.raw))


class _Regression(RegressorMixin, _Predictions):
    def predict(self, X: Any) -> Array:
        return self.link(self.raw)


class _Classification(ClassifierMixin, _Predictions):
    """With the identity link, the raw scores are the probabilities themselves."""

    def predict(self, X: Any) -> Array:
        return labels_of(self.raw, self.classes_, 0.5 * (self.link is IDENTITY))

    def predict_proba(self, X: Any) -> Array:
        return probabilities_of(self.raw, self.link, self.classes_)

    @available_if(lambda self: self.link is not IDENTITY)
    def decision_function(self, X: Any) -> Array:
        return self.raw


def _scorer(scoring: Any, rows: Dataset, link: Link) -> Scorer:
    scorer, X = get_scorer(scoring), rows.features() if callable(scoring) else None
    extra = {} if rows.weight is None else {"sample_weight": rows.weight}
    if (classes := rows.classes) is None:
        return lambda raw: float(scorer(_Regression(raw, link), X, rows.y, **extra))
    y = classes[rows.y]
    return lambda raw: float(scorer(_Classification(raw, link, rows.labels), X, y, **extra))


def raw_scorer(
    scoring: Any, rows: Dataset, link: Link, loss: Callable[[Array, Array], Array]
) -> Scorer:
    """Score a booster's raw predictions: by `scoring`, or else by minus the mean `loss`."""
    # Scorers fail on rows that lack a class, as the held-out rows do if it has a single one.
    lacks_class = rows.n_classes and np.unique(rows.y).size < rows.n_classes
    # To scikit-learn, the log loss of several labels would be that of one target's classes.
    if scoring is None or lacks_class or (scoring == "neg_log_loss" and rows.n_targets > 1):
        return lambda raw: -rows.mean(loss(rows.y, raw))
    scorer = _scorer(scoring, rows, link)

    def checked(raw: Array) -> float:
        if np.isnan(score := scorer(raw.copy())):
            raise ValueError(f"scoring={scoring!r} gave NaN on {len(rows)} rows.")
        return score

    return checked


def response_scorer(scoring: Any, rows: Dataset) -> Scorer:
    """Score a column for each target, or a probability per class. None is R² or accuracy."""
    if scoring is None or (scoring == "neg_log_loss" and rows.n_classes):
        return lambda responses: _common_score(scoring, responses, rows)
    scorer = _scorer(scoring, rows, IDENTITY)
    return scorer if rows.n_classes else lambda responses: scorer(squeezed(responses))


def _common_score(scoring: str | None, responses: Array, rows: Dataset) -> float:
    """Unlike the scorers, this copes with one row, and with classes that y lacks."""
    y, weight = rows.y, rows.weight
    if rows.n_targets > 1:
        return _score_of_several(scoring, responses, rows)
    if rows.n_classes and scoring:  # Clipped as `log_loss` clips it.
        own = np.maximum(responses[np.arange(len(y)), y], np.finfo(float).eps)
        return float(np.average(np.log(own), weights=weight))
    if rows.n_classes:
        return float(np.average(responses.argmax(axis=1) == y, weights=weight))
    error = np.average((responses[:, 0] - y) ** 2, weights=weight)
    spread = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / spread if np.ptp(y) else np.allclose(responses[:, 0], y, 1e-12, 0))


def _score_of_several(scoring: str | None, responses: Array, rows: Dataset) -> float:
    if rows.n_classes and not scoring:  # All of a row's labels must be right.
        return rows.mean(((responses > 0.5) == rows.y).all(axis=1))
    columns = [np.c_[1 - own, own] if rows.n_classes else own[:, None] for own in responses.T]
    scores = [_common_score(scoring, own, rows.of_target(k)) for k, own in enumerate(columns)]
    return float(np.mean(scores))
