"""The correction of predicted widths and quantiles on held-out rows.

Training residuals shrink with every round, so the widths learned from them come out too narrow,
and too varied. A shift and a slope on the width's parameter undo both. Quantiles get a shift each.
"""

from dataclasses import dataclass

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array
from skensemble.distributions._rules import ScoringRule
from skensemble.losses._per_output import Quantiles
from skensemble.losses._quantile import weighted_quantile

_MAX_SLOPE = 1.5
_MAX_STEP = 0.5
_N_PASSES = 5
_DAMPING = 0.01  # Keeps the slope still while the widths hardly differ.


@dataclass
class WidthCorrection:
    """The width's parameter becomes ``baseline + shift + slope * (parameter - baseline)``."""

    rule: ScoringRule
    baseline: Array
    bounds: Array
    shift: float = 0.0
    slope: float = 1.0

    def apply(self, theta: Array) -> Array:
        spread, theta = self.rule.distribution.spread, theta.copy()
        if spread is not None:
            theta[spread] += self.shift + (self.slope - 1) * (theta[spread] - self.baseline[spread])
        return theta.clip(*self.bounds[:, :, None])

    def improve(self, rows: Dataset, theta: Array) -> None:
        """Take a natural-gradient step in the shift and the slope."""
        if (spread := self.rule.distribution.spread) is None:
            return
        pull = self.rule.natural_gradient(rows.y, self.apply(theta))[spread]
        distance = theta[spread] - self.baseline[spread]
        centre = rows.mean(distance)
        distance = distance - centre
        tilt = rows.mean(pull * distance) / (rows.mean(distance * distance) + _DAMPING)
        slope = min(max(self.slope - _limited(tilt), 0), _MAX_SLOPE)
        self.shift -= _limited(rows.mean(pull)) + (slope - self.slope) * centre
        self.slope = slope

    def correction(self) -> tuple[Array, Array]:
        """Return a factor for each parameter's trees, and a constant to add to it."""
        is_spread = np.arange(self.baseline.size) == self.rule.distribution.spread
        return np.where(is_spread, self.slope, 1), np.where(is_spread, self.shift, 0)


def _limited(step: float) -> float:
    return min(max(step / 2, -_MAX_STEP), _MAX_STEP)


def quantile_shifts(loss: Quantiles, rows: Dataset, raw: Array) -> Array:
    """Return what to add to each quantile, so that it holds its share of these rows.

    A miss that could be chance is made up for only in part (James and Stein, 1961).
    """
    weight, levels = rows.weight_or_ones(), loss.levels
    residuals = rows.y - loss.inverse_link(raw).T
    below, up_to = (np.average(flags, 1, weight) for flags in (residuals < 0, residuals <= 0))
    misses = levels.clip(below, up_to) - levels
    variances = levels * (1 - levels) * np.square(weight).sum() / weight.sum() ** 2
    shifts, missed = np.zeros(levels.size), np.flatnonzero(misses**2 > variances)
    for _ in range(_N_PASSES):  # Where quantiles cross, a shift of one also moves the others.
        residuals = rows.y - loss.inverse_link(raw.reshape(len(raw), -1) + shifts).T
        for k in missed:
            shifts[k] += weighted_quantile(
                residuals[k], weight, levels[k] + variances[k] / misses[k]
            )
    return shifts
