"""Batches as the numbers that the whole table would give, by what a summary of it has shown."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._data.bins import content_hashes
from skensemble._data.calendar import Calendar, calendars_of, daily_sums, without_idle_parts
from skensemble._data.categories import Categories, is_free_text
from skensemble._data.columns import factorize
from skensemble._data.copies import most_copies
from skensemble._data.dataset import Dataset, featureless
from skensemble._data.encoder import ColumnEncoding, DataEncoder
from skensemble._data.matrix import Matrix
from skensemble._data.table import Table
from skensemble._data.target_encoding import EncodingConfig, TargetTransform
from skensemble._data.weights import class_factors, divisor_for
from skensemble._distributed.batches import Block, regroup, rows_for
from skensemble._distributed.columns import checksums
from skensemble._distributed.fold_encoding import FoldEncoding, sums_by_fold, with_category_codes
from skensemble._distributed.summary import DatasetSummary, TargetReader, recount, summarise
from skensemble._distributed.worker import Cluster, Worker, map_reduce, total
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

_SAMPLED_TARGETS = 100_000


@dataclass(frozen=True)
class Chunk:
    dataset: Dataset  # On a dense matrix of its own.
    keys: Array  # For each row, what to draw it by, if that was asked for.


@dataclass(frozen=True)
class Reader:
    targets: TargetReader
    encoder: DataEncoder  # Its target encodings, if any, give only codes.
    n_copies: int = 1  # How often a row may be present as a copy.
    folds: FoldEncoding | None = None  # What takes the place of those codes.

    def chunks(self, worker: Worker, pool: ThreadPool, keyed: bool = False) -> Iterator[Chunk]:
        first, keyed = worker.first_row, keyed or self.folds is not None
        n_rows = rows_for(worker.budget.chunk_cells, self.encoder.sources.size)
        for block in regroup(self._blocks(worker, keyed), n_rows):
            per_row = map(block.get, ("weight", "offset", "groups"))
            rows = np.arange(len(block["y"]))
            dataset = Dataset(None, Matrix.of(block["X"]), rows, block["y"], *per_row)  # type: ignore[arg-type]
            keys = self._keys(dataset, first, pool) if keyed else np.empty(0)
            if self.folds:
                dataset = dataset.on(self.folds.in_place_of_codes(block["X"], keys))
            first += len(dataset)
            yield Chunk(dataset, keys)

    def _keys(self, dataset: Dataset, first: int, pool: ThreadPool) -> Array:
        """A group shares a key, in whichever chunk, and so do copies. Other rows go by position."""
        if dataset.groups is not None:
            return dataset.groups
        positions = np.arange(first, first + len(dataset), dtype=np.uint64)
        if self.n_copies == 1:
            return positions
        hashes = content_hashes(dataset.matrix, dataset.rows, pool)
        _, pattern, size = np.unique(hashes, return_inverse=True, return_counts=True)
        is_copy = size[pattern] <= max(self.n_copies, most_copies(len(dataset)))
        return np.where(is_copy, hashes, positions)

    def _blocks(self, worker: Worker, keyed: bool) -> Iterator[Block]:
        for batch in worker.batches():
            with batch.blamed():
                if not (rows := self.targets.read(replace(batch, groups=None))):
                    continue
                matrix = self.encoder.encode(Table(batch.X))
            X = matrix.unwrap().toarray() if matrix.is_sparse else matrix.unwrap()
            block = {"X": X if len(rows) == len(X) else X[rows.rows], "y": rows.y}
            if batch.sample_weight is not None or self.targets.factors is not None:
                block["weight"] = rows.weight_or_ones()
            if rows.offset is not None:
                block["offset"] = rows.offset
            if keyed and batch.groups is not None:
                groups = Categories.of(factorize(batch.groups))
                keys = np.nan_to_num(checksums(groups.names)).astype(np.uint64)
                block["groups"] = keys[groups.codes[rows.rows]]
            yield block


def survey(
    cluster: Cluster, estimator: Any, has_classes: bool, encoding: EncodingConfig
) -> tuple[Reader, DatasetSummary]:
    """Learn the weights, classes and columns. Each rescaling of weights takes another pass."""

    def summary_by(targets: TargetReader) -> DatasetSummary:
        summary = map_reduce(
            cluster, summarise, targets=targets, categorical=estimator.categorical_features
        )
        if summary is None:
            raise ValueError("The table has no rows, or all of its weights are zero.")
        return summary

    summary = summary_by(targets := TargetReader(has_classes))
    if (divisor := divisor_for(summary.weight, summary.n_rows)) < 1:
        summary = summary_by(targets := replace(targets, divisor=divisor))
    if has_classes:
        targets = replace(targets, classes=(classes := summary.classes()))
    if has_classes and estimator.class_weight is not None:
        totals = np.array([summary.class_weights[label] for label in classes.tolist()], object)
        factors = class_factors(estimator.class_weight, classes, totals)
        summary = summary_by(targets := replace(targets, factors=factors))
        targets = replace(targets, last_divisor=divisor_for(summary.weight, summary.n_rows))
        summary.heaviest /= targets.last_divisor

    kinds, n_copies = summary.kinds(), summary.count_copies()
    short = {
        j: column.categories
        for j, column in enumerate(summary.columns)
        if kinds[j] == "categories" and column.categories and not column.categories.is_whole
    }
    if short:
        wanted = {j: set(categories.counts) for j, categories in short.items()}
        exact = map_reduce(cluster, recount, targets=targets, wanted=wanted)
        for categories, counts in zip(short.values(), exact):
            categories.counts = counts
    _warn_of_free_text(summary)
    columns = {
        j: column.field(kinds[j], summary.n_rows, n_copies, not encoding.only_if_lost)
        for j, column in enumerate(summary.columns)
    }
    special = {j: column for j, column in columns.items() if column != ColumnEncoding()}
    encoder = DataEncoder(len(columns), summary.names, special)
    dates = {j: c.sketch for j, c in enumerate(summary.columns) if c.sketch and kinds[j] == "dates"}
    encoder = encoder.extended(*calendars_of(encoder, dates, estimator.monotonic_cst))
    return Reader(targets, encoder, n_copies), summary


def _warn_of_free_text(summary: DatasetSummary) -> None:
    for j, kind in summary.kinds().items():
        is_text, found = summary.columns[j].spellings, summary.columns[j].categories
        if kind == "categories" and is_text and found and is_free_text(*found.tally(1)):
            warnings.warn(
                f"Column {summary.names[j] if summary.names else j!r} holds free text, whose "
                "words only a fit in memory reads. Here each whole text is a category.",
                stacklevel=2,
            )


def sample_targets(cluster: Cluster, reader: Reader, summary: DatasetSummary) -> Dataset:
    """Return evenly spaced rows, without their features."""
    stride = -(-summary.n_rows // _SAMPLED_TARGETS)
    return Dataset.join(map_reduce(cluster, _sample, targets=reader.targets, stride=stride))


def _sample(worker: Worker, targets: TargetReader, stride: int) -> list[Dataset]:
    parts = (targets.read(batch).take(slice(None, None, stride)) for batch in worker.batches())
    return [
        replace(
            featureless(p.y.copy(), p.weight_or_ones().copy(), p.classes), offset=np.array(p.offset)
        )
        for p in parts
    ]


def with_seasons_checked(cluster: Cluster, reader: Reader, transform: TargetTransform) -> Reader:
    calendars = reader.encoder.derived_of(Calendar)
    if not any(own.is_slow for own in calendars):
        return reader
    sums = map_reduce(cluster, _sum_days, reader=reader, transform=transform)
    derived = tuple(without_idle_parts(calendars, sums))
    return replace(reader, encoder=replace(reader.encoder, derived=derived))


def _sum_days(worker: Worker, reader: Reader, transform: TargetTransform) -> Array | None:
    calendars = reader.encoder.derived_of(Calendar)
    chunks = (chunk.dataset for chunk in reader.chunks(worker, ThreadPool(1)))
    return total(daily_sums(calendars, rows, *transform(rows)) for rows in chunks)


def with_target_encodings(
    cluster: Cluster,
    reader: Reader,
    summary: DatasetSummary,
    config: EncodingConfig,
    transform: TargetTransform,
) -> tuple[Reader, DataEncoder]:
    """Return a reader that encodes training rows, and the encoder for new ones."""
    coder = with_category_codes(reader.encoder, summary, config, reader.n_copies)
    if not coder.target_encodings:
        return reader, reader.encoder
    sums = map_reduce(
        cluster, _sum_categories, reader=replace(reader, encoder=coder), transform=transform
    )
    coder, folds, encoder = FoldEncoding.learn(coder, sums, config.counts)
    return replace(reader, encoder=coder, folds=folds if folds.tables else None), encoder


def _sum_categories(worker: Worker, reader: Reader, transform: TargetTransform) -> Array | None:
    with ThreadPool(worker.n_threads) as pool:
        chunks = reader.chunks(worker, pool, keyed=True)
        return total(sums_by_fold(c.dataset, c.keys, reader.encoder, transform) for c in chunks)


def check_same_rows(found: int, summary: DatasetSummary) -> None:
    if found != summary.n_rows:
        raise ValueError(
            f"The source gave {summary.n_rows:,} rows in one pass and {found:,} in another. It "
            "must give the same rows each time that it is read."
        )
