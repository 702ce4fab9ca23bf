"""What each column meant at `fit`, so that later tables are turned into the same numbers."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse

from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.categories import (
    MAX_CATEGORIES,
    Categories,
    Matcher,
    category_name,
    learnable,
)
from skensemble._data.columns import Column, Kind, Labels, Measures
from skensemble._data.matrix import Matrix
from skensemble._data.table import EXACT_INTEGERS, Table
from skensemble._data.text import Cells
from skensemble._runtime.jit import Array

T = TypeVar("T")

MANY_ROWS = 50  # So many values are not all new by chance.


@dataclass(frozen=True)
class ColumnEncoding:
    """The meaning of one column."""

    kind: Kind = "numbers"
    origin: float = 0.0  # Subtracted from values that are too large to be exact as floats.
    categories: tuple[str, ...] = ()

    @classmethod
    def of_categories(cls, names: list[str], kept: Array) -> Self:
        return cls("categories", categories=tuple(itertools.compress(names, kept)))

    @classmethod
    def by_frequency(cls, found: Categories, rows: Array, weight: Array) -> Self:
        """List the categories from the commonest down. A gap is one of them, named "".

        Any other value, whether it is new or may not be kept, then gets the code after the last.
        """
        names, totals = ["", *found.names], np.bincount(found.codes[rows] + 1, weight)
        kept = np.flatnonzero(np.append(totals[0] > 0, learnable(found.counts(rows))))
        order = kept[np.argsort(-totals[kept], kind="stable")]
        return cls("frequencies", categories=tuple(names[k] for k in order))

    @classmethod
    def of_measures(cls, column: Measures, rows: Array) -> Self:
        if column.fine is None:
            return cls(column.kind)
        return cls.around(column.kind, BottomKSketch.of(column.coarse[rows]))

    @classmethod
    def around(cls, kind: Kind, seen: BottomKSketch) -> Self:
        """Make the field of measures that may be too large to be exact as floats."""
        if not seen.values.size or (kind == "numbers" and seen.largest < EXACT_INTEGERS):
            return cls(kind)
        # The median keeps the bulk of the values exact, whatever sentinels lie far from them.
        return cls(kind, float(np.quantile(seen.values, 0.5, method="lower")))

    @property
    def has_labels(self) -> bool:
        """The codes of ranks and frequencies are in order, so that trees cut them like numbers."""
        return self.kind in ("categories", "ranks", "frequencies")

    @property
    def unknown_code(self) -> float:
        return len(self.categories) if self.kind == "frequencies" else np.nan

    @property
    def missing_code(self) -> float:
        is_named = self.kind == "frequencies" and "" in self.matcher.by_name
        return self.matcher.by_name[""] if is_named else self.unknown_code

    def encode(self, column: Column, name: Any) -> Array:
        if self.has_labels:
            assert isinstance(column, Labels)
            are_numbers = _all_numbers(column) and any(self.categories)
            if are_numbers and "numbers" not in self.matcher.kinds:
                raise _changed_kind(name, "text", "numbers", "Pass the values, not their codes.")
            return self.codes_of(column.values)[column.codes]
        if isinstance(column, Labels):
            cells = Cells.of(column)
            if (stray := cells.stray(self.kind)) is not None:
                found = f"{'text' if isinstance(stray, str) else 'values'} such as {stray!r}"
                raise _changed_kind(name, self.kind, found, f"Convert it to {self.kind}.")
            column = cells.measures(self.kind)
        if column.kind == self.kind:
            return column.minus(self.origin)
        if column.is_empty():
            return np.array(np.nan)
        raise _changed_kind(name, self.kind, column.kind, f"Convert it to {self.kind}.")

    def codes_of(self, values: list[Any]) -> Array:
        """Return each value's position among the categories, and last the code of a gap."""
        codes = np.nan_to_num(self.matcher.codes_of(values), nan=self.unknown_code)
        return np.append(codes, self.missing_code)

    def decode(self, value: float) -> Any:
        """Turn a threshold back into the user's terms."""
        if not math.isfinite(value) or self == _PLAIN:
            return value
        if self.kind == "ranks":
            return self.categories[math.floor(value)]
        if self.kind == "numbers":
            return int(self.origin) + math.floor(value)
        microseconds = int(self.origin) * 10**6 + math.floor(value * 1e6)
        unit, count = ("us", microseconds) if microseconds % 10**6 else ("s", microseconds // 10**6)
        return np.array(count, f"{'M' if self.kind == 'dates' else 'm'}8[{unit}]")[()]

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.categories)


class Source:
    """What derived columns follow from: a table, and the `values` that its own columns have."""

    def __init__(self, table: Any, values: Any) -> None:
        self.table, self.values = table, values
        self._labels: dict[int, Column] = {}  # A column can be in many pairs.

    def labels(self, position: int) -> Any:
        if position not in self._labels:
            self._labels[position] = self.table.column(position, categorical=True)
        return self._labels[position]


class Derived(Protocol):
    """More columns for the matrix, after the table's own."""

    reads: ClassVar[str]  # What it takes the table's columns for.

    @property
    def origins(self) -> list[tuple[int, ...]]:
        """The table's columns behind each."""

    def names(self, labels: list[str]) -> list[str]:
        """Name each, given the names of the table's columns."""

    def encode(self, source: Source) -> Array: ...


@dataclass(frozen=True)
class TargetEncoding:
    """Derived columns: statistics of the categories of one or two columns."""

    positions: tuple[int, ...]
    columns: tuple[ColumnEncoding, ...]  # With more categories than trees can split on.
    keys: Array  # The `category_keys` that have a row in `values`, ascending.
    values: Array  # Its last row is for any other key.
    counts: Array | None = None  # The training rows behind each row of `values`. Not in format 1.
    reads: ClassVar[str] = "categories"

    @property
    def origins(self) -> list[tuple[int, ...]]:
        return [self.positions] * self.values.shape[1]

    def names(self, labels: list[str]) -> list[str]:
        name, width = " & ".join(labels[j] for j in self.positions), self.values.shape[1]
        return [f"{name}: mean{k if width > 1 else ''}" for k in range(width)]

    def encode(self, source: Source) -> Array:
        pairs = zip(self.positions, self.columns)
        codes = [known.encode(source.labels(j), source.table.name(j)) for j, known in pairs]
        return self.values[self.indices(category_keys(self.columns, codes))]

    def indices(self, keys: Array) -> Array:
        """Return the row of `values` for each key."""
        indices = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[indices] == keys, indices, self.keys.size)

    def combinations(self) -> list[tuple[str, ...]]:
        """Return the category of each column, for each key."""
        codes = np.unravel_index(self.keys, [len(field.categories) or 1 for field in self.columns])
        return list(zip(*([f.categories[c] for c in own] for f, own in zip(self.columns, codes))))


def category_keys(columns: tuple[ColumnEncoding, ...], codes: list[Array]) -> Array:
    """Number each combination of categories. It is -1 if any is missing."""
    keys = np.zeros(len(codes[0]))
    for column, own in zip(columns, codes):
        keys = keys * len(column.categories) + own
    return np.nan_to_num(keys, nan=-1).astype(np.int64)


@dataclass(frozen=True)
class DataEncoder:
    """The columns of the table that a model was fitted on."""

    n_columns: int
    names: tuple[Any, ...] | None = None  # None if it was not a data frame.
    columns: dict[int, ColumnEncoding] = field(default_factory=dict)  # All but the plain numbers.
    derived: tuple[Derived, ...] = ()

    def encode(self, table: Table) -> Matrix:
        """Turn a table with the same columns into the numbers that the model knows."""
        if self.names and table.names and self.names != table.names:
            raise ValueError(f"X has the columns {table.names}, but at fit it had {self.names}.")

        def encode_column(position: int) -> Array:
            known = self.columns.get(position, _PLAIN)
            if known == _NO_CATEGORIES:
                return np.full(table.shape[0], np.nan)
            if known.kind == "offset":
                return np.zeros(table.shape[0])
            column = table.column(position, known.has_labels)
            lost_names = self.names is not None and table.names is None
            if lost_names and known.categories and _all_numbers(column):
                raise ValueError(
                    f"Column {position} was a category in the data frame given to fit. In a plain "
                    "array its codes and values could be confused: pass a data frame instead."
                )
            return known.encode(column, table.name(position))

        plain = table.numbers(expected=not self.columns)
        matrix = assemble(table, plain, list(self.columns), encode_column)
        return with_derived(matrix, table, self.derived)

    def extended(self, *more: Derived) -> Self:
        return replace(self, derived=(*self.derived, *more))

    @property
    def target_encodings(self) -> list[TargetEncoding]:
        return self.derived_of(TargetEncoding)

    def derived_of(self, cls: type[T]) -> list[T]:
        return [own for own in self.derived if isinstance(own, cls)]

    def derived_at(self, feature: int) -> tuple[Derived, int]:
        """Return what makes one of the matrix's further columns, and which of its own that is."""
        k = feature - self.n_columns
        for own in self.derived:
            if k < (width := len(own.origins)):
                break
            k -= width
        return own, k

    @property
    def offset_column(self) -> int | None:
        return next((j for j, known in self.columns.items() if known.kind == "offset"), None)

    def takes_as_is(self, X: Any) -> bool:
        """Whether X is an array of floats whose own columns `encode` would leave as they are."""
        is_plain = self.names is None and not self.columns and type(X) is np.ndarray
        return is_plain and X.shape[1:] == (self.n_columns,) and X.dtype.kind == "f"

    def unmatched(self, table: Table, matrix: Matrix, importances: Array | None) -> list[int]:
        """List the categorical columns that matter and hold many values, none of them known."""
        if matrix.n_rows < MANY_ROWS or not self.columns or importances is None:
            return []
        found, values, origins = [], matrix.unwrap(), self.origins
        for j in self.n_categories:
            if not importances[j]:
                continue
            own = [k for k, origin in enumerate(origins) if origin == (j,)][:2]
            block = values[:, own].toarray() if matrix.is_sparse else values[:, own]
            if np.isnan(block[:, 0]).all() and not block[:, 1:].any():  # No code, and no statistic.
                column = table.column(j, categorical=True)
                assert isinstance(column, Labels)
                found += [j] * ((Categories.of(column).codes >= 0).sum() >= MANY_ROWS).item()
        return found

    @property
    def types(self) -> Array:
        """How each column is read."""
        types = np.full(self.n_columns, "numbers", object)
        for j, known in self.columns.items():
            kind = "categories" if known.kind == "frequencies" else known.kind
            types[j] = "ignored" if kind == "categories" and not known.categories else kind
        for own in reversed(self.derived):  # Words come before their column's target encoding.
            types[[*{*itertools.chain(*own.origins)}]] = own.reads
        return types

    @cached_property
    def origins(self) -> list[tuple[int, ...]]:
        """The table's columns behind each column of the matrix."""
        return [*zip(range(self.n_columns)), *(o for own in self.derived for o in own.origins)]

    @property
    def labels(self) -> list[str]:
        return [*map(str, self.names)] if self.names else [f"x{j}" for j in range(self.n_columns)]

    @cached_property
    def derived_labels(self) -> list[str]:
        return [name for own in self.derived for name in own.names(self.labels)]

    def sides(self, node: Any, bins_left: Array | None) -> tuple[Any, Array]:
        """Return a split's categories, and whether each, then any other, goes left."""
        feature = node["feature"]
        if bins_left is not None:
            categories = self.columns[feature].categories
            return categories, np.roll(bins_left[: len(categories) + 1], -1)
        encoding, k = self.derived_at(feature)
        assert isinstance(encoding, TargetEncoding)
        values = encoding.values[:, k]
        names = [own if len(own) > 1 else own[0] for own in encoding.combinations()]
        return names, np.where(
            np.isnan(values), node["missing_left"] != 0, values <= node["threshold"]
        )

    def categorical(self) -> Array:
        """Flag the matrix's columns that hold codes. Refuse a loaded encoder that is unsound."""
        n_categories = self.n_categories
        in_range = all(
            0 <= j < self.n_columns and n <= MAX_CATEGORIES for j, n in n_categories.items()
        )
        if not in_range or any(set(k.positions) - set(n_categories) for k in self.target_encodings):
            raise ValueError("The saved model is damaged: a column's categories are not valid.")
        return np.isin(np.arange(self.sources.size), list(n_categories))

    @property
    def sources(self) -> Array:
        """The first of each of `origins`."""
        return np.array([origin[0] for origin in self.origins], np.intp)

    @property
    def n_categories(self) -> dict[int, int]:
        """The number of categories of each categorical column, by position."""
        return {j: len(f.categories) for j, f in self.columns.items() if f.kind == "categories"}


_PLAIN, _NO_CATEGORIES = ColumnEncoding(), ColumnEncoding("categories")


def assemble(table: Table, plain: Any, special: list[int], encode: Any) -> Matrix:
    """Build the matrix, leaving the `plain` numbers, if any, but for their `special` columns."""
    if plain is not None and not special:
        return Matrix.of(plain)
    positions = range(table.shape[1]) if plain is None else special
    if sparse.issparse(table.array):
        base = table.array if plain is None else plain
        encoded = [sparse.csc_array(encode(j)[:, None]) for j in positions]
        order = np.arange(table.shape[1])
        order[positions] = table.shape[1] + np.arange(len(positions))
        return Matrix.of(sparse.hstack([base, *encoded], "csc", float)[:, order])
    values = (
        np.empty(table.shape, order="F") if plain is None else np.array(plain, float, order="F")
    )
    for position in positions:
        values[:, position] = encode(position)
    return Matrix.of(values)


def with_derived(matrix: Matrix, table: Table | None, derived: Sequence[Derived]) -> Matrix:
    if not derived:
        return matrix
    source = Source(table, matrix.unwrap())
    blocks = [own.encode(source) for own in derived]
    if any(block.shape[1:] != (len(own.origins),) for own, block in zip(derived, blocks)):
        raise ValueError("The saved model is damaged: its derived columns are not valid.")
    return with_columns(source.values, *blocks)


def with_columns(values: Any, *more: Array) -> Matrix:
    if sparse.issparse(values):
        return Matrix.of(sparse.hstack([values, *map(sparse.csr_array, more)], "csr"))
    return Matrix.of(np.hstack([values, *more]))


def _all_numbers(column: Column) -> bool:
    return (
        isinstance(column, Labels)
        and bool(column.values)
        and all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in column.values)
    )


def _changed_kind(name: Any, was: str, now: str, fix: str) -> ValueError:
    return ValueError(f"Column {name!r} held {was} at fit, but now holds {now}. {fix}")


def declared_categories(selection: Any, table: Table) -> Array:
    """Return the positions of the columns that `categorical_features` lists, if any."""
    selection = () if selection is None or isinstance(selection, str) else selection
    return find_columns(selection, table.names, table.shape[1], "categorical_features")


def read_signs(constraints: Any, names: Any, n_columns: int) -> Array:
    """Read `monotonic_cst` as -1, 0 or 1 for each column."""
    constraints = {} if constraints is None else constraints
    if isinstance(constraints, Mapping):
        columns = find_columns(constraints, names, n_columns, "monotonic_cst")
        given = list(constraints.values())
    else:
        columns, given = np.arange(n_columns), list(constraints)
        if len(given) != n_columns:
            raise ValueError(
                f"monotonic_cst has {len(given)} entries, but X has {n_columns} columns."
            )
    if any(sign not in (-1, 0, 1) for sign in given):
        raise ValueError(f"monotonic_cst may hold only -1, 0 and 1, got {constraints}.")
    signs = np.zeros(n_columns, np.int8)
    signs[columns] = given
    return signs


def declared_ranks(constraints: Any, table: Table) -> dict[int, ColumnEncoding]:
    """Return the encodings of the ordered categories that `monotonic_cst` constrains."""
    constrained = np.flatnonzero(read_signs(constraints, table.names, table.shape[1])).tolist()
    return {
        j: ColumnEncoding("ranks", categories=tuple(category_name(v).strip() for v in order))
        for j in constrained
        if (order := table.order_of(j))
    }


def find_columns(selection: Any, names: Any, n_columns: int, parameter: str) -> Array:
    """Turn column names, positions or a boolean mask into positions."""
    items = list(selection)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"{parameter} has {len(items)} flags, but X has {n_columns} columns.")
        return np.flatnonzero(items)
    by_name = {} if names is None else {name: j for j, name in enumerate(names)}
    for item in items:
        if isinstance(item, str) and item not in by_name:
            hint = "" if by_name else " X has no column names: give positions instead."
            raise ValueError(f"{parameter} names {item!r}, which is not a column of X.{hint}")
        if not isinstance(item, str) and not (
            isinstance(item, numbers.Integral) and 0 <= int(item) < n_columns
        ):
            raise ValueError(
                f"{parameter} holds {item!r}: give column names, or positions under {n_columns}."
            )
    return np.array([by_name[item] if isinstance(item, str) else item for item in items], np.intp)
