"""Batches as the numbers that the whole table would give, by what a census has shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._data.bins import content_hashes
from skensemble._data.copies import most_copies
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import ColumnEncoding, DataEncoder
from skensemble._data.matrix import Matrix
from skensemble._data.table import Table
from skensemble._data.weights import class_factors, divisor_for
from skensemble._distributed.batches import Block, regroup, rows_for
from skensemble._distributed.statistics import Statistics
from skensemble._distributed.summary import DatasetSummary, WeightScaling, recount, summarise
from skensemble._distributed.worker import Cluster, Worker, map_reduce
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool


@dataclass(frozen=True)
class Chunk:
    dataset: Dataset  # On a dense matrix of its own.
    keys: Array  # For each row, what to draw it by, if that was asked for.


@dataclass(frozen=True)
class Reader:
    scaling: WeightScaling
    encoder: DataEncoder  # Its lookups, if any, give codes.
    n_copies: int = 1  # How often a row may be present as a copy.
    statistics: Statistics | None = None  # What takes the place of those codes.

    def chunks(self, worker: Worker, pool: ThreadPool, keyed: bool = False) -> Iterator[Chunk]:
        first, n_rows = (
            worker.first_row,
            rows_for(worker.budget.chunk_cells, self.encoder.sources.size),
        )
        for block in regroup(self._blocks(worker), n_rows):
            size = len(block["y"])
            dataset = Dataset(
                None, Matrix.of(block["X"]), np.arange(size), block["y"], block.get("weight")
            )
            keys = self._keys(dataset, first, pool) if keyed or self.statistics else np.empty(0)
            if self.statistics:
                dataset = dataset.on(self.statistics.in_place_of_codes(block["X"], keys))
            first += size
            yield Chunk(dataset, keys)

    def _keys(self, dataset: Dataset, first: int, pool: ThreadPool) -> Array:
        """Copies share a key, in whichever chunk. Other rows go by their place in the table."""
        places = np.arange(first, first + len(dataset), dtype=np.uint64)
        if self.n_copies == 1:
            return places
        hashes = content_hashes(dataset.matrix, dataset.rows, pool)
        _, pattern, size = np.unique(hashes, return_inverse=True, return_counts=True)
        return np.where(
            size[pattern] <= max(self.n_copies, most_copies(len(dataset))), hashes, places
        )

    def _blocks(self, worker: Worker) -> Iterator[Block]:
        for batch in worker.batches():
            with batch.blamed():
                y, weights = self.scaling.read(batch)
                if not weights.rows.size:
                    continue
                matrix = self.encoder.encode(Table(batch.X))
            block = {
                "X": matrix.unwrap().toarray() if matrix.is_sparse else matrix.unwrap(),
                "y": y,
            }
            if weights.importance is not None:
                block["weight"] = weights.importance
            is_all = np.array_equal(weights.rows, np.arange(len(y)))
            yield block if is_all else {name: array[weights.rows] for name, array in block.items()}


def survey(
    cluster: Cluster, has_classes: bool, categorical: Any, class_weight: Any, has_statistics: bool
) -> tuple[Reader, DatasetSummary]:
    """Learn the weights, classes and columns. Each rescaling of weights takes another pass."""

    def count(scaling: WeightScaling) -> DatasetSummary:
        summary = map_reduce(
            cluster, summarise, scaling=scaling, has_classes=has_classes, categorical=categorical
        )
        if summary is None:
            raise ValueError("The table has no rows, or all of its weights are zero.")
        if not summary.n_rows:
            raise ValueError("class_weight gives every row a weight of zero.")
        return summary

    summary = count(scaling := WeightScaling())
    if summary.has_weights:
        divisor = divisor_for(summary.weight, summary.n_rows)
        if divisor < 1:
            summary = count(scaling := WeightScaling(divisor))
    if has_classes:
        scaling = replace(scaling, classes=(classes := summary.classes()))
    if class_weight is not None:
        totals = np.array([summary.class_weights[label] for label in classes.tolist()], object)
        summary = count(
            scaling := replace(scaling, factors=class_factors(class_weight, classes, totals))
        )
        scaling = replace(scaling, last_divisor=divisor_for(summary.weight, summary.n_rows))
        summary.heaviest /= scaling.last_divisor

    kinds, n_copies = summary.kinds(), summary.count_copies()
    short = {
        j: c.levels
        for j, c in enumerate(summary.columns)
        if kinds[j] == "categories" and c.levels and not c.levels.is_whole
    }
    if short:
        wanted = {j: set(levels.counts) for j, levels in short.items()}
        for levels, counts in zip(
            short.values(), map_reduce(cluster, recount, scaling=scaling, wanted=wanted)
        ):
            levels.counts = counts
    fields = {
        j: column.field(kinds[j], summary.n_rows, n_copies, has_statistics)
        for j, column in enumerate(summary.columns)
    }
    special = {j: field for j, field in fields.items() if field != ColumnEncoding()}
    return Reader(scaling, DataEncoder(len(fields), summary.names, special), n_copies), summary


def check_same_rows(found: int, summary: DatasetSummary) -> None:
    if found != summary.n_rows:
        raise ValueError(
            f"The source gave {summary.n_rows:,} rows in one pass and {found:,} in another. It "
            "must give the same rows each time that it is read."
        )
