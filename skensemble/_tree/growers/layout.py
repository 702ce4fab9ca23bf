"""How the histogram grower shares a table among its threads, and which copies of the bins it keeps.

None of these choices changes a tree.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool, even_slices
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.node_search import Features, Workspace
from skensemble._tree.histogram.binned_rows import ByColumn, ByRow
from skensemble._tree.histogram.bundles import MAX_COMBINATIONS, RowFormat
from skensemble._tree.histogram.drawn_columns import DenseRows
from skensemble._tree.histogram.labels import Sweep
from skensemble._tree.histogram.shard import RowPartition, Shard, Tile

MIN_WORK_PER_THREAD = 150_000  # In cell updates per tree. Less does not repay waking a thread.
#: With fewer threads, random thresholds are quicker on one, which needs no histogram for them.
MIN_THREADS_IF_RANDOM = 4
#: A table is tall if a tree moves this many rows for each bin that it searches.
TALL = 1
MIN_ROWS_TO_BUNDLE = 2000
#: A larger table keeps a single copy of its bins.
MAX_COPIED_CELLS = 2**27


class Part(NamedTuple):
    """What one thread holds."""

    first_row: int
    shard: Shard
    features: Features
    workspace: Workspace


@dataclass(frozen=True)
class Layout:
    n_threads: int
    max_leaves: int
    is_by_rows: bool  # Otherwise each thread has all rows, and its own columns.
    is_huge: bool
    is_bundled: bool
    reads_rows: bool  # Whether a search can do without histograms,
    cuts_rows: bool  # and whether it does for random thresholds.

    @classmethod
    def choose(cls, dataset: Dataset, binned: Binned, params: TreeParams, n_cores: int) -> Self:
        n_rows, n_features, is_dense = (
            len(dataset),
            dataset.matrix.n_columns,
            not dataset.matrix.is_sparse,
        )
        max_leaves = params.limits(n_rows, n_features).max_leaves
        depth, n_searched = max_leaves.bit_length(), binned.bins.edges.size * max_leaves
        work = dataset.n_cells * depth // 2 + 3 * n_searched
        n_threads = max(1, min(n_cores, work // MIN_WORK_PER_THREAD))
        is_huge = is_dense and dataset.n_cells > MAX_COPIED_CELLS
        may_cut = params.random_thresholds and is_dense and not is_huge
        n_threads = 1 if may_cut and n_threads < MIN_THREADS_IF_RANDOM else n_threads
        is_tall = n_rows * depth > TALL * n_searched or n_features < 2 * n_threads
        is_by_rows = is_tall and n_threads > 1
        is_bundled = is_dense and not is_huge and n_rows >= MIN_ROWS_TO_BUNDLE
        reads_rows = is_dense and not is_by_rows
        return cls(
            n_threads,
            max_leaves,
            is_by_rows,
            is_huge,
            is_bundled,
            reads_rows,
            reads_rows and may_cut,
        )

    def lay_out(
        self, dataset: Dataset, binned: Binned, pairs: Array, pool: ThreadPool
    ) -> list[Part]:
        features = Features.shared(binned.bins, self.n_threads, self.cuts_rows)
        shares_columns = self.n_threads > 1 and not self.is_by_rows
        shared = ByColumn.of(binned, dataset.rows) if shares_columns else None
        n_columns, spans = dataset.matrix.n_columns, even_slices(len(dataset), self.n_threads)

        def make_part(me: int) -> Part:
            span, own = spans[me] if self.is_by_rows else slice(0, None), features[me]
            rows = dataset.rows[span]
            columns = np.arange(own.first, own.last) if shared else np.arange(n_columns)
            by_row, table = self._by_row(binned, rows, columns, own.needs_histogram[columns])
            if shared:
                by_column = shared.for_another_thread()
            else:
                by_column = ByColumn.within(by_row) if self.is_huge else ByColumn.of(binned, rows)
            partition = RowPartition.of(rows.size, 2 * self.max_leaves - 1)
            shard = Shard(
                by_row,
                by_column,
                partition,
                pairs[span],
                Tile.of(by_row, pairs.dtype),
                Sweep.of(n_columns),
            )
            return Part(
                span.start, shard, own, Workspace.of(own, table._replace(pairs=pairs[span]))
            )

        parts = pool.each(make_part, range(self.n_threads))
        if self.is_huge:
            binned.free()
        return parts

    def _by_row(
        self, binned: Binned, rows: Array, columns: Array, in_full: Array
    ) -> tuple[ByRow, DenseRows]:
        """Return the rows as histograms read them, and as a search does. They may be one copy."""
        row_format = RowFormat.of(binned.bins, columns[in_full], MAX_COMBINATIONS * self.is_bundled)
        by_row = plain = ByRow.of(binned, rows, row_format)
        if not self.reads_rows:
            return by_row, DenseRows()
        order = np.argsort(
            in_full, kind="stable"
        )  # Columns that are cut at random go side by side.
        if by_row.unbundling.targets.size or not in_full.all():
            plain = ByRow.of(binned, rows, RowFormat.of(binned.bins, columns[order]))
        return by_row, DenseRows(plain.words.view(np.uint8), plain.offsets.size, np.argsort(order))
