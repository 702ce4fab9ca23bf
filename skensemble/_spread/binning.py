"""The bins that the whole table would get, from each holder's summaries of single columns."""

from collections.abc import Iterator

import numpy as np

from skensemble._data.bins import SAMPLE_ROWS, Bins, Distinct, in_sample, level_edges, whole_weights
from skensemble._data.schema import Schema
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import Team
from skensemble._spread.batches import Block, regroup, rows_for
from skensemble._spread.census import Census
from skensemble._spread.holder import Crew, Holder, ask, total
from skensemble._spread.reader import Reader, check_same_rows

_NOTHING = Distinct(np.empty(0), np.empty(0, np.int64))


def learn_bins(crew: Crew, reader: Reader, schema: Schema, census: Census, max_bins: int) -> Bins:
    width, n_levels = schema.sources.size, schema.n_levels
    edges = {column: level_edges(count) for column, count in n_levels.items()}
    numeric = [column for column in range(width) if column not in n_levels]
    # The sample of all columns may not fit in memory, so they are summarised a few at a time.
    size = max(1, crew.budget.reading_bytes // (32 * min(census.n_rows, SAMPLE_ROWS)))
    groups = [numeric[first : first + size] for first in range(0, len(numeric), size)]
    arguments = {"reader": reader, "heaviest": census.heaviest}
    check_same_rows(
        ask(crew, _store_sample, groups=groups, n_rows=census.n_rows, **arguments), census
    )
    for number, group in enumerate(groups):
        summaries = ask(crew, _summarise_sample, group=number)
        for k, column in enumerate(group):
            found = _NOTHING if summaries is None else summaries[k]
            if found.values.size > max_bins or census.n_rows <= SAMPLE_ROWS:
                edges[column] = found.edges(max_bins)
    if few := [column for column in numeric if column not in edges]:  # It may lack a rare value.
        for column, found in zip(few, ask(crew, _summarise_all, columns=few, **arguments)):
            edges[column] = found.edges(max_bins)
    return Bins.of([edges[column] for column in range(width)], schema.categorical())


def _store_sample(
    holder: Holder, reader: Reader, heaviest: float, groups: list[list[int]], n_rows: int
) -> int:
    """Put the holder's part of the sample into its store, and count all of its rows."""
    n_seen = 0

    def picked(team: Team) -> Iterator[Block]:
        nonlocal n_seen
        for chunk in reader.chunks(holder, team):
            sample = chunk.sample.take(
                in_sample(chunk.sample.matrix, chunk.sample.rows, n_rows, team)
            )
            n_seen += len(chunk.sample)
            weights = whole_weights(sample.weight_or_ones(), heaviest)
            yield {"weights": weights, "X": sample.matrix.unwrap()[sample.rows]}

    holder.store.clear([holder.budget.n_bytes])  # Memory is better spent on reading.
    holder.memo = 0
    with Team(holder.n_threads) as team:
        for block in regroup(
            picked(team), rows_for(2 * holder.budget.chunk_cells, sum(map(len, groups)))
        ):
            holder.store.put((holder.memo, "weights"), block["weights"])
            for number, group in enumerate(groups):
                holder.store.put((holder.memo, number), block["X"].T[group])
            holder.memo += 1
    return n_seen


def _summarise_sample(holder: Holder, group: int) -> Array | None:
    get = holder.store.get
    blocks = ({"weights": get((k, "weights")), "X": get((k, group)).T} for k in range(holder.memo))
    return total(_summaries(b["X"].T, b["weights"]) for b in regroup(blocks, 4 * SAMPLE_ROWS))


def _summarise_all(
    holder: Holder, reader: Reader, heaviest: float, columns: list[int]
) -> Array | None:
    def of_chunks(team: Team) -> Iterator[Array]:
        for chunk in reader.chunks(holder, team):
            weight, table = chunk.sample.weight, chunk.sample.matrix.unwrap()
            yield _summaries(
                table.T[columns], None if weight is None else whole_weights(weight, heaviest)
            )

    with Team(holder.n_threads) as team:
        return total(of_chunks(team))


def _summaries(columns: Array, weights: Array | None) -> Array:
    """Return an array of `Distinct`, so that adding two of them adds column by column."""
    return np.array([Distinct.of(column, weights) for column in columns], object)
