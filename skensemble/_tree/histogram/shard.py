"""A shard owns some rows, and gives sums over them that can be merged.

Nothing here knows about other shards or decides anything about the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, Record, S, U, inline, on_demand, step
from skensemble._runtime.vectors import load, store
from skensemble._tree.histogram.binned_rows import (
    WORDS_AT_ONCE,
    ByColumn,
    ByRow,
    locate_column,
    partition_rows,
)
from skensemble._tree.histogram.bundles import unbundle
from skensemble._tree.histogram.cells import CELL, add_sums, copy_cell, sums_of, zeroed_cells
from skensemble._tree.histogram.labels import Sweep

TILE_ROWS = 1024
_RUN = 7  # Rows that are added between two requests for rows of the next tile.
_AHEAD = 24  # How many rows early a sparse row is asked for.


class RowPartition(NamedTuple):
    """Where the rows are in the tree. A node's rows lie side by side in `rows`."""

    rows: Array
    spare: Array
    # For each node: start and stop of its active rows, then of those that subsampling left out.
    spans: Array

    @classmethod
    def of(cls, n_rows: int, max_nodes: int) -> "RowPartition":
        rows, spare = np.empty(n_rows, np.uint32), np.empty(n_rows + 1, np.uint32)
        return cls(rows, spare, np.empty((max_nodes, 2, 2), np.int64))


class Tile(NamedTuple):
    """Room to gather some rows, with their words in bands of `WORDS_AT_ONCE`."""

    pairs: Array
    words: Array

    @classmethod
    def of(cls, by_row: ByRow, cell: Any = CELL) -> "Tile":
        n_words = by_row.offsets.size // 4 if by_row.words.size else 0
        # Bands are not a power of two apart, at which they would evict each other.
        shape = -(-n_words // WORDS_AT_ONCE), (TILE_ROWS + 2) * WORDS_AT_ONCE
        return cls(zeroed_cells(TILE_ROWS, cell=cell), np.empty(shape, np.uint32))


class Shard(NamedTuple):
    by_row: ByRow
    by_column: ByColumn
    partition: RowPartition
    pairs: Array  # Each row's gradient and mass.
    tile: Tile
    sweep: Sweep


@on_demand
def gather_at_root(partition: RowPartition, active: Array, keeps_others: bool) -> None:
    """Put the `active` rows first. If that is empty, all are active."""
    rows, _, spans = partition
    if active.size == 0:
        for row in range(rows.size):
            rows[row] = row
    n_active = _list_rows(active, True, rows) if active.size else rows.size
    n_others = _list_rows(active, False, rows[n_active:]) if keeps_others else 0
    spans[0, 0, 0], spans[0, 0, 1] = 0, n_active
    spans[0, 1, 0], spans[0, 1, 1] = n_active, n_active + n_others


@inline
def _list_rows(flags: Array, wanted: bool, out: Array) -> int:
    size = U(0)
    for row in range(flags.size):
        if size < out.size:
            out[size] = row
        size += U(flags[row] == wanted)
    return S(size)


@inline
def active_span(partition: RowPartition, node: int) -> slice:
    """Return where a node's active rows are in `partition.rows`."""
    return slice(partition.spans[U(node), 0, 0], partition.spans[U(node), 0, 1])


@inline
def divide_span(partition: RowPartition, parent: int, left: int, kind: int, n_left: int) -> None:
    spans = partition.spans
    start, stop = spans[parent, kind, 0], spans[parent, kind, 1]
    spans[left, kind, 0], spans[left, kind, 1] = start, start + n_left
    spans[left + 1, kind, 0], spans[left + 1, kind, 1] = start + n_left, stop


@step
def split_rows(
    columns: ByColumn, partition: RowPartition, parent: int, left: int, split: Record
) -> None:
    """Hand a node's rows to its children."""
    for kind in range(2):
        rows = partition.rows[partition.spans[parent, kind, 0] : partition.spans[parent, kind, 1]]
        column = columns.dense[locate_column(columns, split.feature, rows) :]
        split_bin, missing_left = S(split.split_bin), S(split.missing_left)
        n_left = partition_rows(
            column,
            columns.row_step,
            split_bin,
            missing_left,
            split.categories,
            rows,
            partition.spare,
        )
        divide_span(partition, parent, left, kind, n_left)


@on_demand
def label_rows(partition: RowPartition, nodes: Array, leaves: Array) -> None:
    """Write down each row's leaf."""
    for node in range(nodes.size):
        if nodes[node].left == 0:
            for kind in range(2):
                for k in range(partition.spans[node, kind, 0], partition.spans[node, kind, 1]):
                    leaves[partition.rows[U(k)]] = node


@on_demand
def add_rows(by_row: ByRow, rows: Array, pairs: Array, tile: Tile, histogram: Array) -> None:
    """Add each row's pair to its bin of every column. Sparse rows skip their zeros."""
    if by_row.starts.size:
        _add_sparse(by_row.starts, by_row.cells, rows, pairs, histogram)
        return
    words, width = by_row.words, U(by_row.offsets.size // 4)
    for first in range(0, rows.size, TILE_ROWS):
        here, coming = rows[first : first + TILE_ROWS], rows[first + TILE_ROWS :][:TILE_ROWS]
        _gather_tile(words, width, here, pairs, tile)
        # The whole histogram does not fit in the fastest cache, but four columns' worth does.
        for word in range(S(width)):
            offsets = by_row.offsets[4 * word :]
            a, b = histogram[offsets[0] :], histogram[offsets[1] :]
            cells = a, b, histogram[offsets[2] :], histogram[offsets[3] :]
            band = tile.words[word // WORDS_AT_ONCE][word % WORDS_AT_ONCE :]
            n_runs = here.size // _RUN
            wanted = coming[word * n_runs :]
            for run in range(n_runs):
                if run < wanted.size:  # Memory is idle while we add, so it can fetch the next tile.
                    prefetch(words, wanted[run] * width)
                    prefetch(words, wanted[run] * width + width - U(1))
                    prefetch(pairs, U(wanted[run]))
                for k in range(_RUN):
                    _add_word(cells, band, tile.pairs, U(run * _RUN + k))
            for k in range(n_runs * _RUN, here.size):
                _add_word(cells, band, tile.pairs, U(k))
    if by_row.unbundling.targets.size:
        unbundle(by_row.unbundling, histogram)


@inline
def _gather_tile(words: Array, width: int, rows: Array, pairs: Array, tile: Tile) -> None:
    for k in range(rows.size):
        copy_cell(tile.pairs, k, pairs, rows[k])
    for band in range(len(tile.words)):
        source, target = words[band * WORDS_AT_ONCE :], tile.words[band]
        for k in range(rows.size):
            store(target, k * WORDS_AT_ONCE, load(source, rows[k] * width, WORDS_AT_ONCE))


@inline
def _add_word(cells: tuple[Array, ...], band: Array, pairs: Array, k: int) -> None:
    bins, sums = U(band[k * U(WORDS_AT_ONCE)]), sums_of(pairs[k])
    add_sums(cells[0], bins & U(255), sums)
    add_sums(cells[1], bins >> U(8) & U(255), sums)
    add_sums(cells[2], bins >> U(16) & U(255), sums)
    add_sums(cells[3], bins >> U(24), sums)


@on_demand
def _add_sparse(starts: Array, cells: Array, rows: Array, pairs: Array, histogram: Array) -> None:
    count = U(rows.size)
    for k in range(count):
        if k + U(_AHEAD) < count:
            prefetch(starts, U(rows[k + U(_AHEAD)]))
            prefetch(pairs, U(rows[k + U(_AHEAD)]))
            prefetch(cells, U(starts[rows[k + U(_AHEAD // 2)]]))
        row = U(rows[k])
        sums = sums_of(pairs[row])
        for position in range(U(starts[row]), U(starts[row + U(1)])):
            add_sums(histogram, U(cells[position]), sums)
