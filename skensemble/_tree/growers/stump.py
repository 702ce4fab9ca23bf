"""The best one-split classifier for weighted rows, over all exact thresholds."""

import itertools

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array, S, U, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import NODE, Trees
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.fixed_point import unit_for
from skensemble._tree.histogram.sorted_columns import (
    sort_columns,
)
from skensemble._tree.splitting.gradient import SPLIT
from skensemble._tree.splitting.stump import Problem, Workspace, search_columns

# Categories are divided between every two classes, up to this many of the heaviest.
_MAX_RIVAL_CLASSES = 32
_MIN_VALUES_PER_THREAD = 50_000


class StumpGrower:
    def __init__(
        self, dataset: Dataset, n_categories: dict[int, int], n_classes: int, pool: ThreadPool
    ) -> None:
        self.y, self.n_classes, self.pool = dataset.y, n_classes, pool
        self.columns = sort_columns(dataset.by_column().matrix, n_categories, pool)
        n_threads = max(1, min(pool.size, self.columns.rows.size // _MIN_VALUES_PER_THREAD))
        self.shares = self.columns.share(n_threads)
        n_pairs, max_bins = (n_classes + 1) // 2, self.columns.max_bins
        self.pairs = np.zeros((n_pairs, len(dataset)), CELL)
        self.workspaces = [
            Workspace(
                np.empty((n_pairs, max_bins), CELL),
                np.empty((n_pairs, 257), CELL),
                np.empty(max_bins),
                np.empty(256),
                np.empty(256, np.int64),
                np.zeros(1, SPLIT),
                np.zeros(n_classes, np.int64),
            )
            for _ in self.shares
        ]

    def grow(self, weight: Array, real: bool = False, min_share: float = 0.0) -> Trees:
        """Return a stump whose values are class weights; a lone leaf if no split is better.

        It has the least weighted error. If `real`, it has the least exponential loss; or with more
        classes the least Gini impurity, as that loss would only ever rule out absent classes.
        """
        unit = unit_for(weight.max(), weight.size, spare_bits=10)  # Sums stay exact as floats.
        totals = np.zeros(2 * len(self.pairs), np.int64)
        _write_pairs(weight, 1 / unit, self.y, self.pairs, totals)
        heaviest = np.sort(
            np.argsort(-totals[: self.n_classes], kind="stable")[:_MAX_RIVAL_CLASSES]
        )
        rivals = np.array(list(itertools.combinations(heaviest, 2)), np.int64).reshape(-1, 2)
        problem = Problem(
            self.pairs, totals, self.n_classes, rivals, real, float(min_share) * totals.sum()
        )

        def work(me: int) -> float:
            return search_columns(self.columns, *self.shares[me], problem, self.workspaces[me])

        gains = self.pool.together(work, range(len(self.shares)))
        found = self.workspaces[int(np.argmax(gains))]
        split, totals = found.best[0], totals[: self.n_classes]
        size = 3 if split["feature"] >= 0 else 1
        nodes = np.zeros(size, NODE)
        category_set = 0 if split["split_bin"] < 0 else -1
        nodes[0] = (
            split["threshold"],
            split["feature"],
            size // 3,
            category_set,
            split["missing_left"],
        )
        values = np.array([totals, found.left, totals - found.left][:size]) * unit
        gain = np.full(size, max(gains) * unit)
        return Trees.one(nodes, values, values.sum(axis=1), gain, found.best["categories"])


@kernel
def _write_pairs(weight: Array, scale: float, y: Array, pairs: Array, totals: Array) -> None:
    for row in range(y.size):
        mass = max(S(weight[row] * scale), 1)
        pair, is_odd = pairs[U(y[row] >> 1), U(row)], y[row] & 1
        pair.g, pair.mass = mass * (1 - is_odd), mass * is_odd
        totals[U(y[row])] += mass
