"""What the batches of a table show of one column."""

import heapq
import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.categories import MAX_COUNTED_CATEGORIES, Categories, splittable
from skensemble._data.columns import Column, Kind, Labels, Measures
from skensemble._data.encoder import ColumnEncoding
from skensemble._data.text import Cells, Spellings
from skensemble._distributed.worker import total
from skensemble._runtime.jit import Array

_MEASURES: tuple[Kind, ...] = ("numbers", "dates", "durations")


@dataclass
class CategoryCounts:
    """Rows per category. Of too many, the rare are dropped and the others' counts fall short.

    It is Misra and Gries's summary, and keeps all with over one row in `MAX_COUNTED_CATEGORIES`.
    """

    counts: Counter[str]
    n_rows: int
    is_whole: bool = True

    @classmethod
    def of(cls, found: Categories, rows: Array) -> Self:
        counts = +Counter(dict(zip(found.names, found.counts(rows).tolist())))
        return cls(counts, counts.total())

    def __add__(self, other: Self) -> Self:
        self.counts.update(other.counts)
        self.n_rows += other.n_rows
        self.is_whole &= other.is_whole
        if len(self.counts) > 2 * MAX_COUNTED_CATEGORIES:
            toll = heapq.nlargest(MAX_COUNTED_CATEGORIES + 1, self.counts.values())[-1]
            self.counts = Counter({text: n - toll for text, n in self.counts.items() if n > toll})
            self.is_whole = False
        return self

    def tally(self, n_copies: int) -> tuple[list[str], Array, int]:
        """Return the names, their rows and the rows not counted, with `n_copies` rows as one."""
        names = sorted(self.counts)
        counts = np.array([self.counts[name] for name in names], np.int64)
        return names, -(-counts // n_copies), (self.n_rows - int(counts.sum())) // n_copies


@dataclass
class ColumnSummary:
    kinds: dict[Kind, str] = field(default_factory=dict)  # By its type, with a batch of each.
    spelled: dict[Kind, str] = field(default_factory=dict)  # The same, by what its text spells.
    spellings: Spellings | None = None
    categories: CategoryCounts | None = None
    sketch: BottomKSketch | None = None  # Of measures that floats may not hold exactly.

    @classmethod
    def of(cls, column: Column, rows: Array, batch: str) -> tuple[Self, Array]:
        """Also return numbers that tell the rows apart, whatever kind the column will be."""
        summary = cls()
        is_text = isinstance(column, Labels) and column.is_text
        if not is_text and not column.is_empty():
            summary.kinds[column.kind] = batch
        if isinstance(column, Measures):
            summary.sketch = None if column.fine is None else BottomKSketch.of(column.coarse[rows])
            return summary, column.minus(0)
        cells, found = Cells.of(column), Categories.of(column)
        summary.categories = CategoryCounts.of(found, rows)
        is_word = (cells.forms != "gap") & ~np.any([*map(cells.are, _MEASURES)], axis=0)
        values = Measures("numbers", cells.coarse, cells.fine).take(column.codes)
        has_word = np.append(is_word, False)[column.codes]
        if is_text:
            summary.spellings = cells.tally(rows)
            summary.spelled = {kind: batch for kind in _MEASURES if cells.are(kind).any()}
            summary.sketch = BottomKSketch.of(values.coarse[rows][~has_word[rows]])
            if is_word.any():
                example = column.values[is_word.argmax()]
                summary.spelled["categories"] = f"{batch}, such as {example!r}"
        return summary, np.where(has_word, checksums(found.names)[found.codes], values.minus(0))

    def __add__(self, other: Self) -> Self:
        parts = [(own.spellings, own.categories, own.sketch) for own in (self, other)]
        kinds, spelled = other.kinds | self.kinds, other.spelled | self.spelled
        return type(self)(kinds, spelled, *map(total, zip(*parts)))

    def kind(self, name: Any) -> Kind:
        check_one_kind(f"Column {name!r}", self.kinds)
        for kind in self.kinds:
            if kind != "categories":
                check_one_kind(f"Column {name!r}", self.spelled | self.kinds)
            return kind
        if self.spellings and self.categories:
            n_distinct = (
                len(self.categories.counts) if self.categories.is_whole else self.categories.n_rows
            )
            return self.spellings.kind(n_distinct, name)
        return "categories" if self.categories else "numbers"

    def field(self, kind: Kind, n_rows: int, n_copies: int, has_statistics: bool) -> ColumnEncoding:
        if kind != "categories":
            return ColumnEncoding.around(kind, self.sketch) if self.sketch else ColumnEncoding(kind)
        assert self.categories
        names, counts, n_uncounted = self.categories.tally(n_copies)
        kept = splittable(counts, n_rows // n_copies, has_statistics, n_uncounted)
        return ColumnEncoding.of_categories(names, kept)


def checksums(names: list[str]) -> Array:
    """Give each name the same number in every process, and a last NaN for missing ones."""
    return np.array([*(zlib.crc32(name.encode(errors="replace")) for name in names), np.nan])


def check_one_kind(what: str, kinds: dict[Any, str]) -> None:
    if len(kinds) > 1:
        found = ", but ".join(f"{kind} in {name}" for kind, name in kinds.items())
        raise ValueError(f"{what} holds {found}. Give it one type everywhere.")
