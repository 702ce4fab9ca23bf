"""AdaBoost's loss."""

import numpy as np
from scipy.special import expit

from skensemble._runtime.jit import Array
from skensemble.losses._base import ClassificationLoss


class Exponential(ClassificationLoss):
    """``exp(∓raw)``, for two classes. Its name is ``"exponential"``.

    The raw score estimates half the log-odds.
    """

    def value(self, y: Array, raw: Array) -> Array:
        return np.exp(np.clip((1 - 2 * y) * raw, -600, 600))

    def derivatives(self, y: Array, raw: Array) -> tuple[Array, Array]:
        value = self.value(y, raw)
        return (1 - 2 * y) * value, value

    def inverse_link(self, raw: Array) -> Array:
        return expit(2 * raw)
