"""What the estimators that predict quantiles have in common."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._estimator.parameters import real
from skensemble._runtime.jit import Array
from skensemble._runtime.records import saved_as

_MAX_POINTS = 2001


class QuantileMixin:
    def _quantiles(self, X: Any, levels: Array) -> Array:
        raise NotImplementedError

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Predict quantiles of the target.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        quantiles : float or array-like of floats in (0, 1)
            The levels.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples,) for a single number
        """
        levels = np.asarray(quantiles, float)
        if levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"quantiles must be numbers between 0 and 1, got {quantiles!r}.")
        values = self._quantiles(X, np.atleast_1d(levels))
        return values if levels.ndim else values[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict a central interval for each row.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        coverage : float in (0, 1), default=0.9
            The share of new targets that should fall inside.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        if not real(0, 1, "()").allows(coverage):
            raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
        coverage = self._nominal(coverage)
        return self._quantiles(X, np.array([1 - coverage, 1 + coverage]) / 2)

    def _nominal(self, coverage: float) -> float:
        """Return how far apart two levels must be for their quantiles to hold this share."""
        return coverage


@saved_as("residuals")
@dataclass(frozen=True)
class Residuals:
    """The quantile function of residuals on rows that a model did not fit."""

    levels: Array
    values: Array

    @classmethod
    def of(cls, values: Array, weight: Array) -> Self:
        order = np.lexsort((weight, values))
        values, weight = values[order], weight[order]
        # A new residual falls below the k-th of n with probability k / (n + 1).
        levels = (np.cumsum(weight) - (weight - weight.mean()) / 2) / (weight.sum() + weight.mean())
        keep = np.unique(np.linspace(0, values.size - 1, _MAX_POINTS).round().astype(np.intp))
        return cls(levels[keep], values[keep])

    def at(self, levels: Array) -> Array:
        return np.interp(levels, self.levels, self.values)
