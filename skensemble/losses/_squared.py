"""Squared error."""

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss


class SquaredError(Loss):
    """``(y − raw)² / 2``, which estimates the mean. Its name is ``"squared_error"``."""

    def value(self, y: Array, raw: Array) -> Array:
        return (y - raw) ** 2 / 2

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return raw - y, np.ones(len(y))

    def start(self, y: Array, offset: Array, weight: Array) -> float:
        residual = y - offset
        # Measured from one of the values, so that a constant target is met exactly.
        return residual[0] + np.average(residual - residual[0], weights=weight)
