"""Quantile loss and absolute error."""

import numbers

import numpy as np
from sklearn.utils import check_scalar

from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.vectors import where
from skensemble.losses._base import Loss


class Quantile(Loss):
    """The pinball loss, which estimates a quantile. Its name is ``"quantile"``.

    Parameters
    ----------
    quantile : float in (0, 1) or list, default=0.5
        The share of targets that should fall below the prediction. With a list, a booster
        predicts a column for each, and they never cross.
    """

    has_hessian = False

    def __init__(self, quantile: float = 0.5) -> None:
        self.quantile = quantile

    def value(self, y: Array, raw: Array) -> Array:
        return (y - raw) * (self.quantile - (y < raw))

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        # A row that is met exactly pulls neither way. If it sided with the rows above, a target
        # that is mostly zero would give every row the same gradient, and no tree would split.
        return (y < raw) - self.quantile * (y != raw), np.ones(len(y))

    def check(self, y: Array) -> None:
        check_quantile(self.quantile)

    def start(self, y: Array, offset: Array, weight: Array) -> float:
        return weighted_quantile(y - offset, weight, self.quantile)

    def leaf_values(self, y: Array, raw: Array, weight: Array, leaves: Array) -> Array:
        return leaf_quantiles(y - raw, weight, leaves, self.quantile)


class AbsoluteError(Quantile):
    """``|y − raw|``, which estimates the median. Its name is ``"absolute_error"``."""

    quantile = 0.5

    def __init__(self) -> None:
        pass

    def value(self, y: Array, raw: Array) -> Array:
        return np.abs(y - raw)

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return np.sign(raw - y), np.ones(len(y))


def check_quantile(quantile: float) -> None:
    check_scalar(
        quantile, "quantile", numbers.Real, min_val=0, max_val=1, include_boundaries="neither"
    )


def weighted_quantile(values: Array, weight: Array | None, quantile: float) -> float:
    """Return the lowest value with at least `quantile` of the weight at or below it."""
    if weight is not None and (weight == weight[0]).all():
        weight = None  # Selection is quicker than sorting.
    return float(np.quantile(values, quantile, weights=weight, method="inverted_cdf"))


def leaf_quantiles(values: Array, weight: Array, leaves: Array, quantile: float) -> Array:
    """Return the `weighted_quantile` of each leaf's values, or 0 if it has none."""
    weight = np.ones(weight.size) if (weight == weight[0]).all() else np.array(weight, float)
    order, leaves = np.argsort(values), leaves.astype(np.intp)
    found = np.zeros((3, leaves.max() + 1))
    _pass_quantiles(np.array(values, float), weight, leaves, order, float(quantile), *found)
    return found[0]


@kernel
def _pass_quantiles(
    values: Array,
    weight: Array,
    leaves: Array,
    order: Array,
    quantile: float,
    found: Array,
    totals: Array,
    passed: Array,
) -> None:
    for row in order:
        totals[U(leaves[U(row)])] += weight[U(row)]
    for row in order:
        leaf = U(leaves[U(row)])
        is_short = passed[leaf] / totals[leaf] < quantile
        found[leaf] = where(is_short, values[U(row)], found[leaf])
        passed[leaf] += weight[U(row)]
