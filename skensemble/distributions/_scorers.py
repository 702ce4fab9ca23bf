"""Scorers for predicted distributions, to pass as ``scoring=``."""

from typing import Any

import numpy as np

from skensemble._data.pipelines import unwrap
from skensemble._data.target import encode_classes, read_numbers
from skensemble._runtime.jit import Array

_N_QUANTILES = 400


def neg_log_likelihood(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score by minus the mean negative log-likelihood, so that higher is better.

    Parameters
    ----------
    estimator : estimator with `predict_dist`, or a `Pipeline` that ends in one
        The fitted model.
    X, y, sample_weight
        The rows to score.

    Returns
    -------
    float
    """
    model, X = unwrap(estimator, X)
    forecast, y = model.predict_dist(X), _targets(model, y)
    logs = (
        forecast.logpmf(y)
        if hasattr(getattr(forecast, "dist", forecast), "pmf")
        else forecast.logpdf(y)
    )
    return float(np.average(logs, weights=sample_weight))


def neg_crps(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score by minus the mean continuous ranked probability score, in the units of y.

    Parameters
    ----------
    estimator : `NaturalBoostRegressor`, or a `Pipeline` that ends in one
        The fitted model. If its distribution has no closed form, 400 quantiles are used.
    X, y, sample_weight
        The rows to score.

    Returns
    -------
    float
    """
    model, X = unwrap(estimator, X)
    distribution, theta, y = model.distribution_, model.predict_parameters(X).T, _targets(model, y)
    distribution.check(y)
    if hasattr(distribution, "crps"):
        return -float(np.average(distribution.crps(y, theta), weights=sample_weight))
    forecast, pinball = distribution.frozen(theta), np.zeros(len(y))
    for level in (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES:
        miss = y - forecast.ppf(level)
        pinball += miss * (level - (miss < 0))
    return -float(np.average(2 * pinball / _N_QUANTILES, weights=sample_weight))


def _targets(model: Any, y: Any) -> Array:
    if hasattr(model, "classes_"):
        return encode_classes(y, "y", len(y), np.arange(len(y)), model.classes_)
    return read_numbers(y, "y", len(y))
