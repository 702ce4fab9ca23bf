"""Growth from histograms, with a range of features per thread to search.

A tall table is shared out by rows. For each new node, every thread adds its own rows into a
histogram. After a barrier, each merges and searches its own features. Where merging would cost
more than it saves, every thread holds all rows but only its own features, and needs no barrier
for that; it also searches small nodes straight from their rows. Either way the threads compare
their best splits after another barrier.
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
from skensemble._tree.growers.layout import Layout
from skensemble._tree.growers.node_search import Features, Workspace, merge, search
from skensemble._tree.histogram.bundles import SPARE_CELLS, Unbundling
from skensemble._tree.histogram.cells import (
    add_up,
    is_wide,
    zeroed_cells,
)
from skensemble._tree.histogram.fixed_point import Rounding, Units, quantize, totals_of, units_of
from skensemble._tree.histogram.labels import label_by_sweeping, pays_to_sweep
from skensemble._tree.histogram.shard import (
    Shard,
    active_span,
    add_rows,
    gather_at_root,
    label_rows,
    split_rows,
)
from skensemble._tree.splitting.gradient import (
    Penalties,
    Rules,
    penalties_for,
    split_type,
)

CACHE_BYTES = 2**29
_MAX_SLOTS = 512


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
        self.dataset, self.layout = dataset, Layout.choose(dataset, binned, params, pool.size)
        super().__init__(
            params, len(dataset), dataset.matrix.n_columns, self.layout.n_threads, pool
        )
        self._kernel: Any = None
        self.load(binned)

    def load(self, binned: Binned) -> None:
        """Lay the rows out, and make room for their histograms."""
        layout, n_cells, cell = self.layout, binned.bins.edges.size, self.params.cell
        self.parts = layout.lay_out(self.dataset, binned, self.pairs, self.pool)
        plans = [part.shard.by_row.unbundling for part in self.parts]
        n_summed = max(n_cells + SPARE_CELLS, *(plan.last for plan in plans))
        limits = self.limits  # Depth first, only the leaves beside one branch wait.
        n_waiting = limits.max_leaves if limits.best_first else limits.max_depth + 1
        n_slots = max(
            2,
            min(n_waiting, layout.max_leaves, _MAX_SLOTS, CACHE_BYTES // (cell.itemsize * n_cells)),
        )
        few_rows = _count_few_rows(self.parts[0].features, self.limits, plans)
        self.buffers = SharedBuffers(
            zeroed_cells(
                layout.n_threads, n_summed + -n_summed % 4, cell=cell
            ),  # Whole cache lines.
            zeroed_cells(n_slots, n_cells + -n_cells % 4, cell=cell),
            np.empty((2, 2, layout.n_threads), split_type(cell)),
            np.empty(1, np.int64),
            self.pool.signals,
            layout.is_by_rows,
            few_rows if layout.reads_rows else -1.0,
        )
        self._owners = [np.empty(n_slots, np.int64) for _ in self.parts]
        self._given: tuple[Any, ...] = (None,)

    def _grow(self, derivatives: Array, active: Array, key: int, leaves: Array) -> Units:
        self.buffers.key[0], given = key, (derivatives, active, leaves)
        if not all(map(operator.is_, given, self._given)):
            shared = self.buffers, self.rounding, self.limits, self.rules
            rows = derivatives.ravel(), active, leaves
            self._arguments = [
                (me, *part, self.frontiers[me], self._owners[me], *shared, *rows)
                for me, part in enumerate(self.parts)
            ]
            self._given = given
            self._kernel = self._kernel or specialised(_grow_trees, *self._arguments[0], True)
        return self.pool.lead(self._work, self._arguments)

    def _work(self, arguments: tuple[Any, ...]) -> Units:
        has_more, units = self._kernel(*arguments, True)
        while has_more:
            has_more, units = self._kernel(*arguments, False)
        return Units(*units)


def _count_few_rows(features: Features, limits: Limits, plans: list[Unbundling]) -> float:
    """Return the size of node below which it does not pay to keep histograms.

    Those spare most rows, by subtraction, but cover all features and not only the drawn ones. The
    factors are measured costs, in cycles per feature.
    """
    if not (sizes := np.diff(features.starts)[features.needs_histogram]).size:
        return math.inf
    share = limits.per_node / features.categorical.size
    unbundling = sum(plan.sources.size for plan in plans) / sizes.size
    per_node, saved_per_row = sizes.mean() * (2.5 - 2 * share) + 20 + unbundling, 2.2 * share - 0.35
    return float(per_node) / max(saved_per_row, 1e-9)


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
    first_row: int,
    shard: Shard,
    features: Features,
    workspace: Workspace,
    frontier: Frontier,
    owners: Array,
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
            if is_wide(frontier.states[0]):
                add_up(rounding.wide_totals, frontier.states[0])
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
