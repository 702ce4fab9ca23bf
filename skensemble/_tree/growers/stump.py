"""The best one-split classifier for weighted rows, over all exact thresholds."""

import itertools
from typing import NamedTuple

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array, Record, S, U, inline, kernel, step
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import NODE, Trees
from skensemble._tree.histogram.fixed_point import unit_for
from skensemble._tree.histogram.sorted_columns import (
    SortedColumns,
    accumulate,
    sort_columns,
    threshold_between,
)
from skensemble._tree.splitting.gradient import SPLIT, in_bin, sort_by_key, write_category_set

# Levels are divided between every two classes, up to this many of the heaviest.
_MAX_RIVAL_CLASSES = 32
_MIN_VALUES_PER_THREAD = 50_000


class _Problem(NamedTuple):
    """Integer class weights. Classes go two by two: class k is lane k % 2 of pair k // 2."""

    pairs: Array
    totals: Array
    n_classes: int
    rivals: Array
    real: bool
    min_weight: float


class _Workspace(NamedTuple):
    sums: Array
    ranked: Array
    bin_values: Array
    keys: Array
    order: Array
    best: Array
    left: Array  # The class weights left of the best split.


class StumpGrower:
    def __init__(
        self, dataset: Dataset, n_categories: dict[int, int], n_classes: int, pool: ThreadPool
    ) -> None:
        self.y, self.n_classes, self.pool = dataset.y, n_classes, pool
        self.columns = sort_columns(dataset.by_column().matrix, n_categories, pool)
        n_threads = max(1, min(pool.size, self.columns.rows.size // _MIN_VALUES_PER_THREAD))
        self.shares = self.columns.share(n_threads)
        n_pairs, max_bins = (n_classes + 1) // 2, self.columns.max_bins
        self.pairs = np.zeros((n_pairs, 2 * len(dataset)), np.int64)
        self.workspaces = [
            _Workspace(
                np.empty((n_pairs, 2 * max_bins), np.int64),
                np.empty((n_pairs, 2 * 257), np.int64),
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
        _spread(weight, 1 / unit, self.y, self.pairs, totals)
        heaviest = np.sort(
            np.argsort(-totals[: self.n_classes], kind="stable")[:_MAX_RIVAL_CLASSES]
        )
        rivals = np.array(list(itertools.combinations(heaviest, 2)), np.int64).reshape(-1, 2)
        problem = _Problem(
            self.pairs, totals, self.n_classes, rivals, real, float(min_share) * totals.sum()
        )

        def work(me: int) -> float:
            return _search(self.columns, *self.shares[me], problem, self.workspaces[me])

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
def _spread(weight: Array, scale: float, y: Array, pairs: Array, totals: Array) -> None:
    for row in range(y.size):
        mass = max(S(weight[row] * scale), 1)
        pairs[U(y[row] >> 1), U(2 * row + (y[row] & 1))] = mass
        totals[U(y[row])] += mass


@inline
def _weight(sums: Array, b: int, k: int) -> int:
    return sums[U(k >> 1), U(2 * b + (k & 1))]


@inline
def _purity(sums: Array, split_bin: int, skip: int, problem: _Problem) -> float:
    """Score the split after bin `split_bin`, where `skip` sends the missing values right."""
    most_left = most_right = all_left = all_right = 0
    squares_left = squares_right = 0.0
    for k in range(problem.n_classes):
        left = _weight(sums, split_bin, k) - skip * _weight(sums, 0, k)
        right = problem.totals[k] - left
        most_left, most_right = max(most_left, left), max(most_right, right)
        all_left, all_right = all_left + left, all_right + right
        squares_left += float(left) * left
        squares_right += float(right) * right
    if min(all_left, all_right) < problem.min_weight:
        return -np.inf
    if problem.real:
        return squares_left / max(all_left, 1) + squares_right / max(all_right, 1)
    return float(most_left + most_right)


@step
def _best_threshold(
    sums: Array, n_bins: int, skip: int, to_beat: float, problem: _Problem
) -> tuple[float, int]:
    best, best_cut = -np.inf, 0
    if problem.n_classes != 2:
        for split_bin in range(1, n_bins):
            purity = _purity(sums, split_bin, skip, problem)
            if purity > best:
                best, best_cut = purity, split_bin
        return best, best_cut
    pair, total_a, total_b = sums[0], problem.totals[0], problem.totals[1]
    skip_a, skip_b = skip * pair[0], skip * pair[1]
    if not problem.real:  # Most columns cannot win, which a loop without branches shows.
        most = 0
        for split_bin in range(1, n_bins):
            a, b = pair[U(2 * split_bin)] - skip_a, pair[U(2 * split_bin + 1)] - skip_b
            most = max(most, max(a, b) + max(total_a - a, total_b - b))
        if most <= to_beat:
            return best, best_cut
    for split_bin in range(1, n_bins):
        a, b = pair[U(2 * split_bin)] - skip_a, pair[U(2 * split_bin + 1)] - skip_b
        if not problem.real:
            purity = float(max(a, b) + max(total_a - a, total_b - b))
        else:  # Σ √(W₊ W₋)
            purity = -np.sqrt(float(a) * b) - np.sqrt(float(total_a - a) * (total_b - b))
        if purity > best and min(a + b, total_a + total_b - a - b) >= problem.min_weight:
            best, best_cut = purity, split_bin
    return best, best_cut


@inline
def _total(sums: Array, b: int, n_classes: int) -> int:
    total = 0
    for k in range(n_classes):
        total += _weight(sums, b, k)
    return total


@inline
def _keep_left(sums: Array, split_bin: int, skip: int, problem: _Problem, left: Array) -> bool:
    """Note the class weights left of a cut, and return whether that side is the heavier."""
    balance = 0
    for k in range(left.size):
        left[k] = _weight(sums, split_bin, k) - skip * _weight(sums, 0, k)
        balance += 2 * left[k] - problem.totals[k]
    return balance >= 0


@inline
def _search_numbers(feature: int, n_bins: int, problem: _Problem, work: _Workspace) -> None:
    sums, best, n_classes = work.sums, work.best[0], problem.n_classes
    has_missing = _total(sums, 0, n_classes) > 0
    for missing_left in range(1 + has_missing):
        purity, split_bin = _best_threshold(sums, n_bins, 1 - missing_left, best.score, problem)
        if purity > best.score:
            heavier = _keep_left(sums, split_bin, 1 - missing_left, problem, work.left)
            after = split_bin + 1
            while after < n_bins and _total(sums, after, n_classes) == _total(
                sums, split_bin, n_classes
            ):
                after += 1
            best.score, best.feature, best.split_bin = purity, feature, split_bin
            best.threshold = threshold_between(work.bin_values, split_bin, after, n_bins)
            best.missing_left = missing_left if has_missing else heavier


@inline
def _search_categories(feature: int, n_bins: int, problem: _Problem, work: _Workspace) -> None:
    """If two classes are to be predicted, the best levels are a prefix in order of their ratio."""
    sums, ranked, order, best = work.sums, work.ranked, work.order, work.best[0]
    for pair in range(len(problem.rivals)):
        a, b, size = problem.rivals[pair, 0], problem.rivals[pair, 1], 0
        for category in range(n_bins):
            if _total(sums, category, problem.n_classes) > (
                _total(sums, category - 1, problem.n_classes) if category else 0
            ):
                first = in_bin(sums[a >> 1], 2 * category + (a & 1))
                second = in_bin(sums[b >> 1], 2 * category + (b & 1))
                work.keys[size], order[size] = (first - second) / max(first + second, 1), category
                size += 1
        sort_by_key(work.keys, order, size)
        for p in range(len(ranked)):
            ranked[p, 0] = ranked[p, 1] = 0
            for cell in range(2 * size):
                added = in_bin(sums[p], 2 * order[cell >> 1] + (cell & 1))
                ranked[p, cell + 2] = ranked[p, cell] + added
        purity, n_left = _best_threshold(ranked, size + 1, S(0), best.score, problem)
        if purity > best.score:
            heavier = _keep_left(ranked, n_left, 0, problem, work.left)
            best.score, best.feature, best.split_bin = purity, feature, -1
            best.missing_left = write_category_set(
                best.categories, n_bins, order[:size], n_left, heavier
            )


@inline
def _begin(problem: _Problem, work: _Workspace, best: Record) -> float:
    """Start from the score of no split at all."""
    for k in range(problem.totals.size):
        work.ranked[k >> 1, k & 1], work.ranked[k >> 1, 2 + (k & 1)] = 0, problem.totals[k]
    pairs, totals, n_classes, rivals, real, _ = problem
    unlimited = _Problem(pairs, totals, n_classes, rivals, real, 0.0)
    best.score, best.feature = _best_threshold(work.ranked, S(2), S(0), -np.inf, unlimited)[0], -1
    return best.score


@kernel
def _search(
    columns: SortedColumns, first: int, last: int, problem: _Problem, work: _Workspace
) -> float:
    unsplit = _begin(problem, work, work.best[0])
    for feature in range(first, last):
        start, stop = columns.starts[feature], columns.starts[feature + 1]
        rows, values = columns.rows[start:stop], columns.values[start:stop]
        n_categories, n_bins = columns.n_categories[feature], 0
        for p in range(len(problem.pairs)):
            pairs, totals = problem.pairs[p], (problem.totals[2 * p], problem.totals[2 * p + 1])
            n_bins = accumulate(
                rows, values, n_categories, pairs, totals, work.sums[p], work.bin_values
            )
        if n_categories >= 0:
            _search_categories(feature, n_bins, problem, work)
        else:
            _search_numbers(feature, n_bins, problem, work)
    return work.best[0].score - unsplit
