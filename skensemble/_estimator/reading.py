"""The one way in for data: from the arguments of `fit` and `predict` to a `Sample`."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from skensemble._data.bins import MAX_BINS, apply_bins, learn_bins
from skensemble._data.matrix import Matrix
from skensemble._data.sample import MAX_ROWS, Binned, Sample, in_content_order
from skensemble._data.schema import Schema, declared_categories
from skensemble._data.table import Table, as_array, count_rows, is_frame
from skensemble._data.target import read_groups, read_numbers
from skensemble._data.weights import Weights, read_weights
from skensemble._estimator.base import Ensemble
from skensemble._estimator.parameters import estimator
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import Team
from skensemble._tree.check import check_trees

_NO_MATRIX = Matrix.of(np.empty((0, 0)))
_NO_COLUMNS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Given:
    """The arguments of `fit` that describe one set of rows."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    suffix: str = ""  # Of the arguments' names, for messages.
    are_queries: bool = False  # Whether the groups are queries, in which no row may be repeated.

    def weights(self, n_rows: int) -> Weights:
        name = f"sample_weight{self.suffix}"
        return read_weights(self.sample_weight, name, n_rows, repeat=not self.are_queries)


@estimator
class Learner(Ensemble):
    """An ensemble of our own trees, which reads X; or a host of other estimators, which do."""

    def _members(self) -> list[Any]:
        """Return the unfitted estimators that are handed X as it is, if any."""
        return []

    def _read_training(
        self, given: Given, team: Team, bin_limit: int = MAX_BINS
    ) -> tuple[Sample, Binned]:
        """Learn the columns and classes, unless a warm start knows them, and bin and sort."""
        return self._bin_and_sort(self._read_unsorted(given), team, bin_limit)

    def _bin_and_sort(self, sample: Sample, team: Team, bin_limit: int) -> tuple[Sample, Binned]:
        matrix = sample.matrix
        if self._members():
            matrix, n_levels = _content_of(sample.X, sample.rows), {}
        else:
            n_levels = self._schema_.n_levels
        bins = learn_bins(matrix, sample.rows, sample.weight, n_levels, bin_limit, team)
        codes, keys = apply_bins(matrix, bins, team)
        keys = keys[sample.rows]
        return in_content_order(sample.on(matrix), keys, team), Binned(bins, matrix, codes)

    def _read_unsorted(self, given: Given) -> Sample:
        is_new = "_schema_" not in vars(self)
        if given.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if not is_new:
            return self._read_labelled(given)
        table = None if self._members() else Table(given.X)
        n_rows = table.shape[0] if table else _count_rows(given.X)
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows} rows, and the limit is {MAX_ROWS}.")
        validate_data(self, given.X, skip_check_array=True)
        y, weights = self._learn_target(given.y, n_rows, given.weights(n_rows))
        self._schema_: Any = None
        matrix = _NO_MATRIX
        if table:
            categorical = declared_categories(getattr(self, "categorical_features", None), table)
            self._schema_, matrix = Schema.learn(table, weights.rows, categorical)
        return _sample(given, matrix, y, weights)

    def _read_labelled(self, given: Given) -> Sample:
        """Read more rows with their targets, by the columns and classes already learned."""
        rows = self._read(given.X)
        weights = given.weights(len(rows))
        y, weights = self._encode_target(given.y, f"y{given.suffix}", len(rows), weights)
        return _sample(given, rows.matrix, y, weights)

    def _read(self, X: Any, offset: Any = None) -> Sample:
        """Read rows to predict."""
        self._check_fitted()
        schema, matrix = self._schema_, _NO_MATRIX
        if schema is None:
            n_rows = _count_rows(X)
            # Members judge what is not a table. Here, a wrong width is all that we could see.
            is_table = len(getattr(X, "shape", ())) == 2
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=is_table)
        else:
            table = Table(X)
            if (table.names, table.shape[1]) != (schema.names, schema.n_columns):
                validate_data(self, X, reset=False, skip_check_array=True)
            n_rows, matrix = table.shape[0], schema.encode(table)
        offset = None if offset is None else read_numbers(offset, "offset", n_rows)
        return Sample(X, matrix, np.arange(n_rows), np.empty(0), offset=offset)

    def _restore(self) -> None:
        if self._schema_ is not None:
            check_trees(self._predictor_.trees, self._schema_.categorical(), self._width())

    def _width(self) -> int:
        """Return the number of columns that our fitted trees add their values to."""
        return self._count_outputs()

    def _count_outputs(self) -> int:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        members = [get_tags(member).input_tags for member in self._members()]
        tags.input_tags.allow_nan = all(member.allow_nan for member in members)
        tags.input_tags.sparse = all(member.sparse for member in members)
        return tags


def _count_rows(X: Any) -> int:
    if (n_rows := count_rows(X)) == 0:
        raise ValueError("Found X with 0 sample(s) while a minimum of 1 is required.")
    return n_rows


def _sample(given: Given, matrix: Matrix, y: Array, weights: Weights) -> Sample:
    offset = groups = None
    if given.offset is not None:
        offset = read_numbers(given.offset, f"offset{given.suffix}", y.size)
    if given.groups is not None:
        name = "qid" if given.are_queries else "groups"
        groups = read_groups(given.groups, name + given.suffix, y.size)
    everything = Sample(given.X, matrix, np.arange(y.size), y, weights.importance, offset, groups)
    is_everything = np.array_equal(weights.rows, everything.rows)
    return everything if is_everything else everything.take(weights.rows)


def _content_of(X: Any, rows: Array) -> Matrix:
    """Return numbers that tell apart the rows of a host's X. Failing that, their positions."""
    with contextlib.suppress(TypeError, ValueError):
        if not is_frame(X) and not sparse.issparse(X):
            X = as_array(X)
            X = X[:, None] if X.ndim == 1 else X
        table = Table(X)
        return Schema.learn(table, rows, _NO_COLUMNS, pool_rare=False)[1]
    return Matrix.of(np.arange(count_rows(X), dtype=float)[:, None])
