"""The Poisson distribution."""

from typing import Any

import numpy as np
from scipy import special, stats

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution


class Poisson(Distribution):
    """Parameter: the log of the mean. Its name is ``"poisson"``."""

    support, logs = "a whole number, zero or positive", (0,)
    link = "exp"

    def start(self, y: Array, weight: Array) -> Array:
        return np.log([np.average(y, weights=weight) or 1e-9])

    def frozen(self, theta: Array) -> Any:
        return stats.poisson(np.exp(theta[0]))

    def log_score(self, y: Array, theta: Array) -> Array:
        return np.exp(theta[0]) - y * theta[0] + special.gammaln(y + 1)

    def log_gradient(self, y: Array, theta: Array) -> Array:
        return np.exp(theta) - y

    def log_metric(self, theta: Array) -> Array:
        return np.exp(theta)

    def crps(self, y: Array, theta: Array) -> Array:
        mean, chance = np.exp(theta[0]), np.exp(-self.log_score(y, theta))
        between_draws = special.i0e(2 * mean) + special.i1e(2 * mean)
        return (y - mean) * (2 * special.pdtr(y, mean) - 1) + mean * (2 * chance - between_draws)

    def crps_gradient(self, y: Array, theta: Array) -> Array:
        mean = np.exp(theta)
        below = special.pdtr(y, mean) - np.exp(-self.log_score(y, theta))
        return mean * (1 - 2 * below - special.i0e(2 * mean))

    def crps_metric(self, theta: Array) -> Array:
        return 2 * np.exp(2 * theta) * special.i0e(2 * np.exp(theta))
