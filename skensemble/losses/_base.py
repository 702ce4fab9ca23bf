"""What a booster asks of a loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.base import BaseEstimator

from skensemble._runtime.jit import Array
from skensemble._runtime.public_names import reduce_by_public_name

_MAX_DOUBLINGS = 200


class Loss(BaseEstimator, ABC):
    """Base class of losses. Subclasses define `value` and `derivatives`; the rest is optional.

    A loss compares targets ``y`` with raw scores ``raw``, the sums of the trees. `value` and
    `derivatives` must treat each row on its own: they are called on blocks of rows, from several
    threads. Parameters are stored by ``__init__``, as in an estimator, and can be tuned as
    ``loss__name``.
    """

    #: If false, trees are grown with a Hessian of 1 and their leaves are set by `leaf_values`.
    has_hessian = True
    #: The largest Newton step that is safe. It is the default of ``max_delta_step``.
    max_step = math.inf

    def __reduce_ex__(self, protocol: Any) -> Any:
        return reduce_by_public_name(self, self.__getstate__())

    @abstractmethod
    def value(self, y: Array, raw: Array) -> Array:
        """Return the loss of each row."""

    @abstractmethod
    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """Return each row's first and second derivative of the loss with respect to `raw`."""

    def inverse_link(self, raw: Array) -> Array:
        """Turn raw scores into predictions."""
        return raw

    def check(self, y: Array) -> None:
        """Raise ValueError if the loss's parameters, or the targets, are out of range."""

    def adapt(self, y: Array, raw: Array, weight: Array | None) -> "Loss":
        """Return the loss for the next round, given all training rows."""
        return self

    def start(self, y: Array, offset: Array, weight: Array) -> float | Array:
        """Return the constant that is best to add to `offset`."""
        return self.line_search(y, offset, np.ones(len(y)), weight)

    def leaf_values(self, y: Array, raw: Array, weight: Array, leaves: Array) -> Array:
        """Return the best step for each leaf, where row i is in leaf ``leaves[i]``.

        The default is one Newton step, or a line search if the loss has no Hessian.
        """
        if self.has_hessian:
            gradient, hessian = self.derivatives(y, raw)
            steps = newton_steps(gradient * weight, hessian * weight, leaves)
            return steps.clip(-self.max_step, self.max_step)
        members = (leaves == leaf for leaf in range(leaves.max() + 1))
        return np.array(
            [self.line_search(y[m], raw[m], np.ones(m.sum()), weight[m]) for m in members]
        )

    def line_search(self, y: Array, raw: Array, direction: Array, weight: Array) -> float:
        """Return the multiple of `direction` that is best to add to `raw`."""

        def slope(step: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                gradient = self.derivatives(y, raw + step * direction)[0]
                return float(((gradient * direction).T * weight).sum())

        return zero_of_slope(slope)


class ClassificationLoss(Loss):
    """Base class of two-class losses. ``y`` is 0 or 1, and a high ``raw`` favours class 1."""

    def inverse_link(self, raw: Array) -> Array:
        """Turn raw scores into the probability of class 1."""
        return expit(raw)

    def check(self, y: Array) -> None:
        """Raise ValueError if there are more than two classes."""
        if y.max() > 1:
            raise ValueError(
                f"Only binary classification is supported by {self!r}. Use loss='log_loss'."
            )


def newton_steps(gradient: Array, hessian: Array, leaves: Array) -> Array:
    curvature = np.bincount(leaves, hessian)
    steps = np.zeros(curvature.size)
    return np.divide(-np.bincount(leaves, gradient), curvature, out=steps, where=curvature > 0)


def zero_of_slope(slope: Callable[[float], float]) -> float:
    """Return the step at which a convex function of one variable is least."""
    if (at_zero := slope(0.0)) == 0:
        return 0.0
    sign = -math.copysign(1, at_zero)
    near, far = 0.0, sign
    for _ in range(_MAX_DOUBLINGS):
        at_far = sign * slope(far)
        if at_far >= 0 and math.isfinite(at_far):
            return brentq(slope, near, far, xtol=1e-300, rtol=1e-12, maxiter=200, disp=False)
        if -1e-9 * abs(at_zero) < at_far < 0:  # It falls for ever, but no longer noticeably.
            return far
        near, far = (far, 2 * far) if at_far < 0 else (near, (near + far) / 2)
    return near
