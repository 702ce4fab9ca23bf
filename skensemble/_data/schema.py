"""What each column meant at `fit`, so that later tables are turned into the same numbers."""

import math
import numbers
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from skensemble._data.columns import Column, Kind, Labels, as_measures
from skensemble._data.matrix import Matrix
from skensemble._data.table import EXACT_INTEGERS, Table
from skensemble._data.witnesses import Witnesses
from skensemble._runtime.jit import Array
from skensemble._runtime.records import saved_as

MAX_LEVELS = 255
#: Of more levels than this, a table that is read in parts can find only those that are common.
MAX_COUNTED_LEVELS = 2**15

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


@saved_as("field")
@dataclass(frozen=True)
class Field:
    """The meaning of one column."""

    kind: Kind = "numbers"
    origin: float = 0.0  # Subtracted from values that are too large to be exact as floats.
    levels: tuple[str, ...] = ()

    @classmethod
    def learn(cls, column: Column, rows: Array, pool_rare: bool) -> Self:
        if isinstance(column, Labels):
            counts = count_levels(column, rows)
            levels = common_levels(counts, rows.size, len(counts)) if pool_rare else sorted(counts)
            return cls("categories", levels=tuple(levels))
        if column.fine is None:
            return cls(column.kind)
        return cls.around(column.kind, Witnesses.of(column.coarse[rows]))

    @classmethod
    def around(cls, kind: Kind, seen: Witnesses) -> Self:
        """Make the field of measures that may be too large to be exact as floats."""
        if not seen.values.size or (kind == "numbers" and seen.largest < EXACT_INTEGERS):
            return cls(kind)
        # The median keeps the bulk of the values exact, whatever sentinels lie far from them.
        return cls(kind, float(np.quantile(seen.values, 0.5, method="lower")))

    def encode(self, column: Column, name: Any) -> Array:
        if self.kind == "categories":
            assert isinstance(column, Labels)
            codes = [self._codes.get(level_text(value), np.nan) for value in column.values]
            if self._is_text and _all_numbers(column):
                raise _changed_kind(name, "text", "numbers", "Pass the values, not their codes.")
            return np.array([*codes, np.nan], float)[column.codes]
        if isinstance(column, Labels):
            column = as_measures(column) or column
        if column.kind == self.kind:
            assert not isinstance(column, Labels)
            return column.minus(self.origin)
        if column.is_empty():
            return np.array(np.nan)
        found = (
            f"text such as {_some_text(column)!r}" if isinstance(column, Labels) else column.kind
        )
        raise _changed_kind(name, self.kind, found, f"Convert it to {self.kind}.")

    def decode(self, value: float) -> Any:
        """Turn a threshold back into the user's terms."""
        if not math.isfinite(value) or self == _PLAIN:
            return value
        if self.kind == "numbers":
            return int(self.origin) + math.floor(value)
        microseconds = int(self.origin) * 10**6 + math.floor(value * 1e6)
        unit, count = ("us", microseconds) if microseconds % 10**6 else ("s", microseconds // 10**6)
        return np.array(count, f"{'M' if self.kind == 'dates' else 'm'}8[{unit}]")[()]

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {level: code for code, level in enumerate(self.levels)}
        # Another file may be parsed so that "01234" arrives as 1234, and "true" as True.
        parsed = {k.lstrip("0") or "0": code for k, code in codes.items() if k.isdecimal()}
        parsed |= {k.title(): code for k, code in codes.items() if k.lower() in ("true", "false")}
        return parsed | codes

    @cached_property
    def _is_text(self) -> bool:
        return bool(self.levels) and not any(map(_NUMBER.fullmatch, self.levels))


@saved_as("lookup")
@dataclass(frozen=True)
class Lookup:
    """More columns for the matrix, whose values follow from the levels of one or two columns."""

    positions: tuple[int, ...]
    fields: tuple[Field, ...]  # With every level, however rare.
    keys: Array  # The `level_keys` that have a row in `values`, ascending.
    values: Array  # Its last row is for any other key.

    def encode(self, table: Table) -> Array:
        columns = [table.column(j, categorical=True) for j in self.positions]
        names = map(table.name, self.positions)
        keys = level_keys(self.fields, [*map(Field.encode, self.fields, columns, names)])
        rows = np.searchsorted(self.keys, keys)
        return self.values[np.where(np.append(self.keys, -1)[rows] == keys, rows, -1)]

    def levels(self) -> list[Any]:
        """Return the level, or the pair of levels, of each key."""
        codes = np.unravel_index(self.keys, [len(field.levels) for field in self.fields])
        levels = [[field.levels[c] for c in own] for field, own in zip(self.fields, codes)]
        return levels[0] if len(levels) == 1 else list(zip(*levels))


def level_keys(fields: tuple[Field, ...], codes: list[Array]) -> Array:
    """Number each combination of levels. It is -1 if any is missing."""
    keys = np.zeros(len(codes[0]))
    for column, own in zip(fields, codes):
        keys = keys * len(column.levels) + own
    return np.nan_to_num(keys, nan=-1).astype(np.int64)


@saved_as("schema")
@dataclass(frozen=True)
class Schema:
    """The columns of the table that a model was fitted on."""

    n_columns: int
    names: tuple[Any, ...] | None = None  # None if it was not a data frame.
    fields: dict[int, Field] = field(default_factory=dict)  # All but the plain numbers.
    lookups: tuple[Lookup, ...] = ()

    @classmethod
    def learn(
        cls, table: Table, rows: Array, categorical: Array, pool_rare: bool = True
    ) -> tuple[Self, Matrix]:
        """Learn from `rows` alone, and encode the whole table."""
        schema = cls(table.shape[1], table.names)

        def learn_column(position: int) -> Array:
            column = table.column(position, position in categorical)
            if pool_rare and position not in categorical and isinstance(column, Labels):
                refuse_stray_text(column, table.name(position))
            learned = Field.learn(column, rows, pool_rare)
            if learned != _PLAIN:
                schema.fields[position] = learned
            return learned.encode(column, table.name(position))

        return schema, _assemble(table, table.numbers(), categorical.tolist(), learn_column)

    def encode(self, table: Table) -> Matrix:
        """Turn a table with the same columns into the numbers that the model knows."""
        if self.names and table.names and self.names != table.names:
            raise ValueError(f"X has the columns {table.names}, but at fit it had {self.names}.")

        def encode_column(position: int) -> Array:
            known = self.fields.get(position, _PLAIN)
            column = table.column(position, known.kind == "categories")
            lost_names = self.names is not None and table.names is None
            if lost_names and known.levels and _all_numbers(column):
                raise ValueError(
                    f"Column {position} was a category in the data frame given to fit. In a plain "
                    "array its codes and values could be confused: pass a data frame instead."
                )
            return known.encode(column, table.name(position))

        plain = table.numbers(expected=not self.fields)
        return self.extend(_assemble(table, plain, list(self.fields), encode_column), table)

    def extend(self, matrix: Matrix, table: Table) -> Matrix:
        """Append the lookups' columns."""
        if not self.lookups:
            return matrix
        return with_columns(matrix.unwrap(), np.hstack([k.encode(table) for k in self.lookups]))

    @property
    def origins(self) -> list[tuple[int, ...]]:
        """The table's columns behind each column of the matrix."""
        derived = [k.positions for k in self.lookups for _ in range(k.values.shape[1])]
        return [*zip(range(self.n_columns)), *derived]

    @property
    def labels(self) -> list[str]:
        return [*map(str, self.names)] if self.names else [f"x{j}" for j in range(self.n_columns)]

    def sides(self, feature: int, threshold: float, bins_left: Array | None) -> tuple[Any, Array]:
        """Return the levels that a split divides, and whether each, then any other, goes left."""
        if bins_left is not None:
            levels = self.fields[feature].levels
            return levels, np.roll(bins_left[: len(levels) + 1], -1)
        lookup, values = [(k, v) for k in self.lookups for v in k.values.T][
            feature - self.n_columns
        ]
        return lookup.levels(), values <= threshold

    def categorical(self) -> Array:
        """Flag the matrix's columns that hold codes. Refuse a loaded schema that is unsound."""
        n_levels = self.n_levels
        in_range = all(0 <= j < self.n_columns and n <= MAX_LEVELS for j, n in n_levels.items())
        if not in_range or any(set(k.positions) - set(n_levels) for k in self.lookups):
            raise ValueError("The saved model is damaged: a column's levels are not valid.")
        return np.isin(np.arange(self.sources.size), list(n_levels))

    @property
    def sources(self) -> Array:
        """The first of each of `origins`."""
        return np.array([origin[0] for origin in self.origins], np.intp)

    def share_out(self, amounts: Array, origins: list[tuple[int, ...]]) -> Array:
        """Credit amounts, one per origin on the first axis, to the table's columns, evenly."""
        shares = amounts[: self.n_columns].copy()
        for amount, origin in zip(amounts[self.n_columns :], origins[self.n_columns :]):
            shares[list(origin)] += amount / len(origin)
        return shares

    @property
    def n_levels(self) -> dict[int, int]:
        """The number of levels of each categorical column, by position."""
        return {j: len(f.levels) for j, f in self.fields.items() if f.kind == "categories"}


_PLAIN = Field()


def _assemble(table: Table, plain: Any, special: list[int], encode: Any) -> Matrix:
    """Build the matrix, leaving the `plain` numbers, if any, but for their `special` columns."""
    if plain is not None and not special:
        return Matrix.of(plain)
    positions = range(table.shape[1]) if plain is None else special
    if sparse.issparse(table.array):
        encoded = [sparse.csc_array(encode(j)[:, None]) for j in positions]
        order = np.arange(table.shape[1])
        order[positions] = table.shape[1] + np.arange(len(positions))
        return Matrix.of(sparse.hstack([table.array, *encoded], "csc", float)[:, order])
    values = (
        np.empty(table.shape, order="F") if plain is None else np.array(plain, float, order="F")
    )
    for position in positions:
        values[:, position] = encode(position)
    return Matrix.of(values)


def with_columns(values: Any, more: Array) -> Matrix:
    if sparse.issparse(values):
        return Matrix.of(sparse.hstack([values, sparse.csr_array(more)], "csr"))
    return Matrix.of(np.hstack([values, more]))


def level_text(value: Any) -> str:
    """Name a level, so that 1, 1.0 and "1" are one level whichever way a file was parsed."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def count_levels(column: Labels, rows: Array) -> Counter[str]:
    """Count the rows of each level. A row may be listed several times."""
    tally = np.bincount(column.codes[rows] + 1, minlength=len(column.values) + 1)[1:].tolist()
    counts: Counter[str] = Counter()
    for value, count in zip(column.values, tally):
        if count:
            counts[level_text(value)] += count
    return counts


def common_levels(counts: Counter[str], n_rows: int, n_distinct: int) -> list[str]:
    """List the levels with enough rows to learn from. The others will count as missing."""
    least = max(1, n_rows / MAX_COUNTED_LEVELS) if n_distinct > MAX_COUNTED_LEVELS else 1
    common = sorted((-count, text) for text, count in counts.items() if count > least)[:MAX_LEVELS]
    if n_distinct > MAX_LEVELS and -sum(count for count, _ in common) < n_rows / 2:
        # Among so many levels some are frequent by chance alone, and a tree would memorise them.
        common = [(count, text) for count, text in common if -count >= max(20, n_rows / 2000)]
    return sorted(text for _, text in common)


def refuse_stray_text(column: Labels, name: Any) -> None:
    """As a category, a column of measurements with a "?" among them would silently be lost."""
    n_numbers = sum(isinstance(value, numbers.Real) for value in column.values)
    if max(20, len(column.values) / 2) < n_numbers < len(column.values):
        raise ValueError(
            f"Column {name!r} holds numbers, and also text such as {_some_text(column)!r}. Replace "
            "the text by NaN, or else make the column a category."
        )


def _all_numbers(column: Column) -> bool:
    return (
        isinstance(column, Labels)
        and bool(column.values)
        and all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in column.values)
    )


def _some_text(column: Labels) -> Any:
    texts = [value for value in column.values if isinstance(value, str)] or column.values
    return next((text for text in texts if not _NUMBER.fullmatch(str(text))), texts[0])


def _changed_kind(name: Any, was: str, now: str, fix: str) -> ValueError:
    return ValueError(f"Column {name!r} held {was} at fit, but now holds {now}. {fix}")


def declared_categories(selection: Any, table: Table) -> Array:
    """Return the positions of the columns that `categorical_features` lists, if any."""
    selection = () if selection is None or isinstance(selection, str) else selection
    return find_columns(selection, table.names, table.shape[1], "categorical_features")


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
