"""Prediction by walking from root to leaf, which serves any tree and any matrix."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from skensemble._data.bins import BLOCK
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, U, kernel, on_demand, specialised, step
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import where
from skensemble._tree.format import NODE, Trees, goes_left

_LEVELS_AT_ONCE, _TREES_AT_ONCE = 6, 16
_WALKING_TYPES: Any = ([], NODE), ([[]], np.uint8), ([], np.int64), ([[]], float), ([], np.int64)


def add_by_walking(trees: Trees, matrix: Matrix, rows: Array, out: Array, pool: ThreadPool) -> None:
    """Add the values that the trees give to ``rows[i]`` to ``out[i]``."""
    arrays = walking_arrays(trees)

    def work(part: slice) -> None:
        lists, at = np.empty((3, BLOCK), np.uint64), np.empty(BLOCK, np.uint32)
        _add(*arrays, matrix, rows[part], lists, at, out[part])

    # A task takes all its rows through one tree before the next, so large trees want many rows.
    nodes_per_tree = trees.nodes.size // max(1, len(trees))
    n_rows = min(nodes_per_tree, 2**15, -(-rows.size // pool.size))
    pool.blocks(work, rows.size, max(2**15 // max(1, len(trees)), n_rows, BLOCK))


def add_to_few(arrays: tuple[Array, ...], X: Array, out: Array) -> None:
    """Add the values of trees, given as their `walking_arrays`, to `out` for each row of X."""
    arguments = *arrays, np.ascontiguousarray(X, float), np.empty(_TREES_AT_ONCE, np.uint64), out
    _compiled_for_few()(*arguments)


@functools.cache
def _compiled_for_few() -> Callable[..., None]:
    arrays = [frozen(*kind) for kind in _WALKING_TYPES]
    return specialised(
        _add_few, *arrays, frozen([[]], float), np.empty(0, np.uint64), np.empty((0, 0))
    )


def find_leaves(trees: Trees, matrix: Matrix, rows: Array, pool: ThreadPool) -> Array:
    """Return, for each tree and row, the leaf that the row reaches."""
    arrays = walking_arrays(trees)[:3]
    leaves = np.empty((len(trees), rows.size), np.uint32)

    def work(tree: int) -> None:
        _find(*arrays, tree, matrix, rows, np.empty((3, BLOCK), np.uint64), leaves[tree])

    pool.each(work, range(len(trees)))
    return leaves


def walking_arrays(trees: Trees) -> tuple[Array, ...]:
    arrays = trees.nodes, trees.category_sets, trees.starts, trees.values, trees.outputs
    return tuple(frozen(array, dtype) for array, (_, dtype) in zip(arrays, _WALKING_TYPES))


@step
def walk(
    nodes: Array, category_sets: Array, matrix: Matrix, rows: Array, lists: Array, at: Array
) -> None:
    """Write the leaf of each row into `at`. Each kind of matrix gets a loop of its own."""
    if matrix.starts.size:
        _walk_sparse(nodes, category_sets, matrix, rows, at)
    elif matrix.singles.size:
        _walk_dense(nodes, category_sets, matrix, matrix.singles, rows, lists, at)
    else:
        _walk_dense(nodes, category_sets, matrix, matrix.doubles, rows, lists, at)


@on_demand
def _walk_sparse(
    nodes: Array, category_sets: Array, matrix: Matrix, rows: Array, at: Array
) -> None:
    for i in range(rows.size):
        node = nodes[0]
        at[i] = 0
        while node.left:
            value = value_at(matrix, rows[i], node.feature)
            at[i] = node.left + (not goes_left(node, category_sets, value))
            node = nodes[at[i]]


@on_demand
def _walk_dense(
    nodes: Array,
    category_sets: Array,
    matrix: Matrix,
    values: Array,
    rows: Array,
    lists: Array,
    at: Array,
) -> None:
    """Move all rows down a level at a time, so that no step waits for the one before it."""
    index, origins, lanes, column_step = lists[0], lists[1], lists[2], U(matrix.column_step)
    for i in range(rows.size):
        index[i], origins[i], lanes[i] = 0, rows[i] * matrix.row_step, i
        prefetch(values, origins[i] + U(nodes[0].feature) * column_step)
    count = U(rows.size)
    while count:
        # Rows at a leaf idle there for a few levels, which is cheaper than dropping them at once.
        for _ in range(_LEVELS_AT_ONCE):
            deeper = U(0)
            for k in range(count):
                node = nodes[index[k]]
                left, value = U(node.left), values[origins[k] + U(node.feature) * column_step]
                side = U(value > node.threshold)
                if node.category_set >= 0 or value != value:  # Apart, as it costs twice the rest.
                    side = U(not goes_left(node, category_sets, value))
                index[k], deeper = where(left != 0, left + side, index[k]), deeper | left
                prefetch(nodes, index[k])
            if not deeper:
                break
        kept = U(0)
        for k in range(count):
            node, origin, lane = index[k], origins[k], lanes[k]
            at[lane], index[kept], origins[kept], lanes[kept] = node, node, origin, lane
            kept += U(nodes[node].left != 0)
        count = kept


@kernel
def _add(
    nodes: Array,
    category_sets: Array,
    starts: Array,
    values: Array,
    outputs: Array,
    matrix: Matrix,
    rows: Array,
    lists: Array,
    at: Array,
    out: Array,
) -> None:
    for tree in range(outputs.size):
        root, output = U(starts[tree]), U(outputs[tree])
        for first in range(0, rows.size, BLOCK):
            block = rows[first : first + BLOCK]
            walk(nodes[root:], category_sets, matrix, block, lists, at)
            if values.shape[1] > 1:
                add_vectors(values[root:], at, output, out[first : first + block.size])
                continue
            for i in range(block.size):
                out[U(first + i), output] += values[root + at[i], 0]


@on_demand
def add_vectors(values: Array, leaves: Array, output: int, out: Array) -> None:
    """Add each row's leaf to its columns from `output` on."""
    for i in range(len(out)):
        prefetch(values, U(leaves[min(i + 8, len(out) - 1)] * values.shape[1]))
        for column in range(U(values.shape[1])):
            out[i, U(output) + column] += values[leaves[i], column]


@kernel
def _add_few(
    nodes: Array,
    category_sets: Array,
    starts: Array,
    values: Array,
    outputs: Array,
    X: Array,
    at: Array,
    out: Array,
) -> None:
    """With too few rows to walk side by side, walk several trees side by side."""
    for row in range(len(X)):
        for first in range(0, outputs.size, at.size):
            roots, deeper = starts[first : min(first + at.size, outputs.size)], 1
            for k in range(roots.size):
                at[k] = roots[k]
            while deeper:
                deeper = 0
                for k in range(roots.size):
                    node = nodes[at[k]]
                    side = not goes_left(node, category_sets, X[row, U(node.feature)])
                    at[k] = where(node.left != 0, U(roots[k] + node.left + side), at[k])
                    deeper |= node.left
            for k in range(roots.size):
                for column in range(values.shape[1]):
                    out[row, U(outputs[first + k] + column)] += values[at[k], column]


@kernel
def _find(
    nodes: Array,
    category_sets: Array,
    starts: Array,
    tree: int,
    matrix: Matrix,
    rows: Array,
    lists: Array,
    leaves: Array,
) -> None:
    for first in range(0, rows.size, BLOCK):
        block = rows[first : first + BLOCK]
        walk(nodes[U(starts[tree]) :], category_sets, matrix, block, lists, leaves[first:])
