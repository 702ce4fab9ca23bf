"""The meta-learners that are used when none is given: weighted pools of the members."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from skensemble._model.estimators import vote_scores
from skensemble._model.links import squeezed
from skensemble._model.serialisation import saved_as
from skensemble._runtime.jit import Array

# A member that gives a class no chance must not veto it.
_LEAST_PROBABILITY = 1e-3
# How many rows' worth of evidence it takes to move the weights away from equal.
_PRIOR_ROWS = 2.0
_CHANCE = 4.0  # A squared t-statistic that noise reaches.


def as_probabilities(responses: Array, method: str, n_classes: int, n_targets: int = 1) -> Array:
    """Read a member's responses, with a column per class unless it only predicts, as chances."""
    if n_targets > 1:  # A column for each label.
        return expit(responses) if method == "decision_function" else responses.clip(0, 1)
    if method == "decision_function":
        return softmax(responses, axis=1)
    if method == "predict":  # A position between two classes is shared between them.
        return np.maximum(1 - abs(responses.clip(0, n_classes - 1) - np.arange(n_classes)), 0)
    return responses


def merged_rows(X: Array, y: Array, weight: Array | None) -> tuple[Array, Array, Array]:
    """Sort rows and merge equal ones, so that neither order nor repeats change a single bit."""
    weight = np.ones(len(y)) if weight is None else weight / min(np.sort(weight).mean(), 1)
    order = np.lexsort((weight, *np.atleast_2d(y.T), *X.T))
    X, y = X[order], y[order]
    both = np.column_stack([X, y])
    firsts = np.flatnonzero(np.append(True, (both[1:] != both[:-1]).any(axis=1)))
    return X[firsts], y[firsts], np.add.reduceat(weight[order], firsts)


def towards_best(
    coef: Array, intercept: Any, pooled: Array, by_member: Array, weight: Array
) -> tuple[Array, Any]:
    """Move a pool towards its best member, as far as its lead over that one could be chance.

    It takes the rows' losses under the pool, and under each member.
    """
    best = np.einsum("mn,n->m", by_member, weight).argmin()
    gains = by_member[best] - pooled
    signal, noise = (gains * weight).sum() ** 2, _CHANCE * (gains * gains * weight).sum()
    share = signal / (signal + noise) if noise else 1.0
    return share * coef + (1 - share) * (np.arange(coef.size) == best), share * intercept


@saved_as("log pool")
class LogPool(ClassifierMixin, BaseEstimator):
    """The softmax of a weighted sum of the members' log-probabilities, plus a bias per class.

    The weights `coef_` are not negative. Their sum sharpens or flattens the probabilities.
    """

    def __init__(self, methods: tuple[str, ...], n_classes: int, seen: tuple[int, ...]) -> None:
        self.methods, self.n_classes, self.seen = methods, n_classes, seen

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        X, y, weight = merged_rows(X, y, sample_weight)
        logs, n_members = self._logs(X), len(self.methods)
        truth = y[:, None] == np.arange(len(self.seen))
        prior = np.append(np.full(n_members, 1 / n_members), np.zeros(len(self.seen)))

        def objective(theta: Array) -> tuple[float, Array]:
            log_p = log_softmax(_pooled(logs, theta[:n_members]) + theta[n_members:], axis=1)
            pull = (np.exp(log_p) - truth) * weight[:, None]
            gradient = np.append(np.einsum("mnk,nk->m", logs, pull), pull.sum(axis=0))
            loss = _PRIOR_ROWS * np.square(theta - prior).sum() / 2 - (log_p[truth] * weight).sum()
            return loss / weight.sum(), (gradient + _PRIOR_ROWS * (theta - prior)) / weight.sum()

        bounds = [(0, None)] * n_members + [(None, None)] * len(self.seen)
        theta = minimize(objective, prior, jac=True, bounds=bounds, method="L-BFGS-B").x
        coef, intercept = theta[:n_members], theta[n_members:]
        pooled = -log_softmax(_pooled(logs, coef) + intercept, axis=1)[truth]
        by_member = -log_softmax(logs, axis=2)[:, truth]
        self.coef_, self.intercept_ = towards_best(coef, intercept, pooled, by_member, weight)
        return self

    def decision_function(self, X: Array) -> Array:
        return squeezed(vote_scores(self._scores(X)))

    def predict_proba(self, X: Array) -> Array:
        return softmax(self._scores(X), axis=1)

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _scores(self, X: Array) -> Array:
        return _pooled(self._logs(X), self.coef_) + self.intercept_

    @property
    def widths(self) -> list[int]:
        """How many columns each member has."""
        return [
            1 if m == "predict" or self.n_classes == 2 else self.n_classes for m in self.methods
        ]

    def _logs(self, X: Array) -> Array:
        logs = []
        for part, method in zip(np.split(X, np.cumsum(self.widths)[:-1], axis=1), self.methods):
            if self.n_classes == 2 and method != "predict":
                part = np.hstack([1 - part if method == "predict_proba" else -part, part])
            chances = as_probabilities(part, method, self.n_classes)[:, self.seen]
            logs.append(np.log(chances + _LEAST_PROBABILITY / self.n_classes))
        return np.array(logs)


def _pooled(responses: Array, weights: Array) -> Array:
    """Sum over the first axis without BLAS, whose last bit depends on its threads."""
    return np.einsum("m,m...->...", weights, responses)


@saved_as("linear pool")
class LinearPool(RegressorMixin, BaseEstimator):
    """Least squares with weights `coef_` that are not negative (Breiman, 1996), in any unit."""

    is_mean = False  # For those of format 1.

    def __init__(self, is_mean: bool = False) -> None:
        """A mean has no intercept and weights that add up to 1, so it keeps the members' offset."""
        self.is_mean = is_mean

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        X, y, weight = merged_rows(X, y, sample_weight)
        n_members = X.shape[1]
        x_mean, y_mean = np.average(X, 0, weight), np.average(y, 0, weight)
        centred = np.column_stack([X - x_mean, y - y_mean])
        centred /= (unit := abs(centred).max() or 1.0)
        moments = np.einsum("ni,nj,n->ij", centred, centred, weight / weight.sum())
        gram, cross = moments[:-1, :-1], moments[:-1, -1]
        equal = np.full(n_members, 1 / n_members)
        noise = np.average((_pooled(centred.T[:-1], equal) - centred[:, -1]) ** 2, weights=weight)
        ridge = max(_PRIOR_ROWS * noise / weight.sum(), 1e-12 * gram.max()) or 1.0
        root = np.linalg.cholesky(gram + ridge * np.eye(n_members))
        self.coef_ = nnls(root.T, np.linalg.solve(root, cross + ridge * equal))[0]
        if self.is_mean:
            self.coef_ = self.coef_ / self.coef_.sum() if self.coef_.any() else equal
        self.intercept_ = 0.0 if self.is_mean else y_mean - self.coef_ @ x_mean
        losses = np.square((np.vstack([self.predict(X), X.T]) - y) / unit)
        self.coef_, self.intercept_ = towards_best(
            self.coef_, self.intercept_, losses[0], losses[1:], weight
        )
        return self

    @property
    def widths(self) -> list[int]:
        """How many columns each member has."""
        return [1] * self.coef_.size

    def predict(self, X: Array) -> Array:
        return _pooled(np.ascontiguousarray(X.T), self.coef_) + self.intercept_
