"""Isolation trees (Liu, Ting and Zhou, 2008): random cuts through a few rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from skensemble._data.matrix import Matrix, value_at
from skensemble._runtime.jit import Array, Record, kernel, step
from skensemble._runtime.seeds import below, mix, uniform
from skensemble._tree.format import NO_CATEGORY_SETS, NODE, Trees, goes_left

_FAR = 1e300  # Where an infinite value is taken to lie. Differences of such still are floats.


class IsolationParams(NamedTuple):
    n_tried: int  # A node draws so many columns, and cuts the one with the heaviest tails.
    weighs_cuts: bool  # Whether a cut counts for less on its sparse side (Cortes, 2021).


def grow_isolation_tree(matrix: Matrix, rows: Array, params: IsolationParams, key: int) -> Trees:
    """Return a tree whose values are path lengths. It reorders the rows."""
    nodes, spans = np.zeros(2 * rows.size, NODE), np.zeros((2 * rows.size, 3), np.int64)
    lengths, room = np.zeros(2 * rows.size), (np.arange(matrix.n_columns), np.empty(rows.size))
    size = _grow(matrix, rows, params, key, *room, NO_CATEGORY_SETS, nodes, spans, lengths)
    cover = (spans[:size, 1] - spans[:size, 0]).astype(float)
    values = lengths[:size] + (0 if params.weighs_cuts else average_path_length(cover))
    return Trees.one(nodes[:size], values[:, None], cover, np.zeros(size), NO_CATEGORY_SETS)


def average_path_length(m: Array | int) -> Array:
    """c(m) = 2H(m − 1) − 2(m − 1)/m: how many more cuts it would take to isolate one of m rows."""
    return 2 * (digamma(m) + np.euler_gamma) - 2 * (m - 1) / m


@kernel
def _grow(
    matrix: Matrix,
    rows: Array,
    params: IsolationParams,
    key: int,
    columns: Array,
    values: Array,
    no_sets: Array,
    nodes: Array,
    spans: Array,
    lengths: Array,
) -> int:
    """`spans` holds each node's first row, its end and its depth. Return the number of nodes."""
    max_depth, size, spans[0, 1] = math.ceil(math.log2(rows.size)), 1, rows.size
    for k in range(nodes.size):
        node, (start, stop, depth), seed = nodes[k], spans[k], mix(key, k)
        if depth == max_depth or stop - start < 2:
            continue
        own = rows[start:stop]
        feature, low, high = _pick_column(
            matrix, own, params.n_tried, mix(seed, 0), columns, values
        )
        if feature < 0:
            continue
        share = uniform(seed, 1)
        threshold = low + share * (high - low)
        node.feature, node.left, node.category_set = feature, size, -1
        node.threshold = threshold if threshold < high else low
        # A gap goes the way of a random row, so that it neither hides nor exposes its own.
        n_present = _read(matrix, own, feature, values)
        node.missing_left = values[below(seed, 2, n_present)] <= node.threshold
        middle = start + _partition(matrix, own, node, no_sets)
        for first, last, width in ((start, middle, share), (middle, stop, 1 - share)):
            spans[size, 0], spans[size, 1], spans[size, 2] = first, last, depth + 1
            mass = (last - first) / (stop - start)
            lengths[size] = lengths[k] + (
                2 * mass / (mass + width / 2) if params.weighs_cuts else 1
            )
            size += 1
    return size


@step
def _pick_column(
    matrix: Matrix, rows: Array, n_tried: int, key: int, columns: Array, values: Array
) -> tuple[int, float, float]:
    """Draw among the columns that vary in these rows. Return one and its range, or else -1."""
    best, heaviest, n_left, n_drawn = (-1, 0.0, 0.0), 0.0, columns.size, 0
    while n_tried and n_left:
        pick, n_drawn = below(key, n_drawn, n_left), n_drawn + 1
        present, low, high = values[: _read(matrix, rows, columns[pick], values)], np.inf, -np.inf
        for value in present:
            low, high = min(low, value), max(high, value)
        if low < high:
            n_tried, kurtosis = n_tried - 1, _kurtosis(present, low, high)
            if kurtosis > heaviest * (1 + 1e-6):  # Rounding must not break ties.
                best, heaviest = (columns[pick], low, high), kurtosis
        else:
            n_left -= 1
            columns[pick], columns[n_left] = columns[n_left], columns[pick]
    return best


@step
def _read(matrix: Matrix, rows: Array, column: int, values: Array) -> int:
    """Write the values that are present, and count them."""
    count = 0
    for row in rows:
        value = value_at(matrix, row, column)
        values[count] = min(max(value, -_FAR), _FAR)
        count += value == value
    return count


@step
def _kurtosis(values: Array, low: float, high: float) -> float:
    mean = second = fourth = 0.0
    for value in values:
        mean += (value - low) / (high - low)
    for value in values:
        square = ((value - low) / (high - low) - mean / values.size) ** 2
        second, fourth = second + square, fourth + square * square
    return values.size * fourth / second**2


@step
def _partition(matrix: Matrix, rows: Array, node: Record, no_sets: Array) -> int:
    n_left = 0
    for k in range(rows.size):
        if goes_left(node, no_sets, value_at(matrix, rows[k], node.feature)):
            rows[n_left], rows[k] = rows[k], rows[n_left]
            n_left += 1
    return n_left
