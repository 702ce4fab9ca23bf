"""The log-normal distribution."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution
from skensemble.distributions._normal import Normal

_OF_LOGS = Normal()
_WIDEST = 10.0  # The mean grows as exp(σ² / 2).


class LogNormal(Distribution):
    """Parameters: those of `Normal`, for the log of y. Its name is ``"lognormal"``."""

    support, logs, spread = "positive", (0, 1), 1

    def start(self, y: Array, weight: Array) -> Array:
        return _OF_LOGS.start(np.log(y), weight)

    def bounds(self, start: Array) -> Array:
        return np.minimum(super().bounds(start), [np.inf, np.log(_WIDEST)])

    def frozen(self, theta: Array) -> Any:
        return stats.lognorm(np.exp(theta[1]), scale=np.exp(theta[0]))

    def mean(self, theta: Array) -> Array:
        return np.exp(theta[0] + np.exp(2 * theta[1]) / 2)

    def log_score(self, y: Array, theta: Array) -> Array:
        return _OF_LOGS.log_score(np.log(y), theta) + np.log(y)

    def log_gradient(self, y: Array, theta: Array) -> Array:
        return _OF_LOGS.log_gradient(np.log(y), theta)

    def log_metric(self, theta: Array) -> Array:
        return _OF_LOGS.log_metric(theta)

    def crps(self, y: Array, theta: Array) -> Array:
        _, z, pull = self._terms(y, theta)
        return y * (2 * ndtr(z) - 1) + pull

    def crps_gradient(self, y: Array, theta: Array) -> Array:
        sigma, z, pull = self._terms(y, theta)
        peaks = np.sqrt(2) * y * np.exp(-z * z / 2) - np.exp(theta[0] + sigma**2 / 4)
        return np.array([pull, sigma * (sigma * pull + peaks / np.sqrt(np.pi))])

    def crps_metric(self, theta: Array) -> Array:
        sigma = np.exp(theta[1])
        half, size = np.full(sigma.shape, 0.5), sigma * np.exp(theta[0] + sigma**2 / 4)
        return np.array([[sigma**-2, half], [half, sigma**2 / 4 + half]]) * size / np.sqrt(np.pi)

    def _terms(self, y: Array, theta: Array) -> tuple[Array, Array, Array]:
        sigma = np.exp(theta[1])
        z = (np.log(y) - theta[0]) / sigma
        return sigma, z, 2 * self.mean(theta) * (ndtr(-sigma / np.sqrt(2)) - ndtr(z - sigma))
