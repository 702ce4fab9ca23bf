"""Symmetric distributions that differ only in their shape at location 0 and scale 1."""

from abc import abstractmethod

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.distributions._base import Distribution, mean_and_deviation


class LocationScale(Distribution):
    """The parameters are the location and the log of the scale; z is y in those units."""

    logs, spread, link = (1,), 1, "identity"

    def start(self, y: Array, weight: Array) -> Array:
        mean, deviation = mean_and_deviation(y, weight)
        return np.array([mean, np.log(deviation)])

    def mean(self, theta: Array) -> Array:
        return theta[0].copy()

    def log_score(self, y: Array, theta: Array) -> Array:
        return theta[1] + self._surprise((y - theta[0]) * np.exp(-theta[1]))

    def log_gradient(self, y: Array, theta: Array) -> Array:
        precision = np.exp(-theta[1])
        z = (y - theta[0]) * precision
        slope = self._slope(z)
        return np.array([-slope * precision, 1 - z * slope])

    def log_metric(self, theta: Array) -> Array:
        location, scale = self._information()
        return np.array([location * np.exp(-2 * theta[1]), np.full(theta.shape[1], scale)])

    def crps(self, y: Array, theta: Array) -> Array:
        scale = np.exp(theta[1])
        z = (y - theta[0]) / scale
        return scale * (z * self._balance(z) + self._remainder(z))

    def crps_gradient(self, y: Array, theta: Array) -> Array:
        scale = np.exp(theta[1])
        z = (y - theta[0]) / scale
        return np.array([-self._balance(z), scale * self._remainder(z)])

    def crps_metric(self, theta: Array) -> Array:
        location, scale = self._squared_density_moments()
        return 2 * np.array([location * np.exp(-theta[1]), scale * np.exp(theta[1])])

    @abstractmethod
    def _surprise(self, z: Array) -> Array:
        """Return −ln f(z)."""

    @abstractmethod
    def _slope(self, z: Array) -> Array:
        """Return the derivative of `_surprise`."""

    @abstractmethod
    def _information(self) -> tuple[float, float]:
        """Return the Fisher information of the two parameters, at scale 1."""

    @abstractmethod
    def _balance(self, z: Array) -> Array:
        """Return 2 F(z) − 1."""

    @abstractmethod
    def _remainder(self, z: Array) -> Array:
        """Return the CRPS less z (2 F(z) − 1)."""

    @abstractmethod
    def _squared_density_moments(self) -> tuple[float, float]:
        """Return the integrals of f(z)² and of z² f(z)²."""
