"""Batches as the numbers that the whole table would give, by what a census has shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._data.bins import content_hashes
from skensemble._data.copies import most_copies
from skensemble._data.matrix import Matrix
from skensemble._data.sample import Sample
from skensemble._data.schema import Field, Schema
from skensemble._data.table import Table
from skensemble._data.weights import class_factors, divisor_for
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import Team
from skensemble._spread.batches import Block, regroup, rows_for
from skensemble._spread.census import Census, Weighing, recount, take_census
from skensemble._spread.holder import Crew, Holder, ask
from skensemble._spread.statistics import Statistics


@dataclass(frozen=True)
class Chunk:
    sample: Sample  # On a dense matrix of its own.
    keys: Array  # For each row, what to draw it by, if that was asked for.


@dataclass(frozen=True)
class Reader:
    weighing: Weighing
    schema: Schema  # Its lookups, if any, give codes.
    n_copies: int = 1  # How often a row may be present as a copy.
    statistics: Statistics | None = None  # What takes the place of those codes.

    def chunks(self, holder: Holder, team: Team, keyed: bool = False) -> Iterator[Chunk]:
        first, n_rows = (
            holder.first_row,
            rows_for(holder.budget.chunk_cells, self.schema.sources.size),
        )
        for block in regroup(self._blocks(holder), n_rows):
            size = len(block["y"])
            sample = Sample(
                None, Matrix.of(block["X"]), np.arange(size), block["y"], block.get("weight")
            )
            keys = self._keys(sample, first, team) if keyed or self.statistics else np.empty(0)
            if self.statistics:
                sample = sample.on(self.statistics.in_place_of_codes(block["X"], keys))
            first += size
            yield Chunk(sample, keys)

    def _keys(self, sample: Sample, first: int, team: Team) -> Array:
        """Copies share a key, in whichever chunk. Other rows go by their place in the table."""
        places = np.arange(first, first + len(sample), dtype=np.uint64)
        if self.n_copies == 1:
            return places
        hashes = content_hashes(sample.matrix, sample.rows, team)
        _, pattern, size = np.unique(hashes, return_inverse=True, return_counts=True)
        return np.where(
            size[pattern] <= max(self.n_copies, most_copies(len(sample))), hashes, places
        )

    def _blocks(self, holder: Holder) -> Iterator[Block]:
        for batch in holder.batches():
            with batch.blamed():
                y, weights = self.weighing.read(batch)
                if not weights.rows.size:
                    continue
                matrix = self.schema.encode(Table(batch.X))
            block = {
                "X": matrix.unwrap().toarray() if matrix.is_sparse else matrix.unwrap(),
                "y": y,
            }
            if weights.importance is not None:
                block["weight"] = weights.importance
            is_all = np.array_equal(weights.rows, np.arange(len(y)))
            yield block if is_all else {name: array[weights.rows] for name, array in block.items()}


def survey(
    crew: Crew, has_classes: bool, categorical: Any, class_weight: Any, has_statistics: bool
) -> tuple[Reader, Census]:
    """Learn the weights, classes and columns. Each rescaling of weights takes another pass."""

    def count(weighing: Weighing) -> Census:
        census = ask(
            crew, take_census, weighing=weighing, has_classes=has_classes, categorical=categorical
        )
        if census is None:
            raise ValueError("The table has no rows, or all of its weights are zero.")
        if not census.n_rows:
            raise ValueError("class_weight gives every row a weight of zero.")
        return census

    census = count(weighing := Weighing())
    if census.has_weights:
        divisor = divisor_for(census.weight, census.n_rows)
        if divisor < 1:
            census = count(weighing := Weighing(divisor))
    if has_classes:
        weighing = replace(weighing, classes=(classes := census.classes()))
    if class_weight is not None:
        totals = np.array([census.class_weights[label] for label in classes.tolist()], object)
        census = count(
            weighing := replace(weighing, factors=class_factors(class_weight, classes, totals))
        )
        weighing = replace(weighing, last_divisor=divisor_for(census.weight, census.n_rows))
        census.heaviest /= weighing.last_divisor

    kinds, n_copies = census.kinds(), census.count_copies()
    short = {
        j: c.levels
        for j, c in enumerate(census.columns)
        if kinds[j] == "categories" and c.levels and not c.levels.is_whole
    }
    if short:
        wanted = {j: set(levels.counts) for j, levels in short.items()}
        for levels, counts in zip(
            short.values(), ask(crew, recount, weighing=weighing, wanted=wanted)
        ):
            levels.counts = counts
    fields = {
        j: column.field(kinds[j], census.n_rows, n_copies, has_statistics)
        for j, column in enumerate(census.columns)
    }
    special = {j: field for j, field in fields.items() if field != Field()}
    return Reader(weighing, Schema(len(fields), census.names, special), n_copies), census


def check_same_rows(found: int, census: Census) -> None:
    if found != census.n_rows:
        raise ValueError(
            f"The source gave {census.n_rows:,} rows in one pass and {found:,} in another. It must "
            "give the same rows each time that it is read."
        )
