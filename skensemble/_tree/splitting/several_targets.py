"""The scores of a forest's splits for several targets: the sum of each one's fall in impurity.

A node's targets are first centred. The right child's sums are then minus the left's, and the fall
in squared error is |S_L|² (1 / W_L + 1 / W_R). Each row's targets lie in vectors of `LANES`.
"""

from typing import NamedTuple, Self

import numpy as np

from skensemble._runtime.jit import Array, U, inline, on_demand
from skensemble._runtime.vectors import aligned_zeros, filled, load, store, sum_lanes

LANES = 8


class TargetSums(NamedTuple):
    """With one target, there are no `bands` of lanes."""

    n_targets: int
    bands: Array  # Band × row × lane.
    means: Array  # Of the current node.
    centred: Array  # The weighted targets of its rows, in their order.
    by_bin: Array
    scores: Array  # Of each prefix of the bins.

    @classmethod
    def of(cls, bands: Array, n_targets: int, n_bins: int) -> Self:
        centred, by_bin = (
            aligned_zeros((len(bands), n, LANES), float) for n in (bands.shape[1], n_bins)
        )
        return cls(
            n_targets, bands, np.empty(len(bands) * LANES), centred, by_bin, np.empty(n_bins)
        )


def in_bands(targets: Array) -> Array:
    padded = np.pad(targets, ((0, 0), (0, -targets.shape[1] % LANES)))
    return np.ascontiguousarray(padded.reshape(len(padded), -1, LANES).swapaxes(0, 1), float)


@on_demand
def centre(rows: Array, pairs: Array, count_bits: int, sums: TargetSums, means: Array) -> None:
    """Begin a node, whose rows have the masses in `pairs`, and write its `means`."""
    for band in range(len(sums.bands)):
        targets, centred = sums.bands[band], sums.centred[band]
        total, weight = filled(load(targets, 0, LANES), 0), 0.0
        for k in range(rows.size):
            own = float(pairs[k].mass >> count_bits)
            total, weight = total + load(targets, rows[k] * LANES, LANES) * own, weight + own
        mean = total / weight
        store(sums.means, band * LANES, mean)
        for k in range(rows.size):
            own = float(pairs[k].mass >> count_bits)
            store(centred, k * LANES, (load(targets, rows[k] * LANES, LANES) - mean) * own)
    for target in range(means.size):
        means[target] = sums.means[target]


@inline
def add_by_bin(column: Array, rows: Array, sums: TargetSums) -> None:
    for band in range(len(sums.bands)):
        by_bin, centred = sums.by_bin[band], sums.centred[band]
        for k in range(rows.size):
            at = column[rows[k]] * LANES
            store(by_bin, at, load(by_bin, at, LANES) + load(centred, k * LANES, LANES))


@inline
def clear_bins(bins: Array, sums: TargetSums) -> None:
    for band in range(len(sums.bands)):
        for b in bins:
            store(sums.by_bin[band], b * LANES, filled(load(sums.means, 0, LANES), 0))


@inline
def sum_in_bin(sums: TargetSums, b: int, target: int) -> float:
    return sums.by_bin[target // LANES, b, target % LANES]


@inline
def square_prefixes(order: Array, sums: TargetSums) -> None:
    """Write |S_L|² for each prefix of the bins in `order`."""
    for band in range(len(sums.bands)):
        left = filled(load(sums.means, 0, LANES), 0)
        for k in range(order.size - 1):
            left = left + load(sums.by_bin[band], order[k] * LANES, LANES)
            sums.scores[U(k)] = sum_lanes(left * left) + (sums.scores[U(k)] if band else 0.0)


@on_demand
def multiply_rows(sums: TargetSums, size: int, products: Array) -> None:
    """Write the dot product of each two of the node's rows."""
    for i in range(size):
        for j in range(i + 1):
            total = filled(load(sums.means, 0, LANES), 0)
            for band in range(len(sums.bands)):
                centred = sums.centred[band]
                total = total + load(centred, i * LANES, LANES) * load(centred, j * LANES, LANES)
            products[i, j] = products[j, i] = sum_lanes(total)


@on_demand
def entropy_prefixes(
    order: Array, pairs: Array, count_bits: int, total: float, sums: TargetSums
) -> None:
    """Write the fall in the labels' entropy for each prefix, where the node weighs `total`."""
    for target in range(sums.n_targets):
        mean, left, weight = sums.means[target], 0.0, 0.0
        for k in range(order.size - 1):
            left += sum_in_bin(sums, order[k], target)
            weight += pairs[order[k]].mass >> count_bits
            rest = total - weight
            fall = total * _entropy(mean) - weight * _entropy(mean + left / weight)
            fall -= rest * _entropy(mean - left / rest)
            sums.scores[k] = fall + (sums.scores[k] if target else 0.0)


@inline
def _entropy(p: float) -> float:
    return -p * np.log2(p) - (1 - p) * np.log2(1 - p) if 0 < p < 1 else 0.0
