"""The bins that the whole table would get, from each worker's summaries of single columns."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from skensemble._data.bins import (
    SAMPLE_ROWS,
    Bins,
    Distinct,
    choose_edges,
    in_sample,
    whole_weights,
)
from skensemble._data.calendar import with_latest_merged
from skensemble._data.encoder import DataEncoder
from skensemble._distributed.batches import Block, regroup, rows_for
from skensemble._distributed.reader import Reader, check_same_rows
from skensemble._distributed.summary import DatasetSummary
from skensemble._distributed.worker import Cluster, Worker, map_reduce, total
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

_NOTHING = Distinct(np.empty(0), np.empty(0, np.int64))


def learn_bins(
    cluster: Cluster, reader: Reader, encoder: DataEncoder, summary: DatasetSummary, max_bins: int
) -> Bins:
    width, n_categories = encoder.sources.size, encoder.n_categories
    numeric = [column for column in range(width) if column not in n_categories]
    # The sample of all columns may not fit in memory, so they are summarised a few at a time.
    size = max(1, cluster.budget.reading_bytes // (32 * min(summary.n_rows, SAMPLE_ROWS)))
    groups = [numeric[first : first + size] for first in range(0, len(numeric), size)]
    over_rows = partial(map_reduce, cluster, reader=reader, heaviest=summary.heaviest)
    check_same_rows(over_rows(_store_sample, groups=groups, n_rows=summary.n_rows), summary)

    def sampled(_: list[int]) -> Iterator[Distinct]:
        for number, group in enumerate(groups):
            found = map_reduce(cluster, _summarise_sample, group=number)
            yield from [_NOTHING] * len(group) if found is None else found

    def complete(columns: list[int]) -> Iterable[Distinct]:
        return over_rows(_summarise_all, columns=columns)

    is_sampled = summary.n_rows > SAMPLE_ROWS
    edges = choose_edges(
        range(width), n_categories, max_bins, sampled, complete if is_sampled else None
    )
    return with_latest_merged(Bins.of(edges, encoder.categorical()), encoder)


def _store_sample(
    worker: Worker, reader: Reader, heaviest: float, groups: list[list[int]], n_rows: int
) -> int:
    """Put the worker's part of the sample into its store, and count all of its rows."""
    n_seen = 0

    def picked(pool: ThreadPool) -> Iterator[Block]:
        nonlocal n_seen
        for chunk in reader.chunks(worker, pool):
            dataset = chunk.dataset.take(
                in_sample(chunk.dataset.matrix, chunk.dataset.rows, SAMPLE_ROWS, n_rows, pool)
            )
            n_seen += len(chunk.dataset)
            weights = whole_weights(dataset.weight_or_ones(), heaviest)
            yield {"weights": weights, "X": dataset.matrix.unwrap()[dataset.rows]}

    worker.store.clear([worker.budget.n_bytes])  # Memory is better spent on reading.
    worker.state = 0
    with ThreadPool(worker.n_threads) as pool:
        for block in regroup(
            picked(pool), rows_for(2 * worker.budget.chunk_cells, sum(map(len, groups)))
        ):
            worker.store.put((worker.state, "weights"), block["weights"])
            for number, group in enumerate(groups):
                worker.store.put((worker.state, number), block["X"].T[group])
            worker.state += 1
    return n_seen


def _summarise_sample(worker: Worker, group: int) -> Array | None:
    get = worker.store.get
    blocks = ({"weights": get((k, "weights")), "X": get((k, group)).T} for k in range(worker.state))
    return total(_summaries(b["X"].T, b["weights"]) for b in regroup(blocks, 4 * SAMPLE_ROWS))


def _summarise_all(
    worker: Worker, reader: Reader, heaviest: float, columns: list[int]
) -> Array | None:
    def of_chunks(pool: ThreadPool) -> Iterator[Array]:
        for chunk in reader.chunks(worker, pool):
            weight, table = chunk.dataset.weight, chunk.dataset.matrix.unwrap()
            yield _summaries(
                table.T[columns], None if weight is None else whole_weights(weight, heaviest)
            )

    with ThreadPool(worker.n_threads) as pool:
        return total(of_chunks(pool))


def _summaries(columns: Array, weights: Array | None) -> Array:
    """Return an array of `Distinct`, so that adding two of them adds column by column."""
    return np.array([Distinct.of(column, weights) for column in columns], object)
