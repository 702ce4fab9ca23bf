"""Our input layer as a transformer, for estimators that cannot read a raw table."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from skensemble._data.categories import MAX_FLAGGED
from skensemble._data.columns import Labels, read_array
from skensemble._data.dataset import Dataset
from skensemble._data.matrix import Matrix
from skensemble._data.prepare import FitArgs, InputConfig, count_given_rows
from skensemble._data.scaling import Scaling
from skensemble._data.table import as_array
from skensemble._data.target import split_columns
from skensemble._estimator.base import BaseEnsemble, without_target
from skensemble._estimator.fitting import config_from, fitting
from skensemble._estimator.inputs import input_names, read_rows, read_training
from skensemble._model.encoding import Encoding
from skensemble._runtime.jit import Array

_MAX_CLASSES = 20  # With more different whole numbers, y is taken for an amount.


def _fit(estimator: "TableEncoder", X: Any, y: Any, groups: Any) -> Matrix:
    """Return the rows as a model may learn from them: no mean holds a row's own target."""
    # A constant says nothing of any category, so none gets a mean.
    y = np.zeros(count_given_rows(X)) if y is None else y
    args = FitArgs(X, y, groups=groups, has_classes=_has_classes(y), takes_several=True)
    with fitting(estimator, args) as fit:
        train = read_training(estimator, args, config_from(InputConfig, estimator), fit)
        assert train.encoder
        for name in ("classes_", "n_outputs_"):
            estimator.__dict__.pop(name, None)
        matrix = _with_copies(train)
        scaling = Scaling.learn(matrix, train.encoder) if estimator.output == "scaled" else None
        estimator._model = Encoding(train.encoder, scaling)
    return matrix


def _has_classes(y: Any) -> bool:
    columns = [*split_columns(y, "y").values()] or [y]
    values = read_array(as_array(columns[0]).ravel(), categorical=False)
    if isinstance(values, Labels):
        return True
    distinct = np.unique(values.minus(0))
    return len(columns) == 1 and distinct.size <= _MAX_CLASSES and not (distinct % 1).any()


def _with_copies(train: Dataset) -> Matrix:
    """Give the rows that were merged into a copy of theirs that one's means."""
    if train.units is None or not (train.encoder and train.encoder.derived):
        return train.matrix
    kept = np.arange(train.units.size)
    kept[train.units[train.rows]] = train.rows
    return Matrix.of(train.matrix.unwrap()[kept[train.units]])


class TableEncoder(TransformerMixin, BaseEnsemble):
    """Turn a raw table into numbers for any estimator.

    It reads text, categories, dates and missing values as our own estimators do. If `fit` gets y,
    the categories that have no column or code of their own become their mean target. In
    `fit_transform` a row's mean comes only from other rows, so use that for the training rows, as
    a `Pipeline` does.

    Parameters
    ----------
    output : {"scaled", "trees"}, default="scaled"
        "scaled" standardises numbers and dates, fills their gaps with the median and flags them,
        and gives each common category a column of 0 and 1. "trees" leaves numbers and gaps as they
        are, and gives dates as seconds and common categories as codes.
    max_categories : int in [1, 255], default=30
        The most categories of one column that get a column, or a code, of their own.
    categorical_features : "from_dtype" or list or None, default="from_dtype"
        Names, positions or a mask of columns whose numbers stand for categories. Category
        columns always are, and so is text unless it spells numbers or dates.
    n_jobs : non-zero int or None, default=None
        How many cores to use. None takes all that the process may use, or its share of them in
        a joblib worker; -2 takes all but one.

    Attributes
    ----------
    feature_types_ : ndarray of str
        How each column is read: as "numbers", "dates", "durations", "categories" or "words"; or as
        "ignored", if it holds identifiers or only rare categories that say nothing.
    n_features_in_ : int
        The number of columns seen at `fit`.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import TableEncoder
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima"] * 2, "age": [20, None, 40, 60]})
    >>> TableEncoder().fit(X).get_feature_names_out().tolist()
    ['age', 'age_missing', 'city_Lima', 'city_Oslo']
    """

    random_state: ClassVar = 0  # Nothing here is drawn by a seed.

    def __init__(
        self,
        *,
        output: Literal["scaled", "trees"] = "scaled",
        max_categories: int = MAX_FLAGGED,
        categorical_features: Literal["from_dtype"] | ArrayLike | None = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.output = output
        self.max_categories = max_categories
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Learn what each column means.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. A sparse matrix stays sparse, and so is not centred.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            The target. Text, or up to 20 different whole numbers, is read as classes.
        groups : array-like of shape (n_samples,), optional
            In `fit_transform`, a row's mean comes only from other groups.

        Returns
        -------
        self
        """
        _fit(self, X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """Fit, and return the training rows, whose means do not hold their own targets."""
        matrix = _fit(self, X, y, groups)
        return self._model.apply(matrix)

    def transform(self, X: Any) -> Any:
        """Return new rows as numbers."""
        matrix = read_rows(self, X).matrix
        return self._model.apply(matrix)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        labels = input_names(self, input_features)
        return np.array(self._model.names(labels), object)

    def __sklearn_tags__(self) -> Any:
        return without_target(super().__sklearn_tags__())
