"""An estimator's side of the input layer: scikit-learn's checks of X, and its attributes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from skensemble._data.dataset import NO_MATRIX, Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.offset import offset_from
from skensemble._data.prepare import (
    FitArgs,
    InputConfig,
    count_given_rows,
    prepare,
    read_targets_and_weights,
)
from skensemble._data.table import Table, is_records
from skensemble._data.target import read_numbers
from skensemble._data.weights import weigh_classes
from skensemble._estimator.base import check_fitted
from skensemble._estimator.fitting import FitContext

_NO_TARGETS = np.empty(0)


def read_training(estimator: Any, args: FitArgs, config: InputConfig, fit: FitContext) -> Dataset:
    """Return the training rows. A warm start reads them by the columns and classes it knows."""
    require_target(estimator, args)
    if fit.earlier:
        read_rows(estimator, args.X)
        classes = classes_of(estimator)
        classes = classes[0] if isinstance(classes, list) else classes
        train = prepare(args, config, fit.pool, fit.earlier.encoder, classes)
        if train.n_targets != (n_targets := count_targets(estimator)):
            raise ValueError(f"With warm_start, y must still hold {n_targets} target(s).")
        return train
    train = prepare(args, config, fit.pool)
    describe_inputs(estimator, train, args.takes_several)
    return train


def read_unlabelled(estimator: Any, args: FitArgs, config: InputConfig, fit: FitContext) -> Dataset:
    """The same without a target. A constant stands in, which says nothing of any column."""
    args = replace(args, y=np.zeros(count_given_rows(args.X)))
    return read_training(estimator, args, replace(config, rows_for_bins=20_000), fit)


def require_target(estimator: Any, args: FitArgs) -> None:
    if args.y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def describe_inputs(estimator: Any, train: Dataset, takes_several: bool) -> None:
    """Set `n_features_in_`, `feature_names_in_`, `classes_` and `n_outputs_`."""
    validate_data(estimator, train.X, skip_check_array=True)
    if train.classes is not None:
        estimator.classes_ = train.labels
    if takes_several:
        estimator.n_outputs_ = train.n_targets


def input_names(estimator: Any, given: Any) -> list[str]:
    """Check the `input_features` of `get_feature_names_out`, or supply them."""
    check_fitted(estimator)
    known, width = (
        vars(estimator).get("feature_names_in_"),
        vars(estimator).get("n_features_in_", 1),
    )
    if given is None:
        return [f"x{j}" for j in range(width)] if known is None else list(known)
    if known is not None and list(given) != list(known):
        raise ValueError("input_features is not equal to feature_names_in_.")
    if len(given) != width:
        raise ValueError(f"input_features should have length equal to {width}.")
    return list(given)


def classes_of(estimator: Any) -> Any:
    """Return the labels, or a list of those of each target; or None, for a regressor."""
    return getattr(estimator, "_labels", getattr(estimator, "classes_", None))


def count_targets(estimator: Any) -> int:
    return vars(estimator).get("n_outputs_", 1)


def check_validation(args: FitArgs, has_offset: bool = False) -> None:
    if (args.X is None) != (args.y is None):
        raise ValueError("X_val and y_val go together: pass both or neither.")
    if args.X is None and not (args.sample_weight is args.offset is None):
        raise ValueError("sample_weight_val and offset_val need X_val and y_val.")
    if args.X is not None and has_offset != (args.offset is not None):
        raise ValueError("With X_val, offset and offset_val go together: pass both or neither.")


def read_validation(estimator: Any, args: FitArgs, train: Dataset) -> Dataset | None:
    """Read `X_val` and its companions, if given, as the training rows were read."""
    is_in_table = train.encoder and train.encoder.offset_column is not None
    check_validation(args, train.offset is not None and not is_in_table)
    if args.X is None:
        return None
    rows = _read(estimator, train.encoder, args.X)
    args = replace(
        args,
        offset=rows.offset if is_in_table else args.offset,
        suffix="_val",
        takes_several=train.n_targets > 1,
    )
    labelled = read_targets_and_weights(args, len(rows), train.classes)
    if labelled.n_targets != train.n_targets:
        raise ValueError(f"y has {train.n_targets} columns, but y_val has {labelled.n_targets}.")
    names, expected = labelled.target_names, train.target_names
    if names and expected and names != expected:
        raise ValueError(f"y has the columns {expected}, but y_val has {names}.")
    return weigh_classes(labelled.on(rows.matrix), vars(estimator).get("class_weight"))


def read_rows(estimator: Any, X: Any, offset: Any = None) -> Dataset:
    """Read rows for a fitted estimator to predict."""
    check_fitted(estimator)
    return _read(estimator, estimator._model.encoder, X, offset)


def _read(estimator: Any, encoder: DataEncoder | None, X: Any, offset: Any = None) -> Dataset:
    if encoder is None:
        n_rows, matrix = count_given_rows(X), NO_MATRIX
        # It is for the members to refuse what is not a table. We could see only a wrong width.
        is_table = len(getattr(X, "shape", ())) == 2
        if not is_records(X):
            validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=is_table)
    else:
        table = Table(X, encoder.names)
        if (table.names, table.shape[1]) != (encoder.names, encoder.n_columns):
            validate_data(estimator, X, reset=False, skip_check_array=True)
        n_rows, matrix = table.shape[0], encoder.encode(table)
        offset = offset_from(table, encoder.offset_column, offset)
        for column in encoder.unmatched(table, matrix, vars(estimator).get("feature_importances_")):
            warnings.warn(
                f"Column {encoder.labels[column]!r} holds no category that the model knows, "
                "so it counts as missing in every row. Is it spelled as it was at fit?",
                stacklevel=2,
            )
    offset = None if offset is None else read_numbers(offset, "offset", n_rows)
    return Dataset(X, matrix, np.arange(n_rows), _NO_TARGETS, offset=offset)
