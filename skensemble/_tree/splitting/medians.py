"""The scores of a forest's splits by absolute error.

A node's rows are in the order of their targets, as the root's are and partitions keep the order.
Taking bins out of that list one by one, a median has only a few steps to go each time.
"""

from typing import NamedTuple, Self

import numpy as np

from skensemble._runtime.jit import Array, S, U, inline, on_demand

ROW = np.dtype([("y", "f8"), ("weight", "i8"), ("previous", "i4"), ("next", "i4"), ("mate", "i4")])
SIDE = np.dtype([("median", "f8"), ("error", "f8")])
#: Σ w and Σ w y of the rows in the list, and of those before the one `at` which it is halved.
LIST = np.dtype(
    [("at", "i8"), ("weight", "i8"), ("total", "f8"), ("weight_below", "i8"), ("below", "f8")]
)


class Medians(NamedTuple):
    """Under any other criterion there are no `rows`."""

    rows: Array  # The node's. A row's mate is another in its bin, or -1.
    firsts: Array  # A row of each bin.
    sides: Array  # The left and the right one, for each prefix of the bins.
    state: Array

    @classmethod
    def of(cls, n_rows: int, n_bins: int) -> Self:
        # The last row is where the links at the ends of the list lead.
        rows, n_bins = np.empty(n_rows + (n_rows > 0), ROW), n_bins * (n_rows > 0)
        return cls(rows, np.empty(n_bins, np.int32), np.empty((2, n_bins), SIDE), np.empty(1, LIST))


@on_demand
def open_medians(
    rows: Array, targets: Array, pairs: Array, count_bits: int, medians: Medians
) -> tuple[float, float]:
    """Begin a node, whose rows have the masses in `pairs`. Return its median and its error."""
    middle = targets[rows[rows.size // 2]]  # Sums of targets near 0 lose the least to rounding.
    for k in range(rows.size):
        medians.rows[k].y = targets[rows[k]] - middle
        medians.rows[k].weight = pairs[k].mass >> count_bits
    _link(rows.size, medians)
    median, error = _settle(medians)
    return middle + median, error


@on_demand
def chain_by_bin(column: Array, rows: Array, bins: Array, medians: Medians) -> None:
    for b in bins:
        medians.firsts[b] = -1
    for k in range(rows.size):
        b = U(column[rows[k]])
        medians.rows[k].mate, medians.firsts[b] = medians.firsts[b], k


@inline
def measure_sides(order: Array, medians: Medians) -> None:
    """Fill `sides` for each way to send the first bins of `order` left."""
    n_rows, last = 0, order.size - 1
    for b in order:  # A bin's first row is the one that was chained last.
        n_rows = max(n_rows, S(medians.firsts[b]) + 1)
    for side in range(2):
        _link(n_rows, medians)
        for k in range(last):
            row = S(medians.firsts[order[k if side else last - k]])
            while row >= 0:
                _unlink(row, medians)
                row = S(medians.rows[row].mate)
            own = medians.sides[side, k if side else last - k - 1]
            own.median, own.error = _settle(medians)


@inline
def _link(n_rows: int, medians: Medians) -> None:
    rows, state = medians.rows, medians.state[0]
    state.at, state.weight, state.total, state.weight_below, state.below = 0, 0, 0.0, 0, 0.0
    for k in range(n_rows):
        rows[k].previous, rows[k].next = k - 1, k + 1 if k + 1 < n_rows else -1
        state.weight += rows[k].weight
        state.total += rows[k].weight * rows[k].y


@inline
def _unlink(k: int, medians: Medians) -> None:
    row, state = medians.rows[k], medians.state[0]
    if k == state.at:
        _move(row.next >= 0, medians)
    if k < state.at:
        state.weight_below -= row.weight
        state.below -= row.weight * row.y
    state.weight -= row.weight
    state.total -= row.weight * row.y
    medians.rows[row.previous].next, medians.rows[row.next].previous = row.next, row.previous


@inline
def _move(goes_up: bool, medians: Medians) -> None:
    rows, state = medians.rows, medians.state[0]
    passed = rows[state.at if goes_up else rows[state.at].previous]
    weight = passed.weight if goes_up else -passed.weight
    state.at = rows[state.at].next if goes_up else rows[state.at].previous
    state.weight_below += weight
    state.below += weight * passed.y


@inline
def _settle(medians: Medians) -> tuple[float, float]:
    """Go to the first row that reaches half of the weight. Return the median and the error."""
    rows, state = medians.rows, medians.state[0]
    while state.weight_below >= state.weight - state.weight_below:
        _move(False, medians)
    while 2 * (state.weight_below + rows[state.at].weight) < state.weight:
        _move(True, medians)
    row = rows[state.at]
    error = state.total - 2 * state.below - row.y * (state.weight - 2 * state.weight_below)
    is_between = 2 * (state.weight_below + row.weight) == state.weight
    return (row.y + rows[row.next].y) / 2 if is_between else row.y, error
