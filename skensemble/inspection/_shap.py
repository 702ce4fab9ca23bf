"""Shapley values of a fitted model."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._data.pipelines import unwrap
from skensemble._data.table import as_array, is_frame
from skensemble._estimator.base import thread_pool
from skensemble._estimator.inputs import read_rows
from skensemble._estimator.predicting import tree_ensemble
from skensemble._runtime.extras import require
from skensemble._runtime.jit import Array
from skensemble._tree.predict.shapley import expected_values, shapley_values


@dataclass(frozen=True, eq=False)
class ShapValues:
    """What `shap_values` returns. ``base_values + values.sum(axis=1)`` is the raw prediction.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        Each column's part in each row's raw prediction.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean raw prediction over the training rows, as the trees weighed them.
    feature_names : list of str
        The columns' names.
    data : data frame, array or sparse matrix
        The rows that are explained.
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    data: Any

    def to_explanation(self) -> Any:
        """Return a `shap.Explanation`, for that package's plots. It needs the ``shap`` extra."""
        if is_frame(self.data):
            columns = nw.from_native(self.data, eager_only=True).iter_columns()
            numeric = [c.cast(nw.Float64) if c.dtype.is_numeric() else c for c in columns]
            data = np.array([column.to_list() for column in numeric], object).T
        else:
            data = self.data.toarray() if sparse.issparse(self.data) else as_array(self.data)
        return require("shap", "shap").Explanation(
            self.values, self.base_values, data, feature_names=self.feature_names
        )


def shap_values(model: Any, X: Any) -> ShapValues:
    """Split each row's prediction among the columns, by exact TreeSHAP.

    What is split is the sum of the trees: `decision_function` for boosted classifiers, the
    prediction before any log link for boosted regressors, the distribution's parameters for
    `NaturalBoostRegressor`, and `predict_proba` or `predict` for forests. Several
    targets have an output each, which for a label is that of its second class. An
    `offset_column` gets its own values. A pair of columns with target statistics plays as one, and
    shares the result evenly.

    Parameters
    ----------
    model : fitted estimator
        A sum or mean of trees. In a `Pipeline`, the columns are those that reach the last step.
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The rows to explain.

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
    model, X = unwrap(model, X)
    ensemble = tree_ensemble(model)
    rows, width = read_rows(model, X), ensemble.baseline.size
    origins = list(dict.fromkeys(ensemble.encoder.origins))
    numbers = {origin: player for player, origin in enumerate(origins)}
    players = np.array([numbers[origin] for origin in ensemble.encoder.origins])
    with thread_pool(model) as pool:
        values = shapley_values(ensemble.trees, rows.matrix, players, width, pool)
    values = ensemble.scale * ensemble.encoder.share_out(values.swapaxes(0, 1), origins).swapaxes(
        0, 1
    )
    if rows.offset is not None:
        values[:, ensemble.encoder.offset_column, 0] = rows.offset
    base = np.tile(
        ensemble.baseline + ensemble.scale * expected_values(ensemble.trees, width),
        (len(values), 1),
    )
    if (ranks := ensemble.formula.ranks) is not None:  # Follow the quantiles as they are sorted.
        order = np.argsort(base + values.sum(axis=1), axis=1, kind="stable")[:, ranks]
        values, base = (
            np.take_along_axis(values, order[:, None], 2),
            np.take_along_axis(base, order, 1),
        )
    elif width == 1:
        values, base = values[:, :, 0], base[:, 0]
    return ShapValues(values, base, ensemble.encoder.labels, X)
