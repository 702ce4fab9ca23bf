"""The rows that a model learns from, in an order that depends on their content alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skensemble._data.bins import Bins, apply_bins, content_hashes
from skensemble._data.encoder import DataEncoder, Derived, with_columns
from skensemble._data.matrix import Matrix
from skensemble._data.table import count_rows, is_every_row, take_rows
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

MAX_ROWS = 2**31 - 1
NO_MATRIX = Matrix.of(np.empty((0, 0)))

_PER_ROW = ("rows", "y", "weight", "offset", "groups", "sample_weight")


@dataclass(frozen=True)
class Dataset:
    """A selection of a table's rows. The table itself stays in the caller's order."""

    X: Any  # As the caller gave it.
    matrix: Matrix
    rows: Array  # The table's row for each element of the arrays below.
    y: Array  # Floats, or positions in `classes`. Several targets have a column each.
    weight: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    sample_weight: Array | None = None  # The weight before `class_weight`, if that is set.
    #: For each row of the table, a number that it shares with its copies. None if it has none.
    units: Array | None = None
    #: The table with target statistics as new rows get them, if it has any.
    matrix_as_new: Matrix | None = None
    #: For each row of the table, its place in the order in which those statistics were summed.
    turns: Array | None = None
    classes: Array | None = None  # The labels, for a classifier.
    target_names: tuple[Any, ...] | None = None  # If y was a data frame.
    encoder: DataEncoder | None = None  # What made the matrix. None if other estimators read X.
    binned: "Binned | None" = None  # Of training rows.

    def __len__(self) -> int:
        return self.rows.size

    @property
    def n_classes(self) -> int:
        """0 in regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_outputs(self) -> int:
        """How many raw scores a booster gives a row. Two classes need only one."""
        return self.n_classes if self.n_classes > 2 else self.n_targets

    @property
    def n_targets(self) -> int:
        return self.y.shape[1] if self.y.ndim == 2 else 1

    @property
    def labels(self) -> Any:
        """The classes as `classes_` has them: with several targets, a list of those of each."""
        if self.classes is None or self.n_targets == 1:
            return self.classes
        return [self.classes.copy() for _ in range(self.n_targets)]

    def target_keys(self) -> Array:
        """Return a number for each row that sorts, and is equal, as its targets do and are."""
        if self.n_targets == 1:
            return self.y
        order = np.lexsort(self.y.T)
        keys = np.zeros(len(self), np.intp)
        keys[order[1:]] = np.cumsum(np.diff(self.y[order], axis=0).any(axis=1))
        return keys

    def of_target(self, k: int) -> Self:
        """Return the rows with only one of their targets."""
        return replace(self, y=self.y.reshape(len(self), -1)[:, k])

    @property
    def n_cells(self) -> int:
        """About how many values the rows store."""
        return self.matrix.n_stored * len(self) // max(self.matrix.n_rows, 1)

    def take(self, index: Any) -> Self:
        columns = {name: getattr(self, name) for name in _PER_ROW}
        return replace(self, **{n: c[index] for n, c in columns.items() if c is not None})

    def at_most(self, count: int) -> Self:
        """Pick rows evenly through the order of their content, which is as good as at random."""
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.intp))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Put selections of one table's rows one after another."""
        given = [name for name in _PER_ROW if getattr(parts[0], name) is not None]
        columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in given}
        return replace(parts[0], **columns)

    def features(self) -> Any:
        """Return the rows of X, in the container that the caller used."""
        return (
            self.X if is_every_row(self.rows, count_rows(self.X)) else take_rows(self.X, self.rows)
        )

    def by_table_row(self, values: Array) -> Array:
        """Put a value of each row at its place in the table. The table's other rows get 0."""
        spread = np.zeros((count_rows(self.X), *values.shape[1:]), values.dtype)
        spread[self.rows] = values
        return spread

    def on(self, matrix: Matrix) -> Self:
        return replace(self, matrix=matrix)

    def extended(self, derived: Derived, columns: Array) -> Self:
        """Append derived columns, given their values for the whole table."""
        assert self.encoder
        as_new = self.matrix_as_new and with_columns(self.matrix_as_new.unwrap(), columns)
        matrix, encoder = (
            with_columns(self.matrix.unwrap(), columns),
            self.encoder.extended(derived),
        )
        return replace(self, matrix=matrix, matrix_as_new=as_new, encoder=encoder, binned=None)

    def as_new(self) -> Self:
        """Return the rows in the form in which they can score a model that left them out."""
        return self if self.matrix_as_new is None else self.on(self.matrix_as_new)

    def as_half_new(self) -> Self:
        """The same for fully grown trees, with statistics halfway to those of training.

        Such trees can partly tell a row's target from how the mean of all other rows differs from
        the means that they learned. The mean of only the rows before it errs as far the other way.
        """
        if self.matrix_as_new is None:
            return self
        return self.on(Matrix.of(self.matrix.unwrap() / 2 + self.matrix_as_new.unwrap() / 2))

    def by_column(self) -> Self:
        """Return the rows on a table of their own, whose columns can be read straight through."""
        table = self.matrix.unwrap()[self.rows]
        matrix = Matrix.of(table if self.matrix.is_sparse else np.asfortranarray(table))
        return replace(
            self,
            X=None,
            matrix=matrix,
            rows=np.arange(len(self)),
            units=None,
            matrix_as_new=None,
            turns=None,
            binned=None,
        )

    def mean(self, values: Array) -> float:
        if self.weight is None:
            return float(values.sum()) / len(values)
        return float(np.average(values, weights=self.weight))

    def weight_or_ones(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight


class Binned:
    """A table's bins, and the bin of each value that its matrix stores, row after row."""

    def __init__(self, bins: Bins, matrix: Matrix, codes: Array) -> None:
        self.bins, self.matrix, self.codes = bins, matrix, codes

    @cached_property
    def codes(self) -> Array:
        return apply_bins(self.matrix, self.bins, ThreadPool(1))[0]

    def free(self) -> None:
        """Let the codes go, if they can be made again when someone asks for them."""
        if not self.matrix.is_blank:
            vars(self).pop("codes", None)


def featureless(y: Array, weight: Array | None = None, classes: Array | None = None) -> Dataset:
    return Dataset(None, NO_MATRIX, np.arange(y.size), y, weight, classes=classes)


def condensed(sums: Array, classes: Array | None) -> Dataset:
    """Return the fewest rows, without features, that have these `target_sums`."""
    if classes is None:
        return featureless(np.array([float(sums[1] / sums[0])]))
    return featureless(np.arange(len(classes), dtype=np.int32), sums.astype(float), classes)


def in_content_order(dataset: Dataset, keys: Array, pool: ThreadPool) -> Dataset:
    """Sort rows by `keys`, the hashes of their bins, and then by everything else they hold.

    Every later sum and random draw follows this order, so the caller's order leaves no trace.
    Bins come first because, unlike raw values, they do not change with a column's unit.
    The keys are left sorted.
    """
    order = np.argsort(keys)
    keys.sort()
    same = keys[1:] == keys[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if tied.size:
        ties = dataset.take(order[tied])
        hashes = content_hashes(dataset.matrix, ties.rows, pool)
        last_to_first = [
            ties.rows,
            hashes,
            ties.groups,
            ties.offset,
            ties.weight,
            ties.target_keys(),
        ]
        columns = [column for column in last_to_first if column is not None]
        order[tied] = order[tied][np.lexsort([*columns, keys[tied]])]
    return dataset.take(order)
