"""What natural-gradient boosting asks of a distribution."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skensemble._runtime.jit import Array
from skensemble._runtime.public_names import reduce_by_public_name

_SUPPORTS = {
    "any number": lambda y: np.ones(y.shape, bool),
    "zero or positive": lambda y: y >= 0,
    "positive": lambda y: y > 0,
    "a whole number, zero or positive": lambda y: (y >= 0) & (y == np.rint(y)),
}
# A scale that moves this far from its start, on the log scale, is held there.
_REACH = 25.0


class Distribution(BaseEstimator, ABC):
    """Base class of distributions.

    ``theta`` has a row for each parameter and a column for each row of data. Parameters may take
    any value, so a scale is held as its logarithm. A gradient has the shape of ``theta``. A
    metric has that shape too if it is diagonal, and otherwise is parameters × parameters × rows.

    To be fitted by CRPS, a subclass also defines ``crps``, ``crps_gradient`` and ``crps_metric``,
    like the methods for the log score.
    """

    #: "any number", "zero or positive", "positive" or "a whole number, zero or positive".
    support = "any number"
    #: The parameters that are logarithms. Their steps and their range are kept in bounds.
    logs: tuple[int, ...] = ()
    #: The parameter that sets the width, if there is one. It is calibrated on held-out rows.
    spread: int | None = None
    #: "identity" or "exp", if the mean is that function of the first parameter. Exports need it.
    link: str | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        return reduce_by_public_name(self, self.__getstate__())

    @abstractmethod
    def start(self, y: Array, weight: Array) -> Array:
        """Return parameters that suit all rows. Boosting refines them before its first round."""

    @abstractmethod
    def frozen(self, theta: Array) -> Any:
        """Return the distributions as one frozen `scipy.stats` distribution."""

    @abstractmethod
    def log_score(self, y: Array, theta: Array) -> Array:
        """Return minus the log of each row's density or probability."""

    @abstractmethod
    def log_gradient(self, y: Array, theta: Array) -> Array:
        """Return the derivatives of `log_score` with respect to the parameters."""

    @abstractmethod
    def log_metric(self, theta: Array) -> Array:
        """Return the Fisher information."""

    def mean(self, theta: Array) -> Array:
        """Return each row's mean."""
        return self.frozen(theta).mean()

    def bounds(self, start: Array) -> Array:
        """Return the lowest and highest value of each parameter, given where it starts."""
        reach = np.where(np.isin(np.arange(start.size), self.logs), _REACH, np.inf)
        return np.array([start - reach, start + reach])

    def check(self, y: Array) -> None:
        """Raise ValueError if a target is outside the support."""
        inside = _SUPPORTS[self.support](y)
        if not inside.all():
            raise ValueError(
                f"The distribution {self!r} needs y to be {self.support}, but y holds "
                f"{y[~inside][0]:g}. Choose another distribution."
            )


def mean_and_deviation(y: Array, weight: Array) -> tuple[float, float]:
    """A constant is met exactly, and gets a deviation that is tiny but not zero."""
    mean = y[0] + np.average(y - y[0], weights=weight)
    deviation = np.sqrt(np.average((y - mean) ** 2, weights=weight))
    return mean, deviation or 1e-9 * (abs(mean) or 1.0)
