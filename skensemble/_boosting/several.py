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
        raise ValueError("Several quantiles need y to be one target. Fit a model for each.")
    return PerOutput([loss] * rows.n_targets)


@dataclass(frozen=True)
class Balance:
    """What makes a regression's outputs count alike. It is measured at their best constants."""

    weights: Array | None  # On their derivatives, so that each Hessian's mean is 1. None is all 1.
    sizes: Array  # What each gradient is divided by after that, so that their gains compare.
    shares: Array  # On their losses, so that each one's mean is 1.

    @classmethod
    def of(cls, loss: PerOutput, rows: Dataset) -> Self:
        usual = without_outliers(rows)  # With a log link, an outlier would set every Hessian.
        hessian = _at_best_constants(loss, usual)[2]
        weights = _over_mean(hessian, usual) if loss.has_hessian and (hessian != 1).any() else None
        values, gradient, hessian = _at_best_constants(loss, rows)
        sizes = deviations(gradient, rows.weight)
        if weights is not None:
            sizes *= np.sqrt(weights * _over_mean(hessian, rows))
        return cls(weights, sizes, _over_mean(values, rows))


def _at_best_constants(loss: PerOutput, rows: Dataset) -> tuple[Array, Array, Array]:
    """Return the losses, the gradients and the Hessians, with a column for each output."""
    raw = np.zeros((len(rows), len(loss.losses)))
    raw += loss.start(rows.y, raw, rows.weight_or_ones())
    loss = loss.adapt(rows.y, raw, rows.weight)
    return loss.values(rows.y, raw).T, *loss.derivatives(rows.y, raw)


def _over_mean(columns: Array, rows: Dataset) -> Array:
    """Return 1 over each column's mean. A constant target has only rounding errors to show."""
    means = abs(np.average(columns, 0, rows.weight))
    return 1 / np.where((means > 0) & (np.ptp(rows.y, axis=0) > 0), means, 1.0)
