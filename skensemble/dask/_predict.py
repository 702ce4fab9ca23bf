"""Lazy predictions, a partition at a time."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skensemble._data.table import count_rows
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import CoreBudget
from skensemble.dask._partitions import is_frame, lazy, whole_rows


def predict(estimator: Any, X: Any) -> Any:
    """Return a fitted estimator's `predict`, lazily.

    Parameters
    ----------
    estimator : fitted estimator
        Any of ours, however it was fitted.
    X : Dask frame or array of shape (n_samples, n_features)
        The rows to predict.

    Returns
    -------
    A Dask series with the frame's index, or a Dask array.
    """
    check_is_fitted(estimator)
    dtype = estimator.classes_.dtype if hasattr(estimator, "classes_") else float
    return _map(estimator, "predict", X, np.empty(0, dtype))


def predict_proba(estimator: Any, X: Any) -> Any:
    """Return a fitted classifier's `predict_proba`, lazily.

    Parameters
    ----------
    estimator : fitted classifier
        Any of ours, however it was fitted.
    X : Dask frame or array of shape (n_samples, n_features)
        The rows to predict.

    Returns
    -------
    A Dask frame with X's index and a column per label in `classes_`, or a Dask array.
    """
    check_is_fitted(estimator)
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(f"{type(estimator).__name__} has no predict_proba. Use predict.")
    return _map(estimator, "predict_proba", X, np.empty((0, len(estimator.classes_))))


@dataclass(frozen=True, eq=False)
class _Request:
    estimator: Any
    method: str
    empty: Array  # The response for no rows.


def _map(estimator: Any, method: str, X: Any, empty: Array) -> Any:
    X = whole_rows(X, "X")
    # A copy, so that a later fit does not change what has yet to be computed.
    request = _Request(copy.copy(estimator), method, empty)
    if is_frame(X):
        meta = _labelled_answer(X._meta, request)
        return X.map_partitions(_labelled_answer, lazy(request), meta=meta)
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_respond, lazy(request), meta=empty, **shape)


def _respond(X: Any, request: _Request) -> Array:
    with CoreBudget(1).claimed():  # Dask runs a task on each core.
        return getattr(request.estimator, request.method)(X) if count_rows(X) else request.empty


def _labelled_answer(X: Any, request: _Request) -> Any:
    pandas, responses = require("pandas", "dask"), _respond(X, request)
    if responses.ndim == 1:
        # Dask cannot tell from an empty column of objects that they will be text.
        is_text = isinstance(getattr(request.estimator, "classes_", [0])[0], str)
        return pandas.Series(responses, X.index, "string" if is_text else None, "prediction")
    return pandas.DataFrame(responses, X.index, request.estimator.classes_)
