"""Student's t distribution."""

import numbers
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.utils import check_scalar

from skensemble._runtime.jit import Array
from skensemble.distributions._location_scale import LocationScale


class StudentT(LocationScale):
    """Parameters: the location and the log of the scale. Its name is ``"t"``.

    Parameters
    ----------
    df : float over 1, default=4
        The degrees of freedom, the same for all rows. Fewer make heavier tails.
    """

    def __init__(self, df: float = 4.0) -> None:
        self.df = df

    def check(self, y: Array) -> None:
        check_scalar(
            self.df, "df", numbers.Real, min_val=1, max_val=1e6, include_boundaries="right"
        )

    def frozen(self, theta: Array) -> Any:
        return stats.t(self.df, theta[0], np.exp(theta[1]))

    def _peak(self) -> float:
        return 1 / (np.sqrt(self.df) * special.beta(0.5, self.df / 2))

    def _surprise(self, z: Array) -> Array:
        return (self.df + 1) / 2 * np.log1p(z * z / self.df) - np.log(self._peak())

    def _slope(self, z: Array) -> Array:
        return (self.df + 1) * z / (self.df + z * z)

    def _information(self) -> tuple[float, float]:
        return (self.df + 1) / (self.df + 3), 2 * self.df / (self.df + 3)

    def _balance(self, z: Array) -> Array:
        return 2 * special.stdtr(self.df, z) - 1

    def _remainder(self, z: Array) -> Array:
        df = self.df
        between_draws = df**1.5 * self._peak() ** 2 * special.beta(0.5, df - 0.5)
        return 2 * (np.exp(-self._surprise(z)) * (df + z * z) - between_draws) / (df - 1)

    def _squared_density_moments(self) -> tuple[float, float]:
        df, factor = self.df, np.sqrt(self.df) * self._peak() ** 2
        return factor * special.beta(0.5, df + 0.5), factor * df * special.beta(1.5, df - 0.5)
