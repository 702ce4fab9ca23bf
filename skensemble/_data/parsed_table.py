"""A training table as first read, before it is known which of its rows are copies."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from skensemble._data.categories import (
    MAX_CATEGORIES,
    Categories,
    are_sentences,
    learnable,
    splittable,
)
from skensemble._data.columns import Column, Kind, Labels
from skensemble._data.encoder import ColumnEncoding, DataEncoder, assemble
from skensemble._data.matrix import Matrix
from skensemble._data.table import Table
from skensemble._data.text import Cells
from skensemble._runtime.jit import Array

_MANY_VALUES = 100


@dataclass(frozen=True)
class ParsedTable:
    table: Table
    measures: dict[int, ColumnEncoding]  # Those that are not plain numbers.
    categories: dict[int, Categories]
    texts: list[int]  # Those of `categories` that nobody declared to be.
    matrix: Matrix  # Rows are equal here if no model could tell them apart.

    @classmethod
    def of(
        cls,
        table: Table,
        rows: Array,
        declared: Array,
        is_ours: bool = True,
        settled: Mapping[int, ColumnEncoding] = MappingProxyType({}),
    ) -> Self:
        """Learn from `rows` alone. A model that is not ours may make use of any text.

        The encodings of an offset and of ranks are `settled` beforehand.
        """
        measures, categories, texts = dict(settled), {}, []

        def read_column(position: int) -> Array:
            if (known := settled.get(position)) and known.kind == "offset":
                return np.zeros(table.shape[0])  # Trees must find nothing to split there.
            if known:
                return known.encode(table.column(position, True), table.name(position))
            column = table.column(position, position in declared)
            if isinstance(column, Labels) and column.is_text:
                with contextlib.nullcontext() if is_ours else contextlib.suppress(ValueError):
                    column = _read_text(column, rows, table.name(position))
            if isinstance(column, Labels):
                categories[position] = found = Categories.of(column)
                counts = found.counts(rows)
                texts.extend([position] * column.is_text)
                reads_all = not is_ours or are_sentences(found.names, counts)
                return found.renumbered(counts > 0 if reads_all else learnable(counts))
            field = ColumnEncoding.of_measures(column, rows)
            if field != ColumnEncoding():
                measures[position] = field
            return column.minus(field.origin)

        special = sorted({*declared.tolist(), *settled})
        matrix = assemble(table, table.numbers(), special, read_column)
        return cls(table, measures, categories, texts, matrix)

    @property
    def kinds(self) -> dict[int, Kind]:
        kinds = {position: field.kind for position, field in self.measures.items()}
        ranked = [position for position, kind in kinds.items() if kind == "ranks"]
        return kinds | dict.fromkeys([*self.categories, *ranked], "categories")

    def finish(
        self, rows: Array, has_statistics: bool, most: int = MAX_CATEGORIES
    ) -> tuple[DataEncoder, Matrix]:
        """Keep the categories that these rows can teach, and encode the whole table."""
        fields = {
            position: ColumnEncoding.of_categories(
                found.names, splittable(found.counts(rows), rows.size, has_statistics, most=most)
            )
            for position, found in self.categories.items()
        }
        return self.encoded(fields)

    def encoded(self, fields: dict[int, ColumnEncoding]) -> tuple[DataEncoder, Matrix]:
        """Encode the whole table, given what its categorical columns mean."""
        encoder = DataEncoder(self.table.shape[1], self.table.names, self.measures | fields)
        return encoder, assemble(
            self.table, self.matrix.unwrap(), list(fields), lambda j: self.codes(j, fields[j])
        )

    def codes(self, position: int, field: ColumnEncoding) -> Array:
        found = self.categories[position]
        return field.codes_of(found.names)[found.codes]


def _read_text(column: Labels, rows: Array, name: Any) -> Column:
    if (size := len(column.values) // 8) > _MANY_VALUES:  # A part may settle it, and save time.
        part = Labels(np.where(column.codes < size, column.codes, -1), column.values[:size])
        if Cells.of(part).tally(rows).are_labels(rows.size):
            return column
    cells = Cells.of(column)
    kind = cells.tally(rows).kind(int(np.count_nonzero(column.counts(rows))), name)
    return column if kind == "categories" else cells.measures(kind)
