"""Growth from histograms, with a range of features per thread to search.

A tall table is shared out by rows. For each new node, every thread adds its own rows into a
histogram. After a barrier, each merges and searches its own features. Where merging would cost
more than it saves, every thread holds all rows but only its own features, and needs no barrier
for that. Either way they compare their best splits after another.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._runtime.jit import Array, S, inline, kernel, specialised, step
from skensemble._runtime.threads import (
    ThreadPool,
    barrier,
    count_barriers,
    count_calls,
    even_slices,
    stand_by,
)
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
from skensemble._tree.growers.node_search import Features, Workspace, merge, search
from skensemble._tree.histogram.binned_rows import ByColumn, ByRow
from skensemble._tree.histogram.bundles import MAX_COMBINATIONS, SPARE_CELLS, Layout
from skensemble._tree.histogram.cells import (
    CELL,
    zeroed_cells,
)
from skensemble._tree.histogram.drawn_columns import DenseRows
from skensemble._tree.histogram.fixed_point import Rounding, Units, quantize, totals_of, units_of
from skensemble._tree.histogram.labels import Sweep, label_by_sweeping, pays_to_sweep
from skensemble._tree.histogram.shard import (
    RowPartition,
    Shard,
    Tile,
    active_span,
    add_rows,
    gather_at_root,
    label_rows,
    split_rows,
)
from skensemble._tree.splitting.gradient import (
    SPLIT,
    Penalties,
    Rules,
    penalties_for,
)

CACHE_BYTES = 2**29
_MAX_SLOTS = 512
MIN_WORK_PER_THREAD = 150_000  # In cell updates per tree. Less does not repay waking a thread.
#: A table is tall if a tree moves this many rows for each bin that it searches.
TALL = 1
#: With fewer threads, random thresholds are quicker on one, which needs no histogram for them.
MIN_THREADS_IF_RANDOM = 4
MIN_ROWS_TO_BUNDLE = 2000
#: A larger table gets no second copy of its bins, by column.
MAX_COPIED_CELLS = 2**27


class SharedBuffers(NamedTuple):
    """What the threads share."""

    partials: Array  # A histogram for each shard; zeros between nodes, but for the spare cells.
    cache: Array  # Cumulative histograms of leaves, kept so that a sibling can be subtracted.
    # The best split of two nodes, according to each thread. There are two sets, so that a thread
    # can go on to the next search while others still read the last.
    candidates: Array
    key: Array  # Of the tree that is being grown.
    signals: Array
    is_by_rows: bool
    few_rows: float  # The children of a node with no more are searched straight from their rows.


class HistogramGrower(Grower):
    def __init__(
        self, dataset: Dataset, binned: Binned, params: TreeParams, pool: ThreadPool
    ) -> None:
        n_rows, n_features = len(dataset), dataset.matrix.n_columns
        max_leaves = params.limits(n_rows, n_features).max_leaves
        depth, n_searched = max_leaves.bit_length(), binned.bins.edges.size * max_leaves
        work = dataset.n_cells * depth // 2 + 3 * n_searched
        n_threads = max(1, min(pool.size, work // MIN_WORK_PER_THREAD))
        is_random = (
            params.random_thresholds
            and not dataset.matrix.is_sparse
            and dataset.n_cells <= MAX_COPIED_CELLS
        )
        n_threads = 1 if is_random and n_threads < MIN_THREADS_IF_RANDOM else n_threads
        super().__init__(params, n_rows, n_features, n_threads, pool)
        is_tall = n_rows * depth > TALL * n_searched or n_features < 2 * n_threads
        self.dataset, self.is_by_rows = dataset, is_tall and n_threads > 1
        self.parts = even_slices(n_rows, n_threads) if is_tall else [slice(0, n_rows)] * n_threads
        self._kernel: Any = None
        self.load(binned)

    def load(self, binned: Binned) -> None:
        """Lay the rows out in shards."""
        dataset, n_threads = self.dataset, len(self.parts)
        is_huge = dataset.n_cells > MAX_COPIED_CELLS and not dataset.matrix.is_sparse
        reads_rows = not (self.is_by_rows or dataset.matrix.is_sparse)
        cuts_rows = reads_rows and self.params.random_thresholds and not is_huge
        self.features = Features.shared(binned.bins, n_threads, cuts_rows)
        shares_columns = n_threads > 1 and not self.is_by_rows
        shared = ByColumn.of(binned, dataset.rows) if shares_columns else None

        is_bundled = len(dataset) >= MIN_ROWS_TO_BUNDLE and not (
            is_huge or dataset.matrix.is_sparse
        )

        def lay_out(me: int) -> tuple[Shard, Workspace]:
            part, own = self.parts[me], self.features[me]
            rows, pairs = dataset.rows[part], self.pairs[part]
            columns = np.arange(*((own.first, own.last) if shared else (dataset.matrix.n_columns,)))
            in_full = own.needs_histogram[columns]
            layout = Layout.of(binned.bins, columns[in_full], MAX_COMBINATIONS * is_bundled)
            by_row, table = ByRow.of(binned, rows, layout), DenseRows()
            if (
                reads_rows
            ):  # A byte for each column, with those that are cut at random side by side.
                order = np.argsort(in_full, kind="stable")
                plain = by_row
                if layout.unbundling.targets.size or not in_full.all():
                    plain = ByRow.of(binned, rows, Layout.of(binned.bins, columns[order]))
                table = DenseRows(
                    plain.words.view(np.uint8), plain.offsets.size, np.argsort(order), pairs
                )
            if shared:
                by_column = shared.for_another_thread()
            else:
                by_column = ByColumn.within(by_row) if is_huge else ByColumn.of(binned, rows)
            partition = RowPartition.of(rows.size, 2 * self.limits.max_leaves - 1)
            shard = Shard(
                by_row, by_column, partition, pairs, Tile.of(by_row), Sweep.of(own.categorical.size)
            )
            return shard, Workspace.of(own, table)

        shards, workspaces = zip(*self.pool.each(lay_out, range(n_threads)))
        if is_huge:
            binned.free()
        n_cells = binned.bins.edges.size
        n_slots = max(
            2, min(self.limits.max_leaves, _MAX_SLOTS, CACHE_BYTES // (CELL.itemsize * n_cells))
        )
        plans = [shard.by_row.unbundling for shard in shards]
        n_summed = max(n_cells + SPARE_CELLS, *(plan.last for plan in plans))
        n_unbundled = sum(plan.sources.size for plan in plans)
        self.buffers = SharedBuffers(
            zeroed_cells(n_threads, n_summed + -n_summed % 4),
            zeroed_cells(n_slots, n_cells + -n_cells % 4),
            np.empty((2, 2, n_threads), SPLIT),
            np.empty(1, np.int64),
            self.pool.signals,
            self.is_by_rows,
            _count_few_rows(self.features[0], self.limits, n_unbundled) if reads_rows else -1.0,
        )
        owners = np.empty((n_threads, n_slots + 8), np.int64)[:, :n_slots]
        shared = self.buffers, self.rounding, self.limits, self.rules
        own = zip(range(n_threads), shards, self.frontiers, self.features, workspaces, owners)
        self._own = [(*mine, self.parts[mine[0]].start, *shared) for mine in own]
        self._given: tuple[Any, ...] = (None,)

    def _grow(self, derivatives: Array, active: Array, key: int, leaves: Array) -> Units:
        self.buffers.key[0], given = key, (derivatives, active, leaves)
        if not all(map(operator.is_, given, self._given)):
            self._given, arrays = given, (derivatives.ravel(), active, leaves)
            self._arguments = [(*own, *arrays) for own in self._own]
            self._kernel = self._kernel or specialised(_grow_trees, *self._arguments[0], True)
        return self.pool.lead(self._work, self._arguments)

    def _work(self, arguments: tuple[Any, ...]) -> Units:
        has_more, units = self._kernel(*arguments, True)
        while has_more:
            has_more, units = self._kernel(*arguments, False)
        return Units(*units)


def _count_few_rows(features: Features, limits: Limits, n_unbundled: int) -> float:
    """Return the size of node below which it does not pay to keep histograms.

    Those spare most rows, by subtraction, but cover all features and not only the drawn ones. The
    factors are measured costs, in cycles per feature.
    """
    if not (sizes := np.diff(features.starts)[features.needs_histogram]).size:
        return math.inf
    share = limits.per_node / features.categorical.size
    saved_per_row = 2.2 * share - 0.35
    return float(sizes.mean() * (2.5 - 2 * share) + 20 + n_unbundled / sizes.size) / max(
        saved_per_row, 1e-9
    )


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
def _grow_trees(
    me: int,
    shard: Shard,
    frontier: Frontier,
    features: Features,
    workspace: Workspace,
    owners: Array,
    first_row: int,
    buffers: SharedBuffers,
    rounding: Rounding,
    limits: Limits,
    rules: Rules,
    derivatives: Array,
    active: Array,
    leaves: Array,
    is_new: bool,
) -> tuple[bool, tuple[Any, ...]]:
    """Begin a tree or go on with it. Return whether it has more splits to make, and its units.

    All threads but the first stay for the next tree, if it comes soon.
    """
    partition, signals = shard.partition, buffers.signals
    own = slice(first_row, first_row + partition.rows.size)
    sweeps = pays_to_sweep(shard.by_column, limits.max_leaves, active.size > 0)
    while True:
        is_live = not is_new or quantize(me, derivatives, active, rules.counting, rounding)
        units, totals = units_of(rounding, rules.counting), totals_of(rounding)
        if not is_live:
            return False, units[:]
        penalties, n_calls = penalties_for(rules, units, totals), count_calls(signals)
        if is_new:
            open_root(frontier, totals, buffers.key[0], penalties)
            gather_at_root(partition, active[own], not sweeps)
            for slot in range(owners.size):
                owners[slot] = -1
        if _split_some(
            me,
            shard,
            frontier,
            features,
            workspace,
            owners,
            buffers,
            limits,
            penalties,
            sweeps,
            is_new,
        ):
            return True, units[:]
        nodes, n_rows = frontier.nodes[: frontier.sizes[0]], partition.rows.size
        share, n_shares = (0, 1) if buffers.is_by_rows else (me, len(buffers.partials))
        if sweeps:
            span = n_rows * share // n_shares, n_rows * (share + 1) // n_shares
            label_by_sweeping(
                shard.by_column, nodes, frontier.splits, shard.sweep, *span, leaves[own]
            )
        elif share == 0:
            label_rows(partition, nodes, leaves[own])
        is_new = barrier(signals, len(buffers.partials)) and me > 0 and stand_by(signals, n_calls)
        if not is_new:
            return False, units[:]


@step
def _split_some(
    me: int,
    shard: Shard,
    frontier: Frontier,
    features: Features,
    workspace: Workspace,
    owners: Array,
    buffers: SharedBuffers,
    limits: Limits,
    penalties: Penalties,
    sweeps: bool,
    is_at_root: bool,
) -> bool:
    """Make some splits, and return whether there are more to make."""
    partition, states, n_threads = shard.partition, frontier.states, len(buffers.partials)
    partials = buffers.partials if buffers.is_by_rows else buffers.partials[me : me + 1]
    for number in range(SPLITS_PER_CALL):
        parent, pair, n_new = S(0), (S(0), S(0)), 1
        if number or not is_at_root:
            parent = split_next(frontier, limits, penalties)
            if parent < 0:
                return False
            pair, n_new = smaller_first(frontier, parent, penalties), 2
        goes_on = worth_searching(frontier, pair, limits, penalties)
        if n_new == 2 and (goes_on or not sweeps):
            split_rows(shard.by_column, partition, parent, min(pair), frontier.splits[parent])
        if not goes_on:
            continue

        is_small = partition.rows[active_span(partition, parent)].size <= buffers.few_rows
        # The larger child is its parent less the smaller, if the parent is still in the cache.
        inherited = S(-1) if is_small else _slot_of(owners, parent)
        n_at_once = n_new if is_small or inherited >= 0 else 1
        for first in range(0, n_new, n_at_once):
            sums = buffers.cache[0][:0], buffers.cache[0][:0]
            if not is_small:
                node = pair[first]
                sums = buffers.cache[_take_slot(owners, frontier, node, inherited)], sums[1]
                if inherited >= 0:
                    sums, owners[inherited] = (sums[0], buffers.cache[inherited]), pair[1]
                rows = partition.rows[active_span(partition, node)]
                add_rows(shard.by_row, rows, shard.pairs, shard.tile, buffers.partials[me])
                if buffers.is_by_rows and not barrier(buffers.signals, n_threads):
                    return False
                merge(partials, features, states[node], *sums)
            candidates = buffers.candidates[count_barriers(buffers.signals, n_threads) & 1]
            for k in range(n_at_once):
                node, best = pair[first + k], candidates[k, me]
                rows = partition.rows[active_span(partition, node)]
                search(sums[k], rows, features, frontier, node, limits, penalties, workspace, best)
            if not barrier(buffers.signals, n_threads):
                return False
            for k in range(n_at_once):
                adopt_best(frontier, pair[first + k], candidates[k])
    return True
