"""Huber's loss."""

import numbers

import numpy as np
from sklearn.utils import check_scalar

from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss, newton_steps
from skensemble.losses._quantile import check_quantile, leaf_quantiles, weighted_quantile


class Huber(Loss):
    """Squared error up to a distance δ, and linear beyond. Its name is ``"huber"``.

    Parameters
    ----------
    quantile : float in (0, 1), default=0.9
        Each round, δ is set to this quantile of the absolute residuals.
    delta : float or None, default=None
        A fixed δ, in the units of y. If given, `quantile` is not used.
    """

    has_hessian = False

    def __init__(self, quantile: float = 0.9, delta: float | None = None) -> None:
        self.quantile = quantile
        self.delta = delta

    def value(self, y: Array, raw: Array) -> Array:
        distance = np.abs(y - raw)
        inside = np.minimum(distance, self._delta(y, raw, None))
        return inside * (distance - inside / 2)

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        delta = self._delta(y, raw, None)
        return np.clip(raw - y, -delta, delta), np.ones(len(y))

    def check(self, y: Array) -> None:
        check_quantile(self.quantile)
        if self.delta is not None:
            check_scalar(self.delta, "delta", numbers.Real, min_val=0, include_boundaries="neither")

    def adapt(self, y: Array, raw: Array, weight: Array | None) -> "Huber":
        return Huber(self.quantile, self._delta(y, raw, weight))

    def start(self, y: Array, offset: Array, weight: Array) -> float:
        return weighted_quantile(y - offset, weight, 0.5)

    def leaf_values(self, y: Array, raw: Array, weight: Array, leaves: Array) -> Array:
        """Return each leaf's median residual, plus the mean clipped distance from it."""
        delta, median = self._delta(y, raw, weight), leaf_quantiles(y - raw, weight, leaves, 0.5)
        clipped = np.clip(y - raw - median[leaves], -delta, delta)
        return median + newton_steps(-clipped * weight, weight, leaves)

    def _delta(self, y: Array, raw: Array, weight: Array | None) -> float:
        if self.delta is not None:
            return self.delta
        distance = np.abs(y - raw)
        # If most rows are met exactly, a δ of 0 would hide the others.
        nearest_miss = distance.min(where=distance > 0, initial=distance.max())
        return max(weighted_quantile(distance, weight, self.quantile), nearest_miss)
