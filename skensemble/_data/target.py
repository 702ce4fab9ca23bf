"""The arguments with one value per row: targets, offsets and groups."""

import numbers
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from skensemble._data.columns import WIDE_INTEGERS, Labels, Measures, factorize, read_array
from skensemble._data.table import as_array, is_frame
from skensemble._runtime.jit import Array

MAX_CLASSES = 10_000
# Squares of larger targets, summed over rows, would overflow.
MAX_TARGET = 1e100
_ONE_TARGET = (
    " This fit takes one target. For several, wrap the estimator in scikit-learn's "
    "MultiOutputRegressor or MultiOutputClassifier."
)


def split_columns(y: Any, name: str) -> dict[str, Any]:
    """Return the columns of y, by their names in messages, if it has several."""
    if hasattr(y, "iloc"):
        columns = [y.iloc[:, k] for k in range(y.shape[1])] if y.ndim == 2 else []
    elif is_frame(y):
        columns = list(nw.from_native(y, eager_only=True).iter_columns())
    else:
        array = y.toarray() if sparse.issparse(y) else y if hasattr(y, "shape") else as_array(y)
        columns = list(as_array(array).T) if len(array.shape) == 2 else []
    return {f"{name}[:, {k}]": own for k, own in enumerate(columns)} if len(columns) > 1 else {}


def read_vector(values: Any, name: str, n_rows: int) -> Array:
    """Return a one-dimensional array with one element per row."""
    wrapped = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        values = wrapped.to_list() if wrapped.dtype in WIDE_INTEGERS else wrapped.to_numpy()
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        objects = np.array(values, object)  # NumPy would spell a NaN among text as "nan".
        array = array if (objects == array).all() else objects
    if name.startswith("y") and array.ndim == 2 and array.shape[1] == 1:
        array = column_or_1d(array, warn=True)
    if array.ndim != 1:
        advice = _ONE_TARGET if name == "y" and array.ndim == 2 else ""
        raise ValueError(
            f"{name} should be a 1d array, got one of shape {array.shape} instead.{advice}"
        )
    if len(array) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has {len(array)}."
        )
    return array


def read_numbers(values: Any, name: str, n_rows: int) -> Array:
    """Return one finite float per row."""
    array = read_vector(values, name, n_rows)
    column = read_array(array, categorical=False)
    if not isinstance(column, Measures) or column.kind != "numbers":
        _refuse_rows(name, "is missing (NaN)", np.full(n_rows, column.is_empty()))
        raise ValueError(f"{name} must hold numbers, but holds {column.kind} such as {array[0]!r}.")
    floats = column.minus(0)
    _refuse_rows(name, "is missing (NaN)", np.isnan(floats))
    _refuse_rows(name, "is infinite", np.isinf(floats))
    return floats + 0.0  # A copy, without negative zeros.


def read_targets(y: Any, name: str, n_rows: int) -> Array:
    values = read_numbers(y, name, n_rows)
    if abs(values).max() > MAX_TARGET:
        raise ValueError(f"{name} has values past ±{MAX_TARGET:g}. Rescale it.")
    return values


def read_groups(values: Any, name: str, n_rows: int) -> Array:
    """Number the groups in a way that does not depend on the order of the rows."""
    labels = _read_labels(read_vector(values, name, n_rows), name)
    keys = [(isinstance(value, str), value) for value in labels.values]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[labels.codes]


def learn_classes(y: Any, n_rows: int, rows: Array, name: str = "y") -> tuple[Array, Array]:
    """Return the sorted classes among `rows`, and each row's position in them, or -1."""
    array = read_vector(y, name, n_rows)
    labels = _read_labels(array, name)
    values = [labels.values[i] for i in np.flatnonzero(np.bincount(labels.codes[rows]))]
    if any(isinstance(value, float | np.floating) and not value.is_integer() for value in values):
        raise ValueError(
            "Unknown label type: y is continuous or infinite. A classifier needs class labels; "
            "to predict a number, use the regressor."
        )
    if len(values) > MAX_CLASSES:
        raise ValueError(f"y has {len(values)} classes, and the limit is {MAX_CLASSES}.")
    if len({isinstance(value, str) for value in values}) > 1:
        raise ValueError("Unknown label type: y mixes text with other values. Use one type.")
    # Labels keep their dtype, unless it only wraps numbers as objects.
    unwrap = array.dtype == object and any(
        isinstance(v, numbers.Real | np.bool_) for v in values[:1]
    )
    classes = np.array(sorted(values), None if unwrap else array.dtype)
    return classes, _positions(labels, classes)


def learn_labels(columns: dict[str, Any], n_rows: int, rows: Array) -> Array:
    """Return the two classes that all columns of a multi-label y share."""
    found = [learn_classes(own, n_rows, rows, name)[0] for name, own in columns.items()]
    are_alike = len({own.dtype.kind for own in found}) == 1
    joined = np.concatenate(found, dtype=None if are_alike else object)
    classes = learn_classes(joined, joined.size, np.arange(joined.size))[0]
    if classes.size > 2:
        raise ValueError(
            f"With several columns, y may hold only two labels, such as 0 and 1, but it holds "
            f"{classes.size}. Wrap the estimator in scikit-learn's MultiOutputClassifier."
        )
    return np.arange(2).astype(classes.dtype) if classes.tolist() in ([0], [1]) else classes


def encode_classes(y: Any, name: str, n_rows: int, rows: Array, classes: Array) -> Array:
    """Return each row's position in `classes`, which must hold the labels of all `rows`."""
    array = read_vector(y, name, n_rows)
    codes = _positions(_read_labels(array, name), classes)
    unknown = rows[codes[rows] < 0]
    if unknown.size:
        raise ValueError(f"{name} holds {array[unknown[:1]].item()!r}, which is not a class of y.")
    return codes


def _read_labels(array: Array, name: str) -> Labels:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    labels = factorize(array)
    _refuse_rows(name, "is missing (NaN)", labels.codes < 0)
    return labels


def _positions(labels: Labels, classes: Array) -> Array:
    known = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([known.get(value, -1) for value in labels.values], np.int32)[labels.codes]


def _refuse_rows(name: str, problem: str, bad: Array) -> None:
    if bad.any():
        raise ValueError(
            f"{name} {problem} in {bad.sum()} row(s), the first being row {bad.argmax()}. "
            "Drop those rows, or fill the values in."
        )
