"""What a first look at the batches finds: their columns, levels, classes and weights."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np
from scipy import sparse

from skensemble._data.columns import Kind, Labels
from skensemble._data.exact import exact_sum, exact_totals
from skensemble._data.schema import (
    MAX_COUNTED_LEVELS,
    Field,
    common_levels,
    count_levels,
    declared_categories,
    refuse_stray_text,
)
from skensemble._data.table import Table
from skensemble._data.target import encode_classes, learn_classes, read_targets
from skensemble._data.weights import Weights, are_repeats, read_weight_values
from skensemble._data.witnesses import Witnesses
from skensemble._runtime.jit import Array
from skensemble._spread.batches import Batch
from skensemble._spread.holder import Holder, total


@dataclass(frozen=True)
class Weighing:
    """The rules of weights, with what they need to know of the whole table."""

    repeats: bool = False
    divisor: float = 1.0
    classes: Array | None = None
    factors: Array | None = None  # Of the classes, from `class_weight`.
    last_divisor: float = 1.0

    def before_classes(self, batch: Batch) -> Weights:
        n_rows = len(batch.y)
        if batch.weight is None:
            return Weights(np.arange(n_rows))
        weight = read_weight_values(batch.weight, "sample_weight", n_rows)
        if self.repeats:
            return Weights(np.repeat(np.arange(n_rows), weight.astype(np.intp)))
        return Weights(np.flatnonzero(weight), weight / self.divisor)

    def read(self, batch: Batch) -> tuple[Array, Weights]:
        """Return the targets as numbers, and the weights."""
        n_rows, weights = len(batch.y), self.before_classes(batch)
        if self.classes is None:
            return read_targets(batch.y, "y", n_rows), weights
        y = encode_classes(batch.y, "y", n_rows, weights.rows, self.classes)
        if self.factors is None:
            return y, weights
        weight = self.factors[y] * (1 if weights.importance is None else weights.importance)
        return y, Weights(weights.rows[weight[weights.rows] > 0], weight / self.last_divisor)


@dataclass
class Levels:
    """Rows per level. Of too many levels the rare are dropped, and the others' counts fall short.

    It is Misra and Gries's summary, and keeps all with over one row in `MAX_COUNTED_LEVELS`.
    """

    counts: Counter[str]
    is_whole: bool = True

    def __add__(self, other: Self) -> Self:
        self.counts.update(other.counts)
        self.is_whole &= other.is_whole
        if len(self.counts) > 2 * MAX_COUNTED_LEVELS:
            toll = heapq.nlargest(MAX_COUNTED_LEVELS + 1, self.counts.values())[-1]
            self.counts = Counter({text: n - toll for text, n in self.counts.items() if n > toll})
            self.is_whole = False
        return self


@dataclass
class Column:
    kinds: dict[Kind, str]  # With a batch that holds each kind. An empty column has none.
    levels: Levels | None = None
    witnesses: Witnesses | None = None  # Of measures that floats may not hold exactly.

    def __add__(self, other: Self) -> Self:
        levels, witnesses = (
            total([self.levels, other.levels]),
            total([self.witnesses, other.witnesses]),
        )
        return type(self)(other.kinds | self.kinds, levels, witnesses)

    def field(self, n_rows: int) -> Field:
        kind = next(iter(self.kinds), "categories" if self.levels else "numbers")
        if kind != "categories":
            return Field.around(kind, self.witnesses) if self.witnesses else Field(kind)
        assert self.levels
        n_distinct = len(self.levels.counts) if self.levels.is_whole else n_rows
        return Field(kind, levels=tuple(common_levels(self.levels.counts, n_rows, n_distinct)))


@dataclass
class Census:
    name: str  # Of the first batch.
    names: tuple[Any, ...] | None
    columns: list[Column]
    n_rows: int
    has_weights: bool
    are_repeats: bool = True
    weight: Fraction = Fraction(0)
    heaviest: float = 1.0
    # Of classes, before `class_weight`: rows and weight by label, and a batch with each dtype.
    class_counts: Counter[Any] = field(default_factory=Counter)
    class_weights: Counter[Any] = field(default_factory=Counter)
    label_types: dict[Any, str] = field(default_factory=dict)
    targets: Witnesses | None = None

    def __add__(self, other: Self) -> Self:
        self._check_agrees(other)
        self.columns = [a + b for a, b in zip(self.columns, other.columns)]
        self.n_rows, self.weight = self.n_rows + other.n_rows, self.weight + other.weight
        self.are_repeats &= other.are_repeats
        self.heaviest = max(self.heaviest, other.heaviest)
        self.class_counts.update(other.class_counts)
        self.class_weights.update(other.class_weights)
        self.label_types = other.label_types | self.label_types
        self.targets = total([self.targets, other.targets])
        for position, column in enumerate(self.columns):
            name = self.names[position] if self.names else position
            _check_one_kind(f"Column {name!r}", column.kinds)
        kinds = {
            "text" if t.kind in "OUST" else "numbers": name for t, name in self.label_types.items()
        }
        _check_one_kind("The target", kinds)
        return self

    def _check_agrees(self, other: Self) -> None:
        if (other.names, len(other.columns)) != (self.names, len(self.columns)):
            here, there = (list(c.names) if c.names else len(c.columns) for c in (other, self))
            raise ValueError(
                f"Columns disagree: {other.name} has {here}, but {self.name} has {there}."
            )
        if other.has_weights != self.has_weights:
            raise ValueError(f"Of {other.name} and {self.name}, only one has weights.")

    def classes(self) -> Array:
        labels = np.array(list(self.class_counts), np.result_type(*self.label_types))
        return learn_classes(labels, labels.size, np.arange(labels.size))[0]


def _check_one_kind(what: str, kinds: dict[Any, str]) -> None:
    if len(kinds) > 1:
        found = ", but ".join(f"{kind} in {name}" for kind, name in kinds.items())
        raise ValueError(f"{what} holds {found}. Give it one type everywhere.")


def take_census(
    holder: Holder, weighing: Weighing, has_classes: bool, categorical: Any
) -> Census | None:
    def of_batch(batch: Batch) -> Census | None:
        with batch.blamed():
            return _census_of(batch, weighing, has_classes, categorical)

    return total(map(of_batch, holder.batches()))


def _census_of(
    batch: Batch, weighing: Weighing, has_classes: bool, categorical: Any
) -> Census | None:
    before = weights = weighing.before_classes(batch)
    if not before.rows.size:
        return None
    if weighing.classes is not None or not has_classes:
        y, weights = weighing.read(batch)
    table, rows = Table(batch.X), weights.rows
    columns = _look_at(table, rows, declared_categories(categorical, table), batch.name)
    census = Census(batch.name, table.names, columns, rows.size, batch.weight is not None)
    census.weight = Fraction(rows.size)
    if weights.importance is not None:
        weight = weights.importance[rows]
        census.weight, census.heaviest = exact_sum(weight), weight.max(initial=0)
        census.are_repeats = are_repeats(weights.importance)
    if not has_classes:
        census.targets = Witnesses.of(y[rows])
        return census
    classes, y = learn_classes(batch.y, len(batch.y), before.rows)
    y, labels = y[before.rows], classes.tolist()
    importance = None if before.importance is None else before.importance[before.rows]
    census.class_counts = Counter(dict(zip(labels, np.bincount(y).tolist())))
    census.class_weights = Counter(dict(zip(labels, exact_totals(y, importance, len(labels)))))
    census.label_types = {classes.dtype: batch.name}
    return census


def _look_at(table: Table, rows: Array, declared: Array, name: str) -> list[Column]:
    plain = table.numbers()
    known = np.full(table.shape[1], sparse.issparse(plain))  # To hold plain numbers.
    if isinstance(plain, np.ndarray):
        known = plain[0] == plain[0]
    known[declared] = False

    def look(position: int) -> Column:
        column = table.column(position, position in declared)
        kinds = {} if column.is_empty() else {column.kind: name}
        if not isinstance(column, Labels):
            return Column(
                kinds, None, None if column.fine is None else Witnesses.of(column.coarse[rows])
            )
        if position not in declared:
            refuse_stray_text(column, table.name(position))
        return Column(kinds, Levels(count_levels(column, rows)))

    return [Column({"numbers": name}) if is_known else look(j) for j, is_known in enumerate(known)]


def recount(holder: Holder, weighing: Weighing, wanted: dict[int, set[str]]) -> Array:
    """Count exactly some levels of some columns. Return a `Counter` for each column."""
    counts = np.array([Counter() for _ in wanted], object)
    for batch in holder.batches():
        table, rows = Table(batch.X), weighing.read(batch)[1].rows
        for own, (position, levels) in zip(counts, wanted.items()):
            column = table.column(position, categorical=True)
            assert isinstance(column, Labels)
            own.update(
                {text: n for text, n in count_levels(column, rows).items() if text in levels}
            )
    return counts
