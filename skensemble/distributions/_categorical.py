"""The categorical distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution

_LEAST = 1e-12  # Of a class's prior and of its information.


@dataclass(frozen=True)
class Choice:
    """A distribution over the positions in `classes_` for each row, with SciPy's method names."""

    probabilities: Array

    def pmf(self, k: Any) -> Array:
        return (self.probabilities * (self._positions() == np.asarray(k)[..., None])).sum(axis=-1)

    def logpmf(self, k: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.pmf(k))

    def cdf(self, k: Any) -> Array:
        return (self.probabilities * (self._positions() <= np.asarray(k)[..., None])).sum(axis=-1)

    def ppf(self, q: Any) -> Array:
        return (self.probabilities.cumsum(axis=1)[:, :-1] < np.asarray(q)[..., None]).sum(axis=-1)

    def _positions(self) -> Array:
        return np.arange(self.probabilities.shape[1])


class Categorical(Distribution):
    """The distribution of `NaturalBoost`. Parameters: the log-odds, or else a logit per class.

    Parameters
    ----------
    n_classes : int, default=2
        The number of classes, which y gives as positions.
    """

    def __init__(self, n_classes: int = 2) -> None:
        self.n_classes = n_classes

    @property
    def logs(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(range(self.n_classes if self.n_classes > 2 else 1))

    @property
    def link(self) -> str:  # type: ignore[override]
        return "softmax" if self.n_classes > 2 else "logistic"

    def start(self, y: Array, weight: Array) -> Array:
        totals = np.bincount(y, weight, self.n_classes)
        priors = np.log(np.maximum(totals / totals.sum(), _LEAST))
        return priors if self.n_classes > 2 else np.diff(priors)

    def frozen(self, theta: Array) -> Choice:
        return Choice(softmax(theta if len(theta) > 1 else [0 * theta[0], theta[0]], axis=0).T)

    def log_score(self, y: Array, theta: Array) -> Array:
        if len(theta) == 1:
            return -log_expit((2 * y - 1) * theta[0])
        return -log_softmax(theta, axis=0)[y, np.arange(len(y))]

    def log_gradient(self, y: Array, theta: Array) -> Array:
        if len(theta) == 1:
            return expit(theta) - y
        return softmax(theta, axis=0) - (y == np.arange(len(theta))[:, None])

    def log_metric(self, theta: Array) -> Array:
        """With a logit per class, diag(p) gives the same natural gradient as diag(p) − p pᵀ."""
        information = expit(theta) * expit(-theta) if len(theta) == 1 else softmax(theta, axis=0)
        return np.maximum(information, _LEAST)
