"""The Tweedie family, with a log link: Poisson, gamma and what lies between."""

import numbers

import numpy as np
from scipy.special import xlogy
from sklearn.utils import check_scalar

from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss

# The exact step for a leaf whose targets are all zero is minus infinity.
_SMALLEST_FACTOR = 0.01


class Tweedie(Loss):
    """Half the Tweedie deviance, for amounts that are often zero. Its name is ``"tweedie"``.

    The prediction is ``exp(raw)``.

    Parameters
    ----------
    power : float in [1, 2], default=1.5
        The variance is taken to grow as this power of the mean.
    """

    max_step = 1.0

    def __init__(self, power: float = 1.5) -> None:
        self.power = power

    def value(self, y: Array, raw: Array) -> Array:
        p, (observed, expected) = self.power, self._terms(y, raw)
        if p == 1:
            return xlogy(y, y) - y * raw - y + expected
        if p == 2:
            return raw - np.log(y) + observed - 1
        return y ** (2 - p) / ((1 - p) * (2 - p)) - observed / (1 - p) + expected / (2 - p)

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        observed, expected = self._terms(y, raw)
        return expected - observed, (2 - self.power) * expected + (self.power - 1) * observed

    def inverse_link(self, raw: Array) -> Array:
        return np.exp(raw)

    def check(self, y: Array) -> None:
        check_scalar(self.power, "power", numbers.Real, min_val=1, max_val=2)
        if y.min() < 0 or (self.power == 2 and y.min() == 0):
            needed = "positive" if self.power == 2 else "zero or positive"
            raise ValueError(f"The loss {self!r} needs y to be {needed}, but y holds {y.min()}.")

    def start(self, y: Array, offset: Array, weight: Array) -> float:
        observed, expected = self._terms(y, offset)
        return float(np.log(max((observed * weight).sum() / (expected * weight).sum(), 1e-100)))

    def leaf_values(self, y: Array, raw: Array, weight: Array, leaves: Array) -> Array:
        """Return each leaf's exact minimiser."""
        observed, expected = (np.bincount(leaves, term * weight) for term in self._terms(y, raw))
        factor = np.divide(observed, expected, out=np.ones(expected.size), where=expected > 0)
        return np.log(np.where(factor > 0, factor, _SMALLEST_FACTOR))

    def _terms(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """Return y μ^(1−p) and μ^(2−p)."""
        raw = raw.clip(-600, 600)
        return y * np.exp((1 - self.power) * raw), np.exp((2 - self.power) * raw)


class Poisson(Tweedie):
    """Half the Poisson deviance, for counts. Its name is ``"poisson"``."""

    power = 1.0

    def __init__(self) -> None:
        pass


class Gamma(Tweedie):
    """Half the gamma deviance, for positive amounts. Its name is ``"gamma"``."""

    power = 2.0

    def __init__(self) -> None:
        pass
