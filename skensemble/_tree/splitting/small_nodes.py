"""A quick ranking of features in a forest's tiny nodes, eight at a time and without a branch.

Among so few rows it is cheapest to try each row's bin as the threshold, and compare all with it.
Only the winning feature then needs the full search.
"""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, U, inline, on_demand
from skensemble._runtime.vectors import filled, load, store, where
from skensemble._tree.histogram.binned_rows import ByColumn, locate_column
from skensemble._tree.splitting.several_targets import TargetSums, multiply_rows

MAX_ROWS = 32
_LANES = 8


class Screen(NamedTuple):
    bins: Array  # Of each row, for eight features.
    targets: Array
    weights: Array
    scores: Array
    wanted: Array  # Whether each drawn feature needs the full search.
    products: Array  # Of several targets: the dot product of each two rows.
    parts: Array  # And what each row adds to |S_L|² when it joins the rows before it.

    @classmethod
    def of(cls, n_drawn: int) -> "Screen":
        bins, scores = np.ones(MAX_ROWS * _LANES), np.empty(n_drawn + _LANES)
        several = np.empty((MAX_ROWS, MAX_ROWS)), np.empty(MAX_ROWS * _LANES)
        return cls(
            bins, np.empty(MAX_ROWS), np.empty(MAX_ROWS), scores, np.empty(n_drawn, bool), *several
        )


@inline
def screen_features(
    columns: ByColumn,
    rows: Array,
    pairs: Array,
    features: Array,
    categorical: Array,
    several: TargetSums,
    screen: Screen,
) -> None:
    """Mark the best plain feature, and all that have categories or missing values, as wanted."""
    bins, targets, weights, scores, wanted, products, _ = screen
    target = weight = 0.0
    for k in range(rows.size):
        targets[k], weights[k] = pairs[k].g, pairs[k].mass
        target, weight = target + targets[k], weight + weights[k]
    if several.n_targets > 1:
        multiply_rows(several, rows.size, products)
    for first in range(0, features.size, _LANES):
        for lane in range(min(_LANES, features.size - first)):
            feature = features[first + lane]
            column, lowest = columns.dense[locate_column(columns, feature, rows) :], np.uint8(1)
            for k in range(rows.size):
                bins[U(k * _LANES + lane)] = column[rows[k]]
                lowest = min(lowest, column[rows[k]])
            wanted[first + lane] = categorical[feature] | (lowest == 0)
        if several.n_targets > 1:
            _score_several(screen, rows.size, weight, first)
        else:
            store(scores, first, _best_scores(bins, targets, weights, rows.size, target, weight))
    winner, best = 0, -1.0
    for k in range(features.size):
        is_better = (scores[k] > best) & ~wanted[k]
        winner, best = where(is_better, k, winner), where(is_better, scores[k], best)
    wanted[winner] = True


@inline
def _best_scores(
    bins: Array, targets: Array, weights: Array, size: int, target: float, weight: float
) -> Array:
    nothing = filled(load(bins, 0, _LANES), 0)
    best = nothing - 1
    for i in range(size):
        split_bin, sl, wl = load(bins, i * _LANES, _LANES), nothing, nothing
        for j in range(size):
            is_left = load(bins, j * _LANES, _LANES) <= split_bin
            sl, wl = sl + where(is_left, targets[j], 0), wl + where(is_left, weights[j], 0)
        # With every row on the left, the sums are the totals to the bit, and nothing is left over.
        sr, wr = filled(sl, target) - sl, filled(wl, weight) - wl
        score = (sl * sl * wr + sr * sr * wl) / (wl * wr)
        best = where((score > best) & (wr > 0), score, best)
    return best


@on_demand
def _score_several(screen: Screen, size: int, weight: float, first: int) -> None:
    """As `_best_scores`, in a time that does not grow with the number of targets."""
    bins, _, weights, scores, _, products, parts = screen
    nothing = filled(load(bins, 0, _LANES), 0)
    for i in range(size):
        own, part = load(bins, i * _LANES, _LANES), nothing
        for j in range(size):  # Of two rows in one bin, the earlier comes first.
            part = part + where(
                load(bins, j * _LANES, _LANES) < own + 0.5 * (j < i), products[i, j], 0
            )
        store(parts, i * _LANES, part * 2 + products[i, i])
    best = nothing - 1
    for i in range(size):
        split_bin, square, wl = load(bins, i * _LANES, _LANES), nothing, nothing
        for j in range(size):
            is_left = load(bins, j * _LANES, _LANES) <= split_bin
            square = square + where(is_left, load(parts, j * _LANES, _LANES), 0)
            wl = wl + where(is_left, weights[j], 0)
        wr = filled(wl, weight) - wl
        score = where(wr > 0, square / (wl * wr), -1)
        best = where(score > best, score, best)
    store(scores, first, best)
