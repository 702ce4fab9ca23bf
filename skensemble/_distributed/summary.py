"""What a first look at the batches finds: their columns, levels, classes and weights."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np

from skensemble._data.bins import content_hashes
from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.categories import Categories, level_text
from skensemble._data.columns import Kind, Labels
from skensemble._data.copies import Patterns
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import assemble, declared_categories
from skensemble._data.exact import exact_sum, exact_totals
from skensemble._data.matrix import Matrix
from skensemble._data.table import Table
from skensemble._data.target import encode_classes, learn_classes, read_targets
from skensemble._data.weights import Weights, read_weight_values
from skensemble._distributed.batches import Batch
from skensemble._distributed.columns import ColumnSummary, Levels, check_one_kind, checksums
from skensemble._distributed.worker import Worker, total
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool


@dataclass(frozen=True)
class WeightScaling:
    """The rules of weights, with what they need to know of the whole table."""

    divisor: float = 1.0
    classes: Array | None = None
    factors: Array | None = None  # Of the classes, from `class_weight`.
    last_divisor: float = 1.0

    def before_classes(self, batch: Batch) -> Weights:
        n_rows = len(batch.y)
        if batch.weight is None:
            return Weights(np.arange(n_rows))
        weight = read_weight_values(batch.weight, "sample_weight", n_rows)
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
class DatasetSummary:
    name: str  # Of the first batch.
    names: tuple[Any, ...] | None
    columns: list[ColumnSummary]
    n_rows: int
    has_weights: bool
    weight: Fraction = Fraction(0)
    heaviest: float = 1.0
    # Of classes, before `class_weight`: rows and weight by label, and a batch with each dtype.
    class_counts: Counter[Any] = field(default_factory=Counter)
    class_weights: Counter[Any] = field(default_factory=Counter)
    label_types: dict[Any, str] = field(default_factory=dict)
    targets: BottomKSketch | None = None
    patterns: Patterns | None = None

    def __add__(self, other: Self) -> Self:
        self._check_agrees(other)
        self.columns = [a + b for a, b in zip(self.columns, other.columns)]
        self.n_rows, self.weight = self.n_rows + other.n_rows, self.weight + other.weight
        self.heaviest = max(self.heaviest, other.heaviest)
        self.class_counts.update(other.class_counts)
        self.class_weights.update(other.class_weights)
        self.label_types = other.label_types | self.label_types
        self.targets = total([self.targets, other.targets])
        self.patterns = total([self.patterns, other.patterns])
        kinds = {
            "text" if t.kind in "OUST" else "numbers": name for t, name in self.label_types.items()
        }
        check_one_kind("The target", kinds)
        return self

    def _check_agrees(self, other: Self) -> None:
        if (other.names, len(other.columns)) != (self.names, len(self.columns)):
            here, there = (list(c.names) if c.names else len(c.columns) for c in (other, self))
            raise ValueError(
                f"Columns disagree: {other.name} has {here}, but {self.name} has {there}."
            )
        if other.has_weights != self.has_weights:
            raise ValueError(f"Of {other.name} and {self.name}, only one has weights.")

    def kinds(self) -> dict[int, Kind]:
        return {j: c.kind(self.names[j] if self.names else j) for j, c in enumerate(self.columns)}

    def count_copies(self) -> int:
        """Return how often a row may be present, if the table's equal rows are copies; or 1."""
        assert self.patterns
        has_copies = self.patterns.are_copies(self.n_rows, self.kinds())
        return self.patterns.usual_most(self.n_rows) if has_copies else 1

    def classes(self) -> Array:
        labels = np.array(list(self.class_counts), np.result_type(*self.label_types))
        return learn_classes(labels, labels.size, np.arange(labels.size))[0]


def summarise(
    worker: Worker, scaling: WeightScaling, has_classes: bool, categorical: Any
) -> DatasetSummary | None:
    def of_batch(batch: Batch) -> DatasetSummary | None:
        with batch.blamed():
            return _summary_of(batch, scaling, has_classes, categorical)

    return total(map(of_batch, worker.batches()))


def _summary_of(
    batch: Batch, scaling: WeightScaling, has_classes: bool, categorical: Any
) -> DatasetSummary | None:
    before = weights = scaling.before_classes(batch)
    if not before.rows.size:
        return None
    if scaling.classes is not None or not has_classes:
        y, weights = scaling.read(batch)
    table, rows = Table(batch.X), weights.rows
    columns, content = _look_at(table, rows, declared_categories(categorical, table), batch.name)
    summary = DatasetSummary(batch.name, table.names, columns, rows.size, batch.weight is not None)
    summary.weight = Fraction(rows.size)
    if weights.importance is not None:
        weight = weights.importance[rows]
        summary.weight, summary.heaviest = exact_sum(weight), weight.max(initial=0)
    if not has_classes:
        summary.targets, summary.patterns = BottomKSketch.of(y[rows]), _patterns(content, rows, y)
        return summary
    classes, y = learn_classes(batch.y, len(batch.y), before.rows)
    labels = classes.tolist()
    summary.patterns = _patterns(content, rows, checksums([*map(level_text, labels)])[y])
    y = y[before.rows]
    importance = None if before.importance is None else before.importance[before.rows]
    summary.class_counts = Counter(dict(zip(labels, np.bincount(y).tolist())))
    summary.class_weights = Counter(dict(zip(labels, exact_totals(y, importance, len(labels)))))
    summary.label_types = {classes.dtype: batch.name}
    return summary


def _look_at(
    table: Table, rows: Array, declared: Array, name: str
) -> tuple[list[ColumnSummary], Matrix]:
    """Also return a dense matrix in which equal rows are equal, whichever batch they are in."""
    plain, summaries = table.numbers(), {}

    def look(position: int) -> Array:
        column = table.column(position, position in declared)
        summaries[position], values = ColumnSummary.of(column, rows, name)
        return values

    # A column of plain numbers may yet be an empty one of another kind.
    blank = np.flatnonzero(plain[0] != plain[0]) if isinstance(plain, np.ndarray) else declared
    content = assemble(table, plain, np.union1d(declared, blank).tolist(), look)
    columns = [summaries.get(j) or ColumnSummary({"numbers": name}) for j in range(table.shape[1])]
    return columns, Matrix.of(content.unwrap().toarray()) if content.is_sparse else content


def _patterns(content: Matrix, rows: Array, y: Array) -> Patterns | None:
    dataset = Dataset(None, content, rows, y[rows])
    return Patterns.of(dataset, content_hashes(content, rows, ThreadPool(1))) if rows.size else None


def recount(worker: Worker, scaling: WeightScaling, wanted: dict[int, set[str]]) -> Array:
    """Count exactly some levels of some columns. Return a `Counter` for each column."""
    counts = np.array([Counter() for _ in wanted], object)
    for batch in worker.batches():
        table, rows = Table(batch.X), scaling.read(batch)[1].rows
        for own, (position, levels) in zip(counts, wanted.items()):
            column = table.column(position, categorical=True)
            assert isinstance(column, Labels)
            found = Levels.of(Categories.of(column), rows).counts
            own.update({text: n for text, n in found.items() if text in levels})
    return counts
