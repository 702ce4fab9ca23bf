"""A quick ranking of features in a forest's tiny nodes, eight at a time and without a branch.

Among so few rows it is cheapest to try each row's bin as the threshold, and compare all with it.
Only the winning feature then needs the full search.
"""

from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, U, inline
from skensemble._runtime.vectors import filled, load, store, where
from skensemble._tree.histogram.binned_rows import ByColumn, locate_column

MAX_ROWS = 32
_LANES = 8


class Screen(NamedTuple):
    bins: Array  # Of each row, for eight features.
    targets: Array
    weights: Array
    scores: Array
    wanted: Array  # Whether each drawn feature needs the full search.

    @classmethod
    def of(cls, n_drawn: int) -> "Screen":
        bins, scores = np.ones(MAX_ROWS * _LANES), np.empty(n_drawn + _LANES)
        return cls(bins, np.empty(MAX_ROWS), np.empty(MAX_ROWS), scores, np.empty(n_drawn, bool))


@inline
def screen_features(
    columns: ByColumn,
    rows: Array,
    pairs: Array,
    features: Array,
    categorical: Array,
    screen: Screen,
) -> None:
    """Mark the best plain feature, and all that have categories or missing values, as wanted."""
    bins, targets, weights, scores, wanted = screen
    target = weight = 0.0
    for k in range(rows.size):
        targets[k], weights[k] = pairs[k].g, pairs[k].mass
        target, weight = target + targets[k], weight + weights[k]
    for first in range(0, features.size, _LANES):
        for lane in range(min(_LANES, features.size - first)):
            feature = features[first + lane]
            column, lowest = columns.dense[locate_column(columns, feature, rows) :], np.uint8(1)
            for k in range(rows.size):
                bins[U(k * _LANES + lane)] = column[rows[k]]
                lowest = min(lowest, column[rows[k]])
            wanted[first + lane] = categorical[feature] | (lowest == 0)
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
