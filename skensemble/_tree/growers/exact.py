"""Growth from presorted columns, with a block of columns per thread.

Each column is kept partitioned by leaf, and sorted within each leaf. A node's part of a column is
summed into a cumulative histogram with a bin per value, which the usual search then reads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._data.matrix import Matrix, value_at
from skensemble._data.sketch import prune
from skensemble._runtime.jit import Array, Record, S, U, inline, kernel, step
from skensemble._runtime.threads import ThreadPool, barrier
from skensemble._tree.format import goes_left
from skensemble._tree.growers.base import SPLITS_PER_CALL, Grower, TreeParams
from skensemble._tree.growers.frontier import (
    Frontier,
    Limits,
    adopt_best,
    allow_features,
    begin_search,
    may_split,
    open_root,
    split_next,
    worth_searching,
)
from skensemble._tree.histogram.cells import (
    CELL,
    copy_cell,
)
from skensemble._tree.histogram.fixed_point import Totals, Units
from skensemble._tree.histogram.shard import RowPartition, divide_span, gather_at_root, label_rows
from skensemble._tree.histogram.sorted_columns import (
    SortedColumns,
    accumulate,
    sort_columns,
)
from skensemble._tree.splitting.gradient import (
    SPLIT,
    Penalties,
    Scratch,
    next_occupied,
    penalties_for,
    search_categories,
    search_numbers,
)
from skensemble._tree.splitting.rules import (
    threshold_between,
)

_MIN_VALUES_PER_THREAD = 10_000


class Block(NamedTuple):
    """One thread's columns, and its own record of where the rows are."""

    first: int
    last: int
    rows: Array  # The working copy of all sorted columns, of which it touches only its own.
    values: Array
    stops: Array  # Where each column's active rows end.
    partition: RowPartition
    span_start: Array  # For each row, where its leaf starts in `partition.rows`.
    spare_values: Array
    sums: Array
    bin_values: Array
    kept: Array  # The bins that a proposal picks, and their sums.
    kept_sums: Array


class Proposal(NamedTuple):
    """The thresholds to try: given edges, the quantiles of each node, or else all."""

    edges: Array = np.empty(0)
    starts: Array = np.empty(0, np.int64)
    eps: float = 0.0


class ExactGrower(Grower):
    def __init__(
        self,
        dataset: Dataset,
        binned: Binned,
        params: TreeParams,
        pool: ThreadPool,
        propose: Callable[[Array], Proposal] = lambda pairs: Proposal(),
    ) -> None:
        dataset = dataset.by_column()
        n_rows, n_features = len(dataset), dataset.matrix.n_columns
        self.matrix, self.propose, n_categories = dataset.matrix, propose, binned.bins.n_categories
        self.columns = columns = sort_columns(dataset.matrix, n_categories, pool)
        n_threads = max(1, min(pool.size, n_features, columns.rows.size // _MIN_VALUES_PER_THREAD))
        super().__init__(params, n_rows, n_features, n_threads, pool)
        shared = np.empty_like(columns.rows), np.empty_like(columns.values), columns.starts.copy()
        self.blocks = [
            Block(
                *bounds,
                *shared,
                RowPartition.of(n_rows, 2 * self.limits.max_leaves - 1),
                np.empty(n_rows, np.uint32),
                np.empty(n_rows + 1),
                np.empty(columns.max_bins, CELL),
                np.empty(columns.max_bins),
                np.empty(columns.max_bins, np.int64),
                np.empty(columns.max_bins, CELL),
            )
            for bounds in columns.share(n_threads)
        ]
        self.scratch = [Scratch.of(columns.max_bins) for _ in self.blocks]
        self.candidates = np.empty((2, n_threads), SPLIT)

    def _grow(self, derivatives: Array, active: Array, key: int, leaves: Array) -> Units:
        units, totals = self.quantize(derivatives, active)
        penalties, proposal = penalties_for(self.rules, units, totals), self.propose(self.pairs)

        def work(me: int) -> None:
            mine = self.blocks[me], self.frontiers[me], self.scratch[me]
            data = self.columns, self.matrix, self.pairs, proposal
            shared = self.candidates, self.pool.signals, self.limits, penalties, totals, key
            self.frontiers[me].sizes[0] = 0
            while _grow_some(me, *mine, *data, *shared, active, leaves):
                pass

        self.pool.together(work, range(len(self.blocks)))
        return units


@step
def _copy_active(columns: SortedColumns, block: Block, active: Array) -> None:
    for feature in range(block.first, block.last):
        kept = U(columns.starts[feature])
        for k in range(kept, U(columns.starts[feature + 1])):
            block.rows[kept], block.values[kept] = columns.rows[k], columns.values[k]
            kept += U(active.size == 0 or active[columns.rows[k]])
        block.stops[feature] = kept
    for row in range(block.span_start.size):
        block.span_start[row] = 0


@inline
def _find_start(block: Block, low: int, high: int, span_start: int) -> int:
    """Find where the leaves from `span_start` on begin in a column."""
    while low < high:
        middle = (low + high) >> 1
        if block.span_start[block.rows[U(middle)]] < span_start:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _split_partition(
    block: Block, matrix: Matrix, parent: int, node: Record, categories: Array
) -> None:
    """Hand a node's rows to its children, without yet moving them within the columns."""
    rows, spare, spans = block.partition
    for kind in range(2):
        start = spans[parent, kind, 0]
        left, right = U(start), U(0)
        for k in range(start, spans[parent, kind, 1]):
            row = rows[U(k)]
            value = value_at(matrix, row, node.feature)
            side = U(goes_left(node, categories, value))
            rows[left] = spare[right] = row
            left, right = left + side, right + U(1) - side
        for k in range(right):
            rows[left + k] = spare[k]
            block.span_start[spare[k]] = left
        divide_span(block.partition, parent, S(node.left), kind, S(left) - start)


@inline
def _split_column(block: Block, start: int, stop: int, right_start: int) -> int:
    rows, values, spare = block.rows, block.values, block.partition.spare
    left, right = U(start), U(0)
    for k in range(U(start), U(stop)):
        row, value = rows[k], values[k]
        side = U(block.span_start[row] < right_start)
        rows[left] = spare[right] = row
        values[left] = block.spare_values[right] = value
        left, right = left + side, right + U(1) - side
    for k in range(right):
        rows[left + k], values[left + k] = spare[k], block.spare_values[k]
    return S(left)


@inline
def _coarsen(sums: Array, feature: int, proposal: Proposal, block: Block) -> int:
    """Keep only the proposed bins of a cumulative histogram, and return its new length."""
    kept, n_values = block.kept, sums.size - 1
    if proposal.eps:
        missing = sums[0].mass
        size = prune(sums[1:]["mass"], missing, proposal.eps * (sums[-1].mass - missing), kept)
    else:
        size, edge = 0, proposal.starts[feature] + 1
        for k in range(n_values):
            while proposal.edges[edge] < block.bin_values[k + 1]:
                edge += 1
            kept[size] = k
            size += k + 1 == n_values or block.bin_values[k + 2] > proposal.edges[edge]
    copy_cell(block.kept_sums, 0, sums, 0)
    for k in range(size):
        copy_cell(block.kept_sums, k + 1, sums, kept[k] + 1)
    return size + 1


@kernel
def _grow_some(
    me: int,
    block: Block,
    frontier: Frontier,
    scratch: Scratch,
    columns: SortedColumns,
    matrix: Matrix,
    pairs: Array,
    proposal: Proposal,
    candidates: Array,
    signals: Array,
    limits: Limits,
    penalties: Penalties,
    totals: Totals,
    key: int,
    active: Array,
    leaves: Array,
) -> bool:
    """Make some splits, and return whether there are more to make."""
    spans, n_threads = block.partition.spans, candidates.shape[1]
    for _ in range(SPLITS_PER_CALL):
        if frontier.sizes[0] == 0:
            open_root(frontier, totals, key, penalties)
            gather_at_root(block.partition, active, True)
            _copy_active(columns, block, active)
            parent, left, n_new = S(0), S(0), 1
        else:
            parent = split_next(frontier, limits, penalties)
            if parent < 0:
                if me == 0:
                    label_rows(block.partition, frontier.nodes[: frontier.sizes[0]], leaves)
                return False
            node, n_new = frontier.nodes[parent], 2
            _split_partition(block, matrix, parent, node, frontier.splits["categories"])
            left = S(node.left)
        # Columns are left as they are below a node whose children stay leaves. Their rows still
        # sort between those of the neighbouring leaves, which is all that `_find_start` needs.
        if not worth_searching(frontier, (left, left + n_new - 1), limits, penalties):
            continue
        if not barrier(signals, n_threads):  # All have read the last candidates.
            return False

        for k in range(n_new):
            state, best = frontier.states[left + k], candidates[k, me]
            begin_search(state, penalties, best)
            wanted = may_split(frontier, left + k, limits, penalties)
            allow_features(frontier, left + k, limits, block.first, block.last)
            for feature in range(block.first, block.last):
                low, high = columns.starts[feature], block.stops[feature]
                start = _find_start(block, low, high, spans[left + k, 0, 0])
                stop = _find_start(block, start, high, spans[parent, 0, 1])
                if n_new == 2 and k == 0:
                    stop = _split_column(block, start, stop, spans[left + 1, 0, 0])
                if not (wanted and frontier.allowed[feature]):
                    continue
                rows, values = block.rows[start:stop], block.values[start:stop]
                n_categories, whole = columns.n_categories[feature], (state.g, state.mass)
                n_bins = accumulate(
                    rows, values, n_categories, pairs, whole, block.sums, block.bin_values
                )
                sums, sign = block.sums[:n_bins], S(limits.monotonic[feature])
                if n_categories >= 0:
                    search_categories(sums, feature, state, penalties, scratch, best)
                    continue
                is_coarse = proposal.eps > 0 or proposal.edges.size > 0
                tried = sums
                if is_coarse:
                    tried = block.kept_sums[: _coarsen(sums, feature, proposal, block)]
                search_numbers(tried, feature, sign, state, penalties, scratch.scores, best)
                if best.feature == feature:
                    split_bin = (
                        block.kept[best.split_bin - 1] + 1 if is_coarse else S(best.split_bin)
                    )
                    after = next_occupied(sums, split_bin)
                    best.threshold = threshold_between(block.bin_values, split_bin, after, n_bins)
        if not barrier(signals, n_threads):
            return False
        for k in range(n_new):
            adopt_best(frontier, left + k, candidates[k])
    return True
