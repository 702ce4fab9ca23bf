"""A node's best split, from the shards' histograms or straight from its rows.

Either way gives the same split. Rows are quicker for a random threshold, and for a small node.
"""

from typing import NamedTuple, Self

import numpy as np

from skensemble._data.bins import MAX_BINS, Bins
from skensemble._runtime.jit import Array, Record, S, U, inline, on_demand
from skensemble._runtime.vectors import filled
from skensemble._tree.growers.frontier import (
    Frontier,
    Limits,
    allow_features,
    begin_search,
    may_split,
)
from skensemble._tree.histogram.cells import (
    add_sums,
    cumulate_into,
    move_into,
    subtract,
    sums_of,
    zeroed_cells,
)
from skensemble._tree.histogram.cuts import BAND, Lanes, find_ranges, sum_up_to, sums_at
from skensemble._tree.histogram.drawn_columns import COLUMNS_AT_ONCE, DenseRows, add_columns
from skensemble._tree.splitting.gradient import (
    Penalties,
    Scratch,
    draw_threshold,
    next_occupied,
    search_categories,
    search_numbers,
    try_threshold,
)
from skensemble._tree.splitting.rules import middle_bin


class Features(NamedTuple):
    """The bins of all features, and the range of them that one thread searches."""

    edges: Array
    starts: Array
    categorical: Array
    zero_bins: Array
    needs_histogram: Array  # The others get a random threshold, which is scored from the rows.
    first: int
    last: int

    @classmethod
    def shared(cls, bins: Bins, n_threads: int, cuts_rows: bool = False) -> list[Self]:
        """Give each thread about as many bins to search."""
        bounds = np.searchsorted(bins.starts, np.linspace(0, bins.starts[-1], n_threads + 1))
        arrays = bins.edges, bins.starts, bins.categorical, bins.zero_bins
        needs_histogram = bins.categorical | (not cuts_rows)
        return [
            cls(*arrays, needs_histogram, *bounds[k : k + 2].tolist()) for k in range(n_threads)
        ]


class Workspace(NamedTuple):
    """One thread's room to search in. Here columns count from its first feature."""

    table: DenseRows
    at_random: Array  # The drawn columns that get a random threshold,
    in_full: Array  # and those that get a histogram.
    lanes: Lanes
    histograms: Array  # Zeros between uses.
    sums: Array
    scratch: Scratch

    @classmethod
    def of(cls, features: Features, table: DenseRows) -> Self:
        width, cell = features.last - features.first, table.pairs.dtype
        cells = zeroed_cells(COLUMNS_AT_ONCE + 1, MAX_BINS + 1, cell=cell)
        at_random, in_full = np.empty((2, width + 1), np.int64)
        return cls(
            table,
            at_random,
            in_full,
            Lanes.of(width, cell),
            cells[1:],
            cells[0],
            Scratch.of(0, cell),
        )


@on_demand
def merge(partials: Array, features: Features, node: Record, sums: Array, parent: Array) -> None:
    """Move the shards' histograms into `sums`, cumulated, and take that from `parent` if given."""
    for feature in range(U(features.first), U(features.last)):
        if not features.needs_histogram[feature]:
            continue
        start, stop = features.starts[feature], features.starts[feature + U(1)]
        own, first = sums[start:stop], partials[0][start:stop]
        for shard in range(1, len(partials)):
            move_into(first, partials[shard][start:stop])
        cumulate_into(own, first)
        if node.mass != own[-1].mass:  # Sparse rows leave their zeros out.
            zeros = sums_of(node) - sums_of(own[-1])
            for b in range(features.zero_bins[feature], own.size):
                add_sums(own, U(b), zeros)
        if parent.size:
            subtract(parent[start:stop], own)


@inline
def search(
    sums: Array,
    rows: Array,
    features: Features,
    frontier: Frontier,
    node: int,
    limits: Limits,
    penalties: Penalties,
    workspace: Workspace,
    best: Record,
) -> None:
    """Find the node's best split among one thread's features. The first wins a tie.

    If the cumulative histogram `sums` is empty, the drawn features' are built from `rows`.
    """
    state, starts = frontier.states[node], features.starts
    table, at_random, in_full, lanes, histograms, own_sums, scratch = workspace
    begin_search(state, penalties, best)
    if not may_split(frontier, node, limits, penalties):
        return
    drawn = allow_features(frontier, node, limits, features.first, features.last)
    drawn = frontier.drawn[:drawn]
    n_random = n_full = done = U(0)
    for feature in drawn:
        at_random[n_random] = in_full[n_full] = feature - features.first
        is_full = U(features.needs_histogram[U(feature)])
        n_random, n_full = n_random + U(1) - is_full, n_full + is_full
    if n_random:
        cut_rows(table, rows, at_random[:n_random], state, features.first, starts, lanes)

    for feature in drawn:
        sign = S(limits.monotonic[U(feature)])
        if not features.needs_histogram[U(feature)]:
            lane = U(table.places[U(feature - features.first)])
            _try_lane(lanes, lane, feature, sign, state, penalties, best)
            continue
        start, stop = starts[U(feature)], starts[U(feature + 1)]
        if sums.size:
            column = sums[start:stop]
        else:
            place, column = done % U(COLUMNS_AT_ONCE), own_sums[: stop - start]
            if place == 0:
                add_columns(table, rows, in_full[done:n_full][:COLUMNS_AT_ONCE], histograms)
            cumulate_into(column, histograms[place])
            done += U(1)
        if features.categorical[U(feature)]:
            search_categories(column, feature, state, penalties, scratch, best)
            continue
        search_numbers(column, feature, sign, state, penalties, scratch.scores, best)
        if best.feature == feature and not penalties.random_thresholds:
            after = next_occupied(column, best.split_bin)
            best.split_bin = middle_bin(best.split_bin, after, column.size)
    if best.feature >= 0 and best.split_bin >= 0:
        best.threshold = features.edges[starts[best.feature] + best.split_bin]


@on_demand
def cut_rows(
    table: DenseRows,
    rows: Array,
    columns: Array,
    node: Record,
    origin: int,
    starts: Array,
    lanes: Lanes,
) -> None:
    """Draw a threshold for each of some columns, and sum the rows up to it, band after band."""
    position = 0
    while position < columns.size:
        first, any_missing = table.places[columns[position]], False
        find_ranges(table, rows, first, lanes)
        while position < columns.size and table.places[U(columns[U(position)])] < first + BAND:
            column = columns[U(position)]
            lane, feature = U(table.places[U(column)]), origin + column
            occupied = S(lanes.lowest[lane]), S(lanes.highest[lane]), lanes.least[lane] == 0
            n_bins = starts[U(feature + 1)] - starts[U(feature)]
            lanes.cuts[lane] = draw_threshold(node, feature, n_bins, *occupied)
            any_missing, position = any_missing | occupied[2], position + 1
        count = table.places[U(columns[U(position - 1)])] + 1 - first
        sum_up_to(table, rows, node, first, count, lanes.cuts, lanes.patterns, lanes.up_to_cut)
        if any_missing:
            sum_up_to(table, rows, node, first, count, lanes.zeros, lanes.patterns, lanes.missing)


@inline
def _try_lane(
    lanes: Lanes,
    lane: int,
    feature: int,
    sign: int,
    node: Record,
    penalties: Penalties,
    best: Record,
) -> None:
    up_to = sums_at(lanes.up_to_cut, lane, node)
    missing = sums_at(lanes.missing, lane, node) if lanes.least[lane] == 0 else filled(up_to, 0)
    try_threshold(feature, S(lanes.cuts[lane]), up_to, missing, sign, node, penalties, best)
