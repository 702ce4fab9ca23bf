"""The best split of sorted columns by the weights of classes."""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, Record, S, U, inline, kernel, step
from skensemble._runtime.vectors import lane
from skensemble._tree.histogram.cells import field, in_bin, reorder
from skensemble._tree.histogram.sorted_columns import (
    SortedColumns,
    accumulate,
)
from skensemble._tree.splitting.rules import (
    missing_go_left,
    sort_by_key,
    threshold_between,
    write_category_set,
)


class Problem(NamedTuple):
    """Integer class weights. Classes go two by two: class k is field k % 2 of pair k // 2."""

    pairs: Array
    totals: Array
    n_classes: int
    rivals: Array
    real: bool
    min_weight: float


class Workspace(NamedTuple):
    sums: Array
    ranked: Array
    bin_values: Array
    keys: Array
    order: Array
    best: Array
    left: Array  # The class weights left of the best split.


@inline
def _weight(sums: Array, b: int, k: int) -> int:
    return field(sums[U(k >> 1)], b, k & 1)


@inline
def _purity(sums: Array, split_bin: int, skip: int, problem: Problem) -> float:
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
    sums: Array, n_bins: int, skip: int, to_beat: float, problem: Problem
) -> tuple[float, int]:
    best, best_bin = -np.inf, 0
    if problem.n_classes != 2:
        for split_bin in range(1, n_bins):
            purity = _purity(sums, split_bin, skip, problem)
            if purity > best:
                best, best_bin = purity, split_bin
        return best, best_bin
    pair, total_a, total_b = sums[0], problem.totals[0], problem.totals[1]
    skip_a, skip_b = skip * pair[0].g, skip * pair[0].mass
    if not problem.real:  # Most columns cannot win, which a loop without branches shows.
        most = 0
        for split_bin in range(1, n_bins):
            a, b = pair[U(split_bin)].g - skip_a, pair[U(split_bin)].mass - skip_b
            most = max(most, max(a, b) + max(total_a - a, total_b - b))
        if most <= to_beat:
            return best, best_bin
    for split_bin in range(1, n_bins):
        a, b = pair[U(split_bin)].g - skip_a, pair[U(split_bin)].mass - skip_b
        if not problem.real:
            purity = float(max(a, b) + max(total_a - a, total_b - b))
        else:  # Σ √(W₊ W₋)
            purity = -np.sqrt(float(a) * b) - np.sqrt(float(total_a - a) * (total_b - b))
        if purity > best and min(a + b, total_a + total_b - a - b) >= problem.min_weight:
            best, best_bin = purity, split_bin
    return best, best_bin


@inline
def _total(sums: Array, b: int, n_classes: int) -> int:
    total = 0
    for k in range(n_classes):
        total += _weight(sums, b, k)
    return total


@inline
def _keep_left(
    sums: Array, split_bin: int, skip: int, problem: Problem, left: Array
) -> tuple[int, int]:
    """Note the class weights left of a split. Return their sum, and that of both sides."""
    left_weight = weight = 0
    for k in range(left.size):
        left[k] = _weight(sums, split_bin, k) - skip * _weight(sums, 0, k)
        left_weight, weight = left_weight + left[k], weight + problem.totals[k]
    return left_weight, weight


@inline
def _search_numbers(feature: int, n_bins: int, problem: Problem, work: Workspace) -> None:
    sums, best, n_classes = work.sums, work.best[0], problem.n_classes
    has_missing = _total(sums, 0, n_classes) > 0
    for missing_left in range(1 + has_missing):
        purity, split_bin = _best_threshold(sums, n_bins, 1 - missing_left, best.score, problem)
        if purity > best.score:
            weights = _keep_left(sums, split_bin, 1 - missing_left, problem, work.left)
            after = split_bin + 1
            while after < n_bins and _total(sums, after, n_classes) == _total(
                sums, split_bin, n_classes
            ):
                after += 1
            best.score, best.feature, best.split_bin = purity, feature, split_bin
            best.threshold = threshold_between(work.bin_values, split_bin, after, n_bins)
            best.missing_left = missing_go_left(has_missing, missing_left > 0, *weights)


@inline
def _search_categories(feature: int, n_bins: int, problem: Problem, work: Workspace) -> None:
    """If two classes are to be predicted, the best categories are a prefix by their ratio."""
    sums, ranked, order, best = work.sums, work.ranked, work.order, work.best[0]
    for pair in range(len(problem.rivals)):
        a, b, size = problem.rivals[pair, 0], problem.rivals[pair, 1], 0
        for category in range(n_bins):
            if _total(sums, category, problem.n_classes) > (
                _total(sums, category - 1, problem.n_classes) if category else 0
            ):
                first = lane(in_bin(sums[a >> 1], category), a & 1)
                second = lane(in_bin(sums[b >> 1], category), b & 1)
                work.keys[size], order[size] = (first - second) / max(first + second, 1), category
                size += 1
        sort_by_key(work.keys, order, size)
        for p in range(len(ranked)):
            reorder(sums[p], order[:size], ranked[p])
        purity, n_left = _best_threshold(ranked, size + 1, S(0), best.score, problem)
        if purity > best.score:
            weights = _keep_left(ranked, n_left, 0, problem, work.left)
            best.score, best.feature, best.split_bin = purity, feature, -1
            best.missing_left = write_category_set(
                best.categories, n_bins, order[:size], n_left, *weights
            )


@inline
def _begin(problem: Problem, work: Workspace, best: Record) -> float:
    """Start from the score of no split at all."""
    for p in range(len(work.ranked)):
        missing, whole = work.ranked[p, 0], work.ranked[p, 1]
        missing.g = missing.mass = 0
        whole.g, whole.mass = problem.totals[2 * p], problem.totals[2 * p + 1]
    pairs, totals, n_classes, rivals, real, _ = problem
    unlimited = Problem(pairs, totals, n_classes, rivals, real, 0.0)
    best.score, best.feature = _best_threshold(work.ranked, S(2), S(0), -np.inf, unlimited)[0], -1
    return best.score


@kernel
def search_columns(
    columns: SortedColumns, first: int, last: int, problem: Problem, work: Workspace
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
