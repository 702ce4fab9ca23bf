"""Shapley values of a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.validation import check_is_fitted

from skensemble._data.columns import Labels
from skensemble._data.credit import players_of, share_out
from skensemble._data.dataset import Dataset
from skensemble._data.directions import Directions
from skensemble._data.encoder import ColumnEncoding, DataEncoder
from skensemble._data.pipelines import unwrap
from skensemble._data.table import Table
from skensemble._estimator.base import thread_pool
from skensemble._estimator.inputs import read_rows
from skensemble._estimator.predicting import tree_ensemble
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble._tree.predict.interventional import interventional_values
from skensemble._tree.predict.shapley import expected_values, interaction_values, shapley_values

_RAW = "the sum of the trees, before any link"


@dataclass(frozen=True, eq=False)
class ShapValues:
    """What `shap_values` returns. ``base_values + values.sum(axis=1)`` is the raw prediction.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        Each column's part in each row's raw prediction. Interaction values have two axes of
        columns, and add up over both.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean raw prediction over the background, or the training rows as the trees weighed them.
    feature_names : list of str
        The columns' names.
    data : data frame, array or sparse matrix
        The rows that are explained.
    explains : str
        What the raw prediction is.
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    data: Any
    explains: str = _RAW

    def to_explanation(self) -> Any:
        """Return a `shap.Explanation`, for that package's plots. It needs the ``shap`` extra."""
        table = Table(self.data, tuple(self.feature_names))
        columns = [table.column(j, categorical=False) for j in range(table.shape[1])]
        # Some plots need numbers to colour by. The others show the values as they were given.
        numbers = np.column_stack(
            [
                np.where(own.codes < 0, np.nan, own.codes)
                if isinstance(own, Labels)
                else own.minus(0)
                for own in columns
            ]
        )
        shown = numbers.astype(object)
        for j, own in enumerate(columns):
            if isinstance(own, Labels):
                shown[:, j] = np.array([*map(str, own.values), "missing"], object)[own.codes]
            elif own.kind != "numbers":
                shown[:, j] = [
                    str(ColumnEncoding(own.kind).decode(value)) for value in numbers[:, j]
                ]
        return require("shap", "shap").Explanation(
            self.values, self.base_values, numbers, shown, feature_names=self.feature_names
        )


def shap_values(model: Any, X: Any, *, background: Any = None) -> ShapValues:
    """Split each row's prediction among the columns, by exact TreeSHAP.

    What is split is the sum of the trees: `decision_function` for boosted classifiers, the
    prediction before any log link for boosted regressors, the distribution's parameters for
    `NaturalBoostRegressor`, and `predict_proba` or `predict` for forests. For `AnomalyForest`
    it is what `score_samples` rises with, so negative values make a row odd. Several
    targets have an output each, which for a label is that of its second class. An
    `offset_column` gets its own values. A pair of columns with target statistics plays as one, and
    shares the result evenly. A weighted sum that oblique splits test is a player too, and shares
    by the row's terms in it.

    Parameters
    ----------
    model : fitted estimator
        A sum or mean of trees. In a `Pipeline`, the columns are those that reach the last step.
        Searches and thresholds are seen through. So are `CalibratedClassifierCV` and
        `TransformedTargetRegressor`, for which the scores before their last step are explained.
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The rows to explain.
    background : data frame, array or sparse matrix, optional
        Rows whose values stand in for the columns that are left out, which gives interventional
        values. The time grows with their number; a hundred are usually enough. Without them, a
        column that is left out follows the training rows down each tree.

    Returns
    -------
    ShapValues

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import GradientBoostingTreeRegressor
    >>> from skensemble.inspection import shap_values
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingTreeRegressor().fit(X, y)
    >>> found = shap_values(model, X)
    >>> np.allclose(found.base_values + found.values.sum(axis=1), model.predict(X))
    True
    """
    return _through_wrappers(model, X, background, is_pairwise=False)


def shap_interaction_values(model: Any, X: Any) -> ShapValues:
    """Split each row's prediction among the columns and their pairs.

    ``values[:, i, j]`` is half of what columns i and j do only together, and ``values[:, i, i]``
    is what is left of column i's own value. It takes about twice the time of `shap_values` for
    each column.

    Parameters
    ----------
    model : fitted estimator
        As for `shap_values`.
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The rows to explain.

    Returns
    -------
    ShapValues
        ``values.sum(axis=2)`` is that of `shap_values`.
    """
    return _through_wrappers(model, X, None, is_pairwise=True)


def _through_wrappers(model: Any, X: Any, background: Any, is_pairwise: bool) -> ShapValues:
    background, (model, X) = unwrap(model, background)[1], unwrap(model, X)
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        inner, note = [model.regressor_], "for the transformed target"
    elif isinstance(model, CalibratedClassifierCV):
        check_is_fitted(model)
        inner = [own.estimator for own in model.calibrated_classifiers_]
        note = "and before calibration" + f", as a mean of {len(inner)} models" * (len(inner) > 1)
    else:
        return _explain(model, X, background, is_pairwise)
    found = [_through_wrappers(own, X, background, is_pairwise) for own in inner]
    if len({(own.values.shape, *own.feature_names) for own in found}) > 1:
        raise ValueError(
            "The calibrated models differ in their columns or classes. Use ensemble=False."
        )
    values, base = (
        np.mean(parts, axis=0) for parts in zip(*((f.values, f.base_values) for f in found))
    )
    return replace(
        found[0], values=values, base_values=base, explains=f"{found[0].explains}, {note}"
    )


def _explain(model: Any, X: Any, background: Any, is_pairwise: bool) -> ShapValues:
    ensemble, rows = tree_ensemble(model), read_rows(model, X)
    trees, encoder, width = ensemble.trees, ensemble.encoder, ensemble.baseline.size
    players, offset = players_of(encoder), rows.offset
    others = None if background is None else read_rows(model, background)
    with thread_pool(model) as pool:
        if others is None:
            method = interaction_values if is_pairwise else shapley_values
            values = method(trees, rows.matrix, players, width, pool)
            base = ensemble.baseline + ensemble.scale * expected_values(trees, width)
        else:
            values = interventional_values(trees, rows.matrix, others.matrix, players, width, pool)
            base = ensemble.raw(others, pool).mean(axis=0)
            offset = None if others.offset is None else offset - others.offset.mean()
    axes = tuple(range(1, values.ndim - 1))  # Those of the columns.
    scaled = _scaled_for_directions(encoder, rows, others)
    for axis in axes:
        values = share_out(encoder, values.swapaxes(1, axis), scaled).swapaxes(1, axis)
    values, base = ensemble.scale * values, np.tile(base, (len(values), 1))
    if offset is not None:
        values[:, *[encoder.offset_column] * len(axes), 0] = offset
    if (ranks := ensemble.formula.ranks) is not None:  # Follow the quantiles as they are sorted.
        order = np.argsort(base + values.sum(axis=axes), axis=1, kind="stable")[:, ranks]
        values = np.take_along_axis(values, np.expand_dims(order, axes), -1)
        base = np.take_along_axis(base, order, 1)
    elif width == 1:
        values, base = values[..., 0], base[:, 0]
    return ShapValues(values, base, encoder.labels, X)


def _scaled_for_directions(
    encoder: DataEncoder, rows: Dataset, background: Dataset | None
) -> Array | None:
    """Return how far the columns in the model's directions are from their means."""
    for own in encoder.derived_of(Directions):
        scaled = own.scaling.numbers_of(rows.matrix, rows.rows)
        if background is None:
            return scaled
        return scaled - own.scaling.numbers_of(background.matrix, background.rows).mean(axis=0)
    return None
