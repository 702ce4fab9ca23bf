"""The losses that can be given by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from skensemble.losses._base import Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._huber import Huber
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._per_output import Quantiles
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
    if isinstance(loss := parameters["loss"], Loss):
        loss = clone(loss)
    else:
        loss = (CLASSIFICATION_LOSSES | REGRESSION_LOSSES)[loss]()
        if np.iterable(parameters.get("quantile")) and type(loss) is not Quantile:
            raise ValueError(
                f'A list as quantile needs loss="quantile", not {parameters["loss"]!r}.'
            )
        if parameters.get("alpha") is not None:
            parameters = {**parameters, "quantile": parameters["alpha"]}
        shared = {"quantile", "power"} & loss.get_params().keys()
        loss.set_params(**{name: parameters[name] for name in shared})
    if type(loss) is Quantile and np.iterable(levels := vars(loss)["quantile"]):
        if not (levels := list(levels)):
            raise ValueError("quantile must hold at least one number.")
        return Quantiles([Quantile(float(level)) for level in levels])
    return loss
