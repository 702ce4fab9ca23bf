"""The normal distribution."""

from typing import Any

import numpy as np
from scipy import special, stats

from skensemble._runtime.jit import Array
from skensemble.distributions._location_scale import LocationScale


class Normal(LocationScale):
    """Parameters: the mean and the log of the standard deviation. Its name is ``"normal"``."""

    def frozen(self, theta: Array) -> Any:
        return stats.norm(theta[0], np.exp(theta[1]))

    def _surprise(self, z: Array) -> Array:
        return (z * z + np.log(2 * np.pi)) / 2

    def _slope(self, z: Array) -> Array:
        return z

    def _information(self) -> tuple[float, float]:
        return 1, 2

    def _balance(self, z: Array) -> Array:
        return special.erf(z / np.sqrt(2))

    def _remainder(self, z: Array) -> Array:
        return 2 * np.exp(-self._surprise(z)) - 1 / np.sqrt(np.pi)

    def _squared_density_moments(self) -> tuple[float, float]:
        return 1 / (2 * np.sqrt(np.pi)), 1 / (4 * np.sqrt(np.pi))
