"""The losses that can be given by name."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from skensemble.losses._base import Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._huber import Huber
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._quantile import AbsoluteError, Quantile
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Gamma, Poisson, Tweedie

CLASSIFICATION_LOSSES = {"log_loss": LogLoss, "exponential": Exponential}
REGRESSION_LOSSES = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


def make_loss(parameters: Mapping[str, Any]) -> Loss:
    """Return an estimator's `loss`. A name takes its `quantile` or `power` from the parameters."""
    if isinstance(parameters["loss"], Loss):
        return clone(parameters["loss"])
    loss = (CLASSIFICATION_LOSSES | REGRESSION_LOSSES)[parameters["loss"]]()
    shared = {"quantile", "power"} & loss.get_params().keys()
    return loss.set_params(**{name: parameters[name] for name in shared})
