"""Growth from histograms, with a range of features per thread to search.

A tall table is shared out by rows. For each new node, every thread adds its own rows into a
histogram. After a barrier, each merges and searches its own features. Where merging would cost
more than it saves, every thread holds all rows but only its own features, and needs no barrier
for that. Either way they compare their best splits after another.
"""

from typing import NamedTuple

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._runtime.jit import Array, S, inline, kernel
from skensemble._runtime.threads import ThreadPool, barrier, count_barriers, even_slices
from skensemble._tree.growers.base import SPLITS_PER_CALL, Grower, TreeParams
from skensemble._tree.growers.frontier import (
    Frontier,
    Limits,
    adopt_best,
    open_root,
    smaller_first,
    split_next,
    worth_searching,
)
from skensemble._tree.growers.node_search import Features, merge, search
from skensemble._tree.histogram.binned_rows import SPARE_CELLS, ByColumn, ByRow
from skensemble._tree.histogram.cells import (
    CELL,
    empty_cells,
)
from skensemble._tree.histogram.shard import (
    RowPartition,
    Shard,
    Tile,
    add_rows,
    gather_at_root,
    label_rows,
    split_rows,
)
from skensemble._tree.splitting.gradient import (
    SPLIT,
    Penalties,
    Scratch,
)

CACHE_BYTES = 2**29
_MAX_SLOTS = 512
MIN_WORK_PER_THREAD = 150_000  # In cell updates per tree. Less does not repay waking a thread.
#: A table is tall if a tree moves this many rows for each bin that it searches.
TALL = 1
#: A larger table gets no second copy of its bins, by column.
MAX_COPIED_CELLS = 2**27


class SharedBuffers(NamedTuple):
    """What the threads share."""

    partials: Array  # A histogram for each shard; zeros between nodes, but for the spare cells.
    cache: Array  # Cumulative histograms of leaves, kept so that a sibling can be subtracted.
    # The best split of two nodes, according to each thread. There are two sets, so that a thread
    # can go on to the next search while others still read the last.
    candidates: Array
    signals: Array
    is_by_rows: bool


class HistogramGrower(Grower):
    def __init__(
        self, dataset: Dataset, binned: Binned, params: TreeParams, pool: ThreadPool
    ) -> None:
        n_rows, n_features = len(dataset), dataset.matrix.n_columns
        max_leaves = params.limits(n_rows, n_features).max_leaves
        depth, n_searched = max_leaves.bit_length(), binned.bins.edges.size * max_leaves
        work = dataset.n_cells * depth // 2 + 3 * n_searched
        n_threads = max(1, min(pool.size, work // MIN_WORK_PER_THREAD))
        super().__init__(params, n_rows, n_features, n_threads, pool)
        is_tall = n_rows * depth > TALL * n_searched or n_features < 2 * n_threads
        self.dataset, self.is_by_rows = dataset, is_tall and n_threads > 1
        self.parts = even_slices(n_rows, n_threads) if is_tall else [slice(0, n_rows)] * n_threads
        self.scratch = [Scratch.of(0) for _ in self.parts]
        self.load(binned)

    def load(self, binned: Binned) -> None:
        """Lay the rows out in shards."""
        dataset, n_threads = self.dataset, len(self.parts)
        self.features = Features.shared(binned.bins, n_threads)
        shares_columns = n_threads > 1 and not self.is_by_rows
        is_huge = dataset.n_cells > MAX_COPIED_CELLS and not dataset.matrix.is_sparse
        shared = ByColumn.of(binned, dataset.rows) if shares_columns else None

        def make_shard(me: int) -> Shard:
            part, own = self.parts[me], self.features[me]
            rows = dataset.rows[part]
            columns = range(own.first, own.last) if shared else range(dataset.matrix.n_columns)
            by_row = ByRow.of(binned, rows, columns)
            if shared:
                by_column = shared.for_another_thread()
            else:
                by_column = ByColumn.within(by_row) if is_huge else ByColumn.of(binned, rows)
            partition = RowPartition.of(rows.size, 2 * self.limits.max_leaves - 1)
            pairs = self.pairs[part]
            return Shard(by_row, by_column, partition, pairs, Tile.of(by_row))

        self.shards = self.pool.each(make_shard, range(n_threads))
        if is_huge:
            binned.free()
        n_cells = binned.bins.edges.size
        n_slots = max(
            2, min(self.limits.max_leaves, _MAX_SLOTS, CACHE_BYTES // (CELL.itemsize * n_cells))
        )
        width = n_cells + -n_cells % 4
        self.owners = [np.empty(n_slots, np.int64) for _ in self.parts]
        self.buffers = SharedBuffers(
            empty_cells(n_threads, width + SPARE_CELLS),
            empty_cells(n_slots, width),
            np.empty((2, 2, n_threads), SPLIT),
            self.pool.signals,
            self.is_by_rows,
        )

    def _grow(self, penalties: Penalties, active: Array, leaves: Array) -> None:
        def work(me: int) -> None:
            part = self.parts[me]
            mine = self.shards[me], self.frontiers[me], self.features[me], self.scratch[me]
            rest = self.buffers, self.owners[me], self.limits, penalties, active[part], leaves[part]
            while _grow_some(me, *mine, *rest):
                pass

        self.pool.together(work, range(len(self.parts)))


@inline
def _slot_of(owners: Array, node: int) -> int:
    for slot in range(owners.size):
        if owners[slot] == node:
            return slot
    return -1


@inline
def _take_slot(owners: Array, frontier: Frontier, node: int, reserved: int) -> int:
    """Give a node a free slot in the cache, or else that of the least promising leaf."""
    pick, least = 0, np.inf
    for slot in range(owners.size):
        owner = owners[slot]
        gain = 0.0 if owner < 0 or frontier.nodes[owner].left else frontier.states[owner].gain
        if slot != reserved and gain < least:
            pick, least = slot, gain
        if least == 0:
            break
    owners[pick] = node
    return pick


@kernel
def _grow_some(
    me: int,
    shard: Shard,
    frontier: Frontier,
    features: Features,
    scratch: Scratch,
    buffers: SharedBuffers,
    owners: Array,
    limits: Limits,
    penalties: Penalties,
    active: Array,
    leaves: Array,
) -> bool:
    """Make some splits, and return whether there are more to make."""
    partition, states, n_threads = shard.partition, frontier.states, len(buffers.partials)
    partials = buffers.partials if buffers.is_by_rows else buffers.partials[me : me + 1]
    for _ in range(SPLITS_PER_CALL):
        if frontier.sizes[0] == 0:
            open_root(frontier, penalties)
            gather_at_root(partition, active)
            for slot in range(owners.size):
                owners[slot] = -1
            pair, inherited, n_built = (S(0), S(0)), S(-1), 1
        else:
            parent = split_next(frontier, limits, penalties)
            if parent < 0:
                if buffers.is_by_rows or me == 0:
                    label_rows(partition, frontier.nodes[: frontier.sizes[0]], leaves)
                return False
            left = S(frontier.nodes[parent].left)
            split_rows(shard.by_column, partition, parent, left, frontier.splits[parent])
            pair = smaller_first(frontier, parent, penalties)
            # The larger child is its parent less the smaller, if the parent is still in the cache.
            inherited = _slot_of(owners, parent)
            n_built = 1 if inherited >= 0 else 2
        if not worth_searching(frontier, pair, limits, penalties):
            continue

        for built in range(n_built):
            node, n_found = pair[built], 1 + (inherited >= 0)
            slots = _take_slot(owners, frontier, node, inherited), inherited
            rows = partition.rows[partition.spans[node, 0, 0] : partition.spans[node, 0, 1]]
            add_rows(shard.by_row, rows, shard.pairs, shard.tile, buffers.partials[me])
            if buffers.is_by_rows and not barrier(buffers.signals, n_threads):
                return False
            candidates = buffers.candidates[count_barriers(buffers.signals, n_threads) & 1]
            whole = buffers.cache[inherited][: buffers.cache.shape[1] * (inherited >= 0)]
            merge(partials, features, states[node], buffers.cache[slots[0]], whole)
            for k in range(n_found):
                node, best = pair[built + k], candidates[k, me]
                owners[slots[k]] = node
                sums = buffers.cache[slots[k]]
                search(sums, features, frontier, node, limits, penalties, scratch, best)
            if not barrier(buffers.signals, n_threads):
                return False
            for k in range(n_found):
                adopt_best(frontier, pair[built + k], candidates[k])
    return True
