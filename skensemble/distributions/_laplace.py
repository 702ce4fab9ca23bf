"""The Laplace distribution."""

from typing import Any

import numpy as np
from scipy import stats

from skensemble._runtime.jit import Array
from skensemble.distributions._location_scale import LocationScale


class Laplace(LocationScale):
    """Parameters: the median and the log of the scale. Its name is ``"laplace"``."""

    def frozen(self, theta: Array) -> Any:
        return stats.laplace(theta[0], np.exp(theta[1]))

    def _surprise(self, z: Array) -> Array:
        return abs(z) + np.log(2)

    def _slope(self, z: Array) -> Array:
        return np.sign(z)

    def _information(self) -> tuple[float, float]:
        return 1, 1

    def _balance(self, z: Array) -> Array:
        return -np.sign(z) * np.expm1(-abs(z))

    def _remainder(self, z: Array) -> Array:
        return (1 + abs(z)) * np.exp(-abs(z)) - 3 / 4

    def _squared_density_moments(self) -> tuple[float, float]:
        return 1 / 4, 1 / 8
