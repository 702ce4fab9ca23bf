"""The one way in for data: from the arguments of `fit` and `predict` to a `Dataset`."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from skensemble._data import target_encoding as statistics
from skensemble._data.bins import MAX_BINS, apply_bins, learn_bins
from skensemble._data.copies import merge_copies, with_copies_found
from skensemble._data.dataset import MAX_ROWS, Binned, Dataset, in_content_order
from skensemble._data.encoder import declared_categories, with_columns
from skensemble._data.matrix import Matrix
from skensemble._data.parsed_table import ParsedTable
from skensemble._data.table import Table, as_array, count_rows, is_frame
from skensemble._data.target import read_groups, read_numbers
from skensemble._data.weights import Weights, read_weights, weigh_classes
from skensemble._estimator.base import Ensemble
from skensemble._estimator.parameters import estimator, fitted
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.check import check_trees

_NO_MATRIX = Matrix.of(np.empty((0, 0)))
_NO_COLUMNS = np.empty(0, np.intp)


@dataclass(frozen=True)
class FitArgs:
    """The arguments of `fit` that describe one set of rows."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    suffix: str = ""  # Of the arguments' names, for messages.
    are_queries: bool = False  # Whether the groups are a ranker's `qid`.

    def weights(self, n_rows: int) -> Weights:
        return read_weights(self.sample_weight, f"sample_weight{self.suffix}", n_rows)


@estimator
class Learner(Ensemble):
    """An ensemble of our own trees, which reads X; or a host of other estimators, which do."""

    feature_types_: Array = fitted(
        "ndarray of str",
        """How our own trees read each column: as "numbers", "dates", "durations" or "categories";
        or as "ignored", if it holds identifiers or only rare categories that say nothing.
        Not set if other estimators read X.""",
    )

    def _members(self) -> list[Any]:
        """Return the unfitted estimators that are handed X as it is, if any."""
        return []

    def _read_training(
        self, given: FitArgs, pool: ThreadPool, bin_limit: int = MAX_BINS
    ) -> tuple[Dataset, Binned]:
        """Learn the columns and classes, unless a warm start knows them, and bin and sort."""
        dataset, parsed = self._read_rows(given, pool)
        dataset = self._with_class_weights(merge_copies(dataset))
        if not self._members():
            dataset = self._encode(dataset, parsed, pool)
        return self._bin_and_sort(dataset, pool, bin_limit)

    def _read_rows(self, given: FitArgs, pool: ThreadPool) -> tuple[Dataset, ParsedTable]:
        """Return the rows that count, in the caller's order, with their copies found."""
        if given.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        table = None if self._members() else Table(given.X)
        n_rows = table.shape[0] if table else _count_rows(given.X)
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows} rows, and the limit is {MAX_ROWS}.")
        weights, is_new = given.weights(n_rows), "_schema_" not in vars(self)
        if is_new:
            validate_data(self, given.X, skip_check_array=True)
            y = self._learn_target(given.y, n_rows, weights.rows)
            self._schema_: Any = None
        else:
            self._read(given.X)
            y = self._encode_target(given.y, "y", n_rows, weights.rows)
        if table:
            selection = (
                getattr(self, "categorical_features", None) if is_new else self._schema_.n_levels
            )
            parsed = ParsedTable.of(table, weights.rows, declared_categories(selection, table))
        else:
            parsed = _draft_for_host(given.X, weights.rows)
        return with_copies_found(
            _sample(given, parsed.matrix, y, weights), parsed.kinds, pool
        ), parsed

    def _with_class_weights(self, dataset: Dataset) -> Dataset:
        class_weight = getattr(self, "class_weight", None)
        return (
            dataset if class_weight is None else weigh_classes(dataset, class_weight, self.classes_)
        )

    def _encode(self, dataset: Dataset, parsed: ParsedTable, pool: ThreadPool) -> Dataset:
        """Put the rows on the matrix that the trees learn from."""
        encoder, n_classes = self._schema_, len(getattr(self, "classes_", ()))
        if encoder is None:
            encoder, matrix = parsed.finish(dataset.rows, not self._coverage().only_if_lost)
            with_counts = self._coverage().counts
            wanted = statistics.choose_lookups(
                parsed, encoder, dataset.rows, self._coverage(), n_classes
            )
        elif any(lookup.counts is None for lookup in encoder.lookups):
            raise ValueError(
                "The model has a target encoding from skensemble 0.1, which a warm start cannot "
                "bring up to date. Fit it anew."
            )
        else:
            matrix = replace(encoder, lookups=()).encode(parsed.table)
            wanted = [lookup.positions for lookup in encoder.lookups]
            n_means = statistics.targets_to_average(dataset.y, n_classes).shape[1]
            with_counts = any(lookup.values.shape[1] > n_means for lookup in encoder.lookups)
        self._schema_, dataset = encoder, dataset.on(matrix)
        if wanted:
            lookups, places = statistics.number_categories(parsed, encoder, wanted, dataset.rows)
            dataset = dataset.on(with_columns(matrix.unwrap(), places.astype(float)))
            dataset = self._bin_and_sort(dataset, pool, MAX_BINS)[0]
            lookups, dataset = statistics.with_statistics(
                dataset,
                lookups,
                *self._to_average(dataset),
                with_counts,
                keep_all=bool(encoder.lookups),
            )
            lookups = [*map(statistics.refreshed, encoder.lookups, lookups)] or lookups
            self._schema_ = replace(encoder, lookups=tuple(lookups))
        self.feature_types_ = self._schema_.types
        return dataset

    def _coverage(self) -> statistics.EncodingConfig:
        return statistics.EncodingConfig()

    def _to_average(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the columns whose means are a category's statistics, and their weights."""
        n_classes = len(getattr(self, "classes_", ()))
        return statistics.targets_to_average(dataset.y, n_classes), dataset.weight_or_ones()

    def _bin_and_sort(
        self, dataset: Dataset, pool: ThreadPool, bin_limit: int
    ) -> tuple[Dataset, Binned]:
        matrix, n_levels = dataset.matrix, self._schema_.n_levels if self._schema_ else {}
        bins = learn_bins(matrix, dataset.rows, dataset.weight, n_levels, bin_limit, pool)
        codes, keys = apply_bins(matrix, bins, pool)
        keys = keys[dataset.rows]
        return in_content_order(dataset, keys, pool), Binned(bins, matrix, codes)

    def _read_labelled(self, given: FitArgs) -> Dataset:
        """Read more rows with their targets, by the columns and classes already learned."""
        rows = self._read(given.X)
        weights = given.weights(len(rows))
        y = self._encode_target(given.y, f"y{given.suffix}", len(rows), weights.rows)
        return self._with_class_weights(_sample(given, rows.matrix, y, weights))

    def _read(self, X: Any, offset: Any = None) -> Dataset:
        """Read rows to predict."""
        self._check_fitted()
        encoder, matrix = self._schema_, _NO_MATRIX
        if encoder is None:
            n_rows = _count_rows(X)
            # Members judge what is not a table. Here, a wrong width is all that we could see.
            is_table = len(getattr(X, "shape", ())) == 2
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=is_table)
        else:
            table = Table(X)
            if (table.names, table.shape[1]) != (encoder.names, encoder.n_columns):
                validate_data(self, X, reset=False, skip_check_array=True)
            n_rows, matrix = table.shape[0], encoder.encode(table)
            self._warn_of_unmatched(encoder.unmatched(table, matrix))
        offset = None if offset is None else read_numbers(offset, "offset", n_rows)
        return Dataset(X, matrix, np.arange(n_rows), np.empty(0), offset=offset)

    def _warn_of_unmatched(self, columns: list[int]) -> None:
        for column in columns:
            if hasattr(self, "feature_importances_") and self.feature_importances_[column]:
                warnings.warn(
                    f"Column {self._schema_.labels[column]!r} holds no category that the model "
                    "knows, so it counts as missing in every row. Is it spelled as it was at fit?",
                    stacklevel=2,
                )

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


def _sample(given: FitArgs, matrix: Matrix, y: Array, weights: Weights) -> Dataset:
    offset = groups = None
    if given.offset is not None:
        offset = read_numbers(given.offset, f"offset{given.suffix}", y.size)
    if given.groups is not None:
        name = "qid" if given.are_queries else "groups"
        groups = read_groups(given.groups, name + given.suffix, y.size)
    everything = Dataset(given.X, matrix, np.arange(y.size), y, weights.importance, offset, groups)
    is_everything = np.array_equal(weights.rows, everything.rows)
    return everything if is_everything else everything.take(weights.rows)


def _draft_for_host(X: Any, rows: Array) -> ParsedTable:
    """Find numbers that tell apart the rows of a host's X. Failing that, take their positions."""
    with contextlib.suppress(TypeError, ValueError):
        if not is_frame(X) and not sparse.issparse(X):
            X = as_array(X)
            X = X[:, None] if X.ndim == 1 else X
        return ParsedTable.of(Table(X), rows, _NO_COLUMNS, is_ours=False)
    return ParsedTable.of(Table(np.arange(count_rows(X))[:, None]), rows, _NO_COLUMNS)
