"""Loss functions for `GradientBoostingTree`, `NewtonBoost` and their regressors.

Pass one as ``loss=``, by name or as an instance. To write your own, subclass `Loss`.
"""

from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._huber import Huber
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._quantile import AbsoluteError, Quantile
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "AbsoluteError",
    "ClassificationLoss",
    "Exponential",
    "Gamma",
    "Huber",
    "LogLoss",
    "Loss",
    "Poisson",
    "Quantile",
    "SquaredError",
    "Tweedie",
]
