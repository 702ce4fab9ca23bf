"""What a first look at the batches finds: their columns, categories, classes and weights."""

from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from skensemble._data.bins import content_hashes
from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.categories import Categories, category_name
from skensemble._data.columns import Kind, Labels
from skensemble._data.copies import Patterns
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import assemble, declared_categories
from skensemble._data.exact import exact_sum, exact_totals
from skensemble._data.matrix import Matrix
from skensemble._data.prepare import FitArgs, read_targets_and_weights
from skensemble._data.table import Table
from skensemble._data.target import learn_classes
from skensemble._data.weights import with_row_factors
from skensemble._distributed.batches import Batch
from skensemble._distributed.columns import CategoryCounts, ColumnSummary, check_one_kind, checksums
from skensemble._distributed.worker import Worker, total
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool


@dataclass(frozen=True)
class TargetReader:
    """Reads all of a batch but X, with what that needs to know of the whole table."""

    has_classes: bool
    divisor: float = 1.0  # Of `sample_weight`.
    classes: Array | None = None  # Until they are known, each batch has its own.
    factors: Array | None = None  # Of the classes, from `class_weight`.
    last_divisor: float = 1.0

    def before_class_weights(self, batch: Batch) -> Dataset:
        args = FitArgs(
            None, batch.y, batch.sample_weight, batch.offset, batch.groups, self.has_classes
        )
        return read_targets_and_weights(args, len(batch.y), self.classes, self.divisor)

    def with_class_weights(self, rows: Dataset) -> Dataset:
        return (
            rows
            if self.factors is None
            else with_row_factors(rows, self.factors[rows.y], self.last_divisor)
        )

    def read(self, batch: Batch) -> Dataset:
        return self.with_class_weights(self.before_class_weights(batch))


@dataclass
class DatasetSummary:
    name: str  # Of the first batch.
    names: tuple[Any, ...] | None
    columns: list[ColumnSummary]
    n_rows: int
    given: list[str]  # Which of the optional arguments the batches have.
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
        if odd := sorted(set(other.given) ^ set(self.given)):
            raise ValueError(f"Of {other.name} and {self.name}, only one has {odd[0]}.")

    def kinds(self) -> dict[int, Kind]:
        return {j: c.kind(self.names[j] if self.names else j) for j, c in enumerate(self.columns)}

    def count_copies(self) -> int:
        """Return how often a row may be present, if the table's equal rows are copies; or 1."""
        assert self.patterns
        has_copies = "groups" not in self.given and self.patterns.are_copies(
            self.n_rows, self.kinds()
        )
        return self.patterns.usual_most(self.n_rows) if has_copies else 1

    def classes(self) -> Array:
        labels = np.array(list(self.class_counts), np.result_type(*self.label_types))
        return learn_classes(labels, labels.size, np.arange(labels.size))[0]


def summarise(worker: Worker, targets: TargetReader, categorical: Any) -> DatasetSummary | None:
    def of_batch(batch: Batch) -> DatasetSummary | None:
        with batch.blamed():
            return _summary_of(batch, targets, categorical)

    return total(map(of_batch, worker.batches()))


def _summary_of(batch: Batch, targets: TargetReader, categorical: Any) -> DatasetSummary | None:
    if not (before := targets.before_class_weights(batch)):
        return None
    rows, table = targets.with_class_weights(before), Table(batch.X)
    columns, content = _look_at(
        table, rows.rows, declared_categories(categorical, table), batch.name
    )
    summary = DatasetSummary(batch.name, table.names, columns, len(rows), batch.given)
    summary.weight = Fraction(len(rows)) if rows.weight is None else exact_sum(rows.weight)
    summary.heaviest = rows.weight_or_ones().max(initial=0)
    if before.classes is None:
        summary.targets = BottomKSketch.of(rows.y)
    else:
        labels = before.classes.tolist()
        summary.class_counts = Counter(dict(zip(labels, np.bincount(before.y).tolist())))
        summary.class_weights = Counter(
            dict(zip(labels, exact_totals(before.y, before.weight, len(labels))))
        )
        summary.label_types = {before.classes.dtype: batch.name}
        rows = replace(rows, y=checksums([*map(category_name, labels)])[rows.y])
    if rows:
        summary.patterns = Patterns.of(
            rows.on(content), content_hashes(content, rows.rows, ThreadPool(1))
        )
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


def recount(worker: Worker, targets: TargetReader, wanted: dict[int, set[str]]) -> Array:
    """Count exactly some categories of some columns. Return a `Counter` for each column."""
    counts = np.array([Counter() for _ in wanted], object)
    for batch in worker.batches():
        table, rows = Table(batch.X), targets.read(batch).rows
        for own, (position, categories) in zip(counts, wanted.items()):
            column = table.column(position, categorical=True)
            assert isinstance(column, Labels)
            found = CategoryCounts.of(Categories.of(column), rows).counts
            own.update({text: n for text, n in found.items() if text in categories})
    return counts
