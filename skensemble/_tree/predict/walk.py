"""Prediction by walking from root to leaf, which serves any tree and any matrix."""

import numpy as np

from skensemble._data.bins import BLOCK
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, U, kernel, on_demand, step
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import where
from skensemble._tree.format import Trees, goes_left

_LEVELS_AT_ONCE = 6


def add_by_walking(trees: Trees, matrix: Matrix, rows: Array, out: Array, pool: ThreadPool) -> None:
    """Add the values that the trees give to ``rows[i]`` to ``out[i]``."""
    arrays = _kernel_arrays(trees)
    values, outputs = frozen(trees.values, float), frozen(trees.outputs, np.int64)

    def work(part: slice) -> None:
        lists, at = np.empty((3, BLOCK), np.uint64), np.empty(BLOCK, np.uint32)
        _add(*arrays, values, outputs, matrix, rows[part], lists, at, out[part])

    # A task takes all its rows through one tree before the next, so large trees want many rows.
    nodes_per_tree = trees.nodes.size // max(1, len(trees))
    pool.blocks(
        work, rows.size, max(2**15 // max(1, len(trees)), min(nodes_per_tree, 2**13), BLOCK)
    )


def find_leaves(trees: Trees, matrix: Matrix, rows: Array, pool: ThreadPool) -> Array:
    """Return, for each tree and row, the leaf that the row reaches."""
    arrays = _kernel_arrays(trees)
    leaves = np.empty((len(trees), rows.size), np.uint32)

    def work(tree: int) -> None:
        _find(*arrays, tree, matrix, rows, np.empty((3, BLOCK), np.uint64), leaves[tree])

    pool.each(work, range(len(trees)))
    return leaves


def _kernel_arrays(trees: Trees) -> tuple[Array, Array, Array]:
    nodes = frozen(trees.nodes, None)
    return nodes, frozen(trees.category_sets, np.uint8), frozen(trees.starts, np.int64)


@step
def _walk(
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
            _walk(nodes[root:], category_sets, matrix, block, lists, at)
            for column in range(U(values.shape[1])):
                for i in range(block.size):
                    out[U(first + i), output + column] += values[root + at[i], column]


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
        _walk(nodes[U(starts[tree]) :], category_sets, matrix, block, lists, leaves[first:])
