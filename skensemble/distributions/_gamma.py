"""The gamma distribution."""

import functools
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution, mean_and_deviation

_LOG_SHAPES = np.log([0.05, 1e6])
_NUDGE = np.array([[0], [1e-5]])  # The distribution function has no closed derivative in the shape.


class Gamma(Distribution):
    """Parameters: the logs of the mean and of the shape. Its name is ``"gamma"``."""

    support, logs, spread = "positive", (0, 1), 1
    link = "exp"

    def start(self, y: Array, weight: Array) -> Array:
        mean, deviation = mean_and_deviation(y, weight)
        return np.log([mean, (mean / deviation) ** 2])

    def bounds(self, start: Array) -> Array:
        return np.column_stack([super().bounds(start)[:, 0], _LOG_SHAPES])

    def frozen(self, theta: Array) -> Any:
        return stats.gamma(np.exp(theta[1]), scale=np.exp(theta[0] - theta[1]))

    def log_score(self, y: Array, theta: Array) -> Array:
        shape, x = np.exp(theta[1]), y * np.exp(theta[1] - theta[0])
        return special.gammaln(shape) - shape * np.log(x) + x + np.log(y)

    def log_gradient(self, y: Array, theta: Array) -> Array:
        shape, ratio = np.exp(theta[1]), y * np.exp(-theta[0])
        by_shape = special.digamma(shape) - theta[1] + ratio - 1 - np.log(ratio)
        return shape * np.array([1 - ratio, by_shape])

    def log_metric(self, theta: Array) -> Array:
        shape = np.exp(theta[1])
        return shape * np.array([np.ones(shape.size), shape * special.zeta(2, shape) - 1])

    def crps(self, y: Array, theta: Array) -> Array:
        below = special.gammainc(np.exp(theta[1]), y * np.exp(theta[1] - theta[0]))
        return y * (2 * below - 1) + self._pull(y, theta)

    def crps_gradient(self, y: Array, theta: Array) -> Array:
        by_shape = (self.crps(y, theta + _NUDGE) - self.crps(y, theta - _NUDGE)) / (2 * _NUDGE[1])
        return np.array([self._pull(y, theta), by_shape])

    def crps_metric(self, theta: Array) -> Array:
        return np.exp(theta[0] + theta[1] / -2) * _metric_by_shape()(theta[1])

    def _pull(self, y: Array, theta: Array) -> Array:
        mean, shape = np.exp(theta)
        below = special.gammainc(shape + 1, y * shape / mean)
        return mean * (1 - 2 * below - 1 / (shape * special.beta(0.5, shape)))


@functools.cache
def _metric_by_shape() -> CubicSpline:
    """Tabulate 2 ∫ ∇F ∇Fᵀ dy at mean 1, times the root of the shape, which keeps it smooth."""
    logs = np.linspace(_LOG_SHAPES[0], _LOG_SHAPES[1], 200)
    theta = np.array([0 * logs, logs])
    distribution, tails = Gamma().frozen, np.array([[1e-10], [1 - 1e-10]])
    low, high = np.log(np.maximum(distribution(theta).ppf(tails), 1e-15))
    y = np.exp(np.linspace(low, high, 400))
    by_shape = (distribution(theta + _NUDGE).cdf(y) - distribution(theta - _NUDGE).cdf(y)) / 2e-5
    slopes = np.array([-y * distribution(theta).pdf(y), by_shape])
    metric = 2 * np.einsum("iyk,jyk,yk->ijk", slopes, slopes, y) * (high - low) / (len(y) - 1)
    return CubicSpline(logs, metric * np.exp(logs / 2), axis=2)
