"""The fit on a cluster."""

from typing import Any, TypeVar

from skensemble._data.prepare import FitArgs
from skensemble._distributed.fit import check_supported, fit_in_parts
from skensemble._runtime.extras import require
from skensemble.dask._cluster import cluster_of
from skensemble.dask._partitions import matched

T = TypeVar("T")


def fit(
    estimator: T,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    offset_val: Any = None,
) -> T:
    """Fit a booster on the current `distributed.Client`, with the rows left on their workers.

    Parameters
    ----------
    estimator : NewtonBoost or NewtonBoostRegressor
        The model, which is fitted in place. Its `n_jobs` counts threads per worker, and None is
        as many as each worker has.
    X : Dask frame or array of shape (n_samples, n_features)
        The features.
    y : Dask series or array of shape (n_samples,)
        The target, partitioned as X is.
    sample_weight, offset, groups : Dask series or array of shape (n_samples,), optional
        As for the estimator's own `fit`.
    X_val, y_val, sample_weight_val, offset_val : optional
        Validation rows, in this process's memory, to use instead of holding some out.

    Returns
    -------
    estimator

    Raises
    ------
    RuntimeError
        If a worker is lost, and its rows cannot be computed again. The estimator is then as it
        was before.
    """
    require("distributed", "dask")
    validation = FitArgs(X_val, y_val, sample_weight_val, offset_val)
    check_supported(estimator, validation)
    if any(hasattr(part, "compute") for part in (X_val, y_val, sample_weight_val, offset_val)):
        raise TypeError("X_val and y_val must be in memory. Call their compute method first.")
    optional = {"sample_weight": sample_weight, "offset": offset, "groups": groups}
    others = {"y": y} | {name: values for name, values in optional.items() if values is not None}
    with cluster_of(matched(X, **others), [*others], estimator.n_jobs) as cluster:  # type: ignore[attr-defined]
        fit_in_parts(estimator, cluster, validation)
    return estimator
