"""What a booster does for several targets: a loss for each, in units that make them alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.target_sizes import deviations, without_outliers
from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss
from skensemble.losses._per_output import PerOutput, Quantiles


def for_each_target(loss: Loss, rows: Dataset) -> Loss:
    if rows.n_targets == 1:
        return loss
    if isinstance(loss, Quantiles):
        raise ValueError(
            "Several quantiles need y to be one target. For more, wrap the estimator in "
            "scikit-learn's MultiOutputRegressor."
        )
    return PerOutput([loss] * rows.n_targets)


@dataclass(frozen=True)
class Balance:
    """What makes a regression's outputs count alike. It is measured at their best constants."""

    weights: Array | None  # On their derivatives, so that each Hessian's mean is 1. None is all 1.
    sizes: Array  # The standard deviation of each gradient after that.
    shares: Array  # On their losses, so that each one's mean is 1.

    @classmethod
    def of(cls, loss: PerOutput, rows: Dataset) -> Self:
        rows = without_outliers(rows)
        raw = np.zeros((len(rows), len(loss.losses)))
        raw += loss.start(rows.y, raw, rows.weight_or_ones())
        loss = loss.adapt(rows.y, raw, rows.weight)
        gradient, hessian = loss.derivatives(rows.y, raw)
        weights = _over_mean(hessian, rows) if loss.has_hessian and (hessian != 1).any() else None
        sizes = deviations(gradient if weights is None else gradient * weights, rows.weight)
        return cls(weights, sizes, _over_mean(loss.values(rows.y, raw).T, rows))


def _over_mean(columns: Array, rows: Dataset) -> Array:
    """Return 1 over each column's mean. A constant target has only rounding errors to show."""
    means = abs(np.average(columns, 0, rows.weight))
    return 1 / np.where((means > 0) & (np.ptp(rows.y, axis=0) > 0), means, 1.0)
