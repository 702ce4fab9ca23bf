"""Quantiles of the target, calibrated on out-of-bag residuals.

Where members disagree, the ensemble is more often wrong. So each residual is measured in units of
the members' spread, and a new row's quantiles are those of the residuals times its own spread.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._model.residuals import Residuals
from skensemble._runtime.jit import Array

# A floor under the spread, as a multiple of its mean. With the last, all widths are about equal.
_FLOORS = (0.01, 0.03, 0.1, 0.3, 1, 3, 1000)


@dataclass(frozen=True)
class ScaledResiduals:
    floor: float
    residuals: Residuals

    @classmethod
    def learn(cls, residuals: Array, variances: Array, weight: Array) -> Self:
        typical = np.average(variances, weights=weight) or 1.0

        def misfit(floor: float) -> float:
            """Minus the log-likelihood of Laplace residuals, which outliers do not sway."""
            scale = np.sqrt(variances + floor)
            width = np.average(abs(residuals) / scale, weights=weight)
            return np.average(np.log(scale), weights=weight) + np.log(width or 1.0)

        floor = min((typical * multiple for multiple in _FLOORS), key=misfit)
        return cls(floor, Residuals.of(residuals / np.sqrt(variances + floor), weight))

    def quantiles(self, means: Array, variances: Array, levels: Array) -> Array:
        return means[:, None] + np.outer(np.sqrt(variances + self.floor), self.residuals.at(levels))
