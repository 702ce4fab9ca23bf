"""The negative binomial distribution."""

from typing import Any

import numpy as np
from scipy import special, stats

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution, mean_and_deviation

_SMALLEST_SIZE = 1e-3
_LARGEST_SIZE = 1e3  # As a multiple of the mean, past which it is as good as a Poisson.
_STEP = 0.6  # Of the integral for the Fisher information, in log t.


class NegativeBinomial(Distribution):
    """Parameters: the logs of the mean μ and of the size r. Its name is ``"negative_binomial"``.

    The variance is μ + μ²/r.
    """

    support, logs, spread = "a whole number, zero or positive", (0, 1), 1
    link = "exp"

    def start(self, y: Array, weight: Array) -> Array:
        mean, deviation = mean_and_deviation(y, weight)
        mean = mean or 1e-9
        return np.log([mean, mean**2 / max(deviation**2 - mean, mean / 10)])

    def bounds(self, start: Array) -> Array:
        sizes = np.log([_SMALLEST_SIZE, _LARGEST_SIZE * max(np.exp(start[0]), 1)])
        return np.column_stack([super().bounds(start)[:, 0], sizes])

    def frozen(self, theta: Array) -> Any:
        return stats.nbinom(np.exp(theta[1]), special.expit(theta[1] - theta[0]))

    def log_score(self, y: Array, theta: Array) -> Array:
        size, odds = np.exp(theta[1]), theta[0] - theta[1]
        ways = -special.betaln(size, y + 1) - np.log(size + y)
        return -ways - size * special.log_expit(-odds) - y * special.log_expit(odds)

    def log_gradient(self, y: Array, theta: Array) -> Array:
        mean, size = np.exp(theta)
        by_mean = size * (mean - y) / (size + mean)
        by_size = special.digamma(size) - special.digamma(size + y) + np.log1p(mean / size)
        return np.array([by_mean, size * by_size - by_mean])

    def log_metric(self, theta: Array) -> Array:
        """The size's information, ψ'(r) − E ψ'(r + y) − μ / (r (r + μ)), is one integral."""
        mean, size = np.exp(theta)
        integral = np.zeros(mean.size)
        for log_t in np.arange(-np.log((1 + mean + size).max()) - 7, 4 - theta[1].min(), _STEP):
            t = np.exp(log_t)
            gap = -np.expm1(-t)
            expected = -np.expm1(-size * np.log1p(mean * gap / size))  # 1 − E exp(−t y)
            integral += t * np.exp(-size * t) * (t / gap * expected + np.expm1(-mean * t))
        return np.array(
            [mean * size / (mean + size), np.maximum(size**2 * _STEP * integral, 1e-12)]
        )
