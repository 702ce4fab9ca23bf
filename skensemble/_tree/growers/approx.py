"""Growth on candidate splits that a Hessian-weighted sketch proposes anew for each tree."""

import math

import numpy as np

from skensemble._data.bins import MAX_BINS, Bins, apply_bins
from skensemble._data.dataset import Binned, Dataset
from skensemble._data.sketch import merge, prune
from skensemble._runtime.jit import Array, S, U, kernel
from skensemble._runtime.threads import ThreadPool, even_slices
from skensemble._tree.growers.base import Grower, TreeParams
from skensemble._tree.growers.exact import ExactGrower, Proposal
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.fixed_point import Units
from skensemble._tree.histogram.sorted_columns import SortedColumns, accumulate, sort_columns

# Rows are sorted and summarised in blocks, whose Hessians fit in a core's cache.
ROWS_PER_BLOCK = 2**15
_BLOCK_SHARE = 1 / 8  # Of the allowed error, the part spent on the blocks' summaries.


class Sketcher:
    """Proposes bins with less than `eps` of a column's Hessian between neighbouring edges."""

    def __init__(self, dataset: Dataset, binned: Binned, eps: float, pool: ThreadPool) -> None:
        self.eps, self.fixed, self.pool = eps, binned.bins, pool
        self.parts = even_slices(len(dataset), -(-len(dataset) // ROWS_PER_BLOCK))
        self.blocks = [
            sort_columns(dataset.take(p).by_column().matrix, {}, pool) for p in self.parts
        ]
        per_block = min(math.ceil(1 / (eps * _BLOCK_SHARE)) + 1, ROWS_PER_BLOCK)
        room = sum(np.minimum(np.diff(block.starts) + 1, per_block) for block in self.blocks)
        self.starts = np.append(0, np.cumsum(room + 1))
        self.values, self.ranks = np.empty(self.starts[-1]), np.empty(self.starts[-1], np.int64)

    def propose(self, pairs: Array) -> Bins:
        categorical, fixed = self.fixed.categorical, self.fixed
        sizes = np.zeros(categorical.size, np.int64)
        summaries = self.values, self.ranks, self.starts, sizes
        masses = [int(pairs["mass"][part].sum()) for part in self.parts]

        def work(bounds: tuple[int, int]) -> None:
            room = max(ROWS_PER_BLOCK + 2, np.diff(self.starts).max())
            sums, values, kept = np.empty(room, CELL), np.empty(room), np.empty(room, np.int64)
            for part, block, mass in zip(self.parts, self.blocks, masses):
                mine = pairs[part]
                _add_block(block, *bounds, mine, mass, self.eps, *summaries, sums, values, kept)
            _finish(*bounds, self.eps, *summaries, kept)

        self.pool.each(work, self.blocks[0].share(self.pool.size))
        edges = [self.values[start : start + size] for start, size in zip(self.starts, sizes)]
        for column in np.flatnonzero(categorical):
            edges[column] = fixed.edges[fixed.starts[column] + 1 : fixed.starts[column + 1]]
        return Bins.of(edges, categorical)


@kernel
def _add_block(
    block: SortedColumns,
    first: int,
    last: int,
    pairs: Array,
    mass: int,
    eps: float,
    values: Array,
    ranks: Array,
    starts: Array,
    sizes: Array,
    sums: Array,
    bin_values: Array,
    kept: Array,
) -> None:
    """Summarise each column of a block, and merge that into the column's running summary."""
    for column in range(first, last):
        span = slice(block.starts[column], block.starts[column + 1])
        rows, totals = block.rows[span], (S(0), mass)
        n_bins = accumulate(rows, block.values[span], S(-1), pairs, totals, sums, bin_values)
        missing = sums[0].mass
        size = prune(sums[1:n_bins]["mass"], missing, eps * _BLOCK_SHARE * (mass - missing), kept)
        for k in range(size):
            bin_values[k], kept[k] = bin_values[U(kept[k] + 1)], sums[U(kept[k] + 1)].mass - missing
        start = starts[column]
        sizes[column] = merge(
            values[start:], ranks[start:], sizes[column], bin_values[:size], kept[:size]
        )


@kernel
def _finish(
    first: int,
    last: int,
    eps: float,
    values: Array,
    ranks: Array,
    starts: Array,
    sizes: Array,
    kept: Array,
) -> None:
    """Prune each summary down to bin edges."""
    for column in range(first, last):
        start, size = starts[column], sizes[column]
        if size:
            gap = eps * (1 - _BLOCK_SHARE) * ranks[start + size - 1]
            size = prune(ranks[start : start + size], S(0), gap, kept)
        for k in range(size):
            values[start + k] = values[start + kept[k]]
        sizes[column] = max(size, 1)
        values[start + sizes[column] - 1] = np.inf


class _Rebinning(HistogramGrower):
    sketcher: Sketcher

    def _grow(self, derivatives: Array, active: Array, key: int, leaves: Array) -> Units:
        derivatives = derivatives.copy()  # They may be in the memory of the pairs.
        self.quantize(derivatives, active)
        bins, matrix = self.sketcher.propose(self.pairs), self.dataset.matrix
        self.load(Binned(bins, matrix, apply_bins(matrix, bins, self.pool)[0]))
        return super()._grow(derivatives, active, key, leaves)


def global_grower(
    dataset: Dataset, binned: Binned, params: TreeParams, eps: float, pool: ThreadPool
) -> Grower:
    """Grow from histograms if the candidates fit a byte, and otherwise from sorted columns."""
    sketcher = Sketcher(dataset, binned, eps, pool)
    if 1 / (eps * (1 - _BLOCK_SHARE)) + 1 <= MAX_BINS:
        grower = _Rebinning(dataset, binned, params, pool)
        grower.sketcher = sketcher
        return grower

    def propose(pairs: Array) -> Proposal:
        bins = sketcher.propose(pairs)
        return Proposal(bins.edges, bins.starts)

    return ExactGrower(dataset, binned, params, pool, propose)


def local_grower(
    dataset: Dataset, binned: Binned, params: TreeParams, eps: float, pool: ThreadPool
) -> Grower:
    """A node's sorted column is its exact summary, so the grower need only prune that."""
    return ExactGrower(dataset, binned, params, pool, lambda pairs: Proposal(eps=eps))
