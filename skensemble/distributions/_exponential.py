"""The exponential distribution."""

from typing import Any

import numpy as np
from scipy import stats

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution


class Exponential(Distribution):
    """Parameter: the log of the mean. Its name is ``"exponential"``."""

    support, logs = "zero or positive", (0,)
    link = "exp"

    def start(self, y: Array, weight: Array) -> Array:
        return np.log([np.average(y, weights=weight) or 1e-9])

    def frozen(self, theta: Array) -> Any:
        return stats.expon(scale=np.exp(theta[0]))

    def log_score(self, y: Array, theta: Array) -> Array:
        return theta[0] + y * np.exp(-theta[0])

    def log_gradient(self, y: Array, theta: Array) -> Array:
        return 1 - y * np.exp(-theta)

    def log_metric(self, theta: Array) -> Array:
        return np.ones(theta.shape)

    def crps(self, y: Array, theta: Array) -> Array:
        mean = np.exp(theta[0])
        return y + mean * (2 * np.exp(-y / mean) - 1.5)

    def crps_gradient(self, y: Array, theta: Array) -> Array:
        mean = np.exp(theta)
        return 2 * (mean + y) * np.exp(-y / mean) - 1.5 * mean

    def crps_metric(self, theta: Array) -> Array:
        return np.exp(theta) / 2
