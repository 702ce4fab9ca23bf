"""Prediction by walking from root to leaf, which serves any tree and any matrix."""

import numpy as np

from skensemble._data.bins import BLOCK
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, U, kernel, step
from skensemble._runtime.threads import Team
from skensemble._tree.format import Trees, goes_left


def add_by_walking(trees: Trees, matrix: Matrix, rows: Array, out: Array, team: Team) -> None:
    """Add the values that the trees give to ``rows[i]`` to ``out[i]``."""
    arrays = _kernel_arrays(trees)
    values, outputs = frozen(trees.values, float), frozen(trees.outputs, np.int64)

    def work(part: slice) -> None:
        lists, at = np.empty((2, BLOCK), np.uint64), np.empty(BLOCK, np.uint32)
        _add(*arrays, values, outputs, matrix, rows[part], lists, at, out[part])

    # A task takes all its rows through one tree before the next, so large trees want many rows.
    nodes_per_tree = trees.nodes.size // max(1, len(trees))
    team.blocks(
        work, rows.size, max(2**15 // max(1, len(trees)), min(nodes_per_tree, 2**13), BLOCK)
    )


def find_leaves(trees: Trees, matrix: Matrix, rows: Array, team: Team) -> Array:
    """Return, for each tree and row, the leaf that the row reaches."""
    arrays = _kernel_arrays(trees)
    leaves = np.empty((len(trees), rows.size), np.uint32)

    def work(tree: int) -> None:
        _find(*arrays, tree, matrix, rows, np.empty((2, BLOCK), np.uint64), leaves[tree])

    team.each(work, range(len(trees)))
    return leaves


def _kernel_arrays(trees: Trees) -> tuple[Array, Array, Array]:
    nodes = frozen(trees.nodes, None)
    return nodes, frozen(trees.level_sets, np.uint8), frozen(trees.starts, np.int64)


@step
def _walk(
    nodes: Array, level_sets: Array, matrix: Matrix, rows: Array, lists: Array, at: Array
) -> None:
    """Move all rows down a level at a time, so that no step waits for the one before it."""
    # Two lists of (row, node) take turns. Were one read and written at once, loads would stall.
    now, later = lists[0], lists[1]
    for i in range(rows.size):
        now[i] = i
    count = U(rows.size)
    while count:
        kept = U(0)
        for k in range(count):
            i, index = now[k] & U(0xFFFFFFFF), now[k] >> U(32)
            node = nodes[index]
            value = value_at(matrix, rows[i], node.feature)
            child = U(node.left) + U(not goes_left(node, level_sets, value))
            prefetch(nodes, child)
            at[i], later[kept] = index, child << U(32) | i
            kept += U(node.left != 0)
        now, later, count = later, now, kept


@kernel
def _add(
    nodes: Array,
    level_sets: Array,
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
            _walk(nodes[root:], level_sets, matrix, block, lists, at)
            for column in range(U(values.shape[1])):
                for i in range(block.size):
                    out[U(first + i), output + column] += values[root + at[i], column]


@kernel
def _find(
    nodes: Array,
    level_sets: Array,
    starts: Array,
    tree: int,
    matrix: Matrix,
    rows: Array,
    lists: Array,
    leaves: Array,
) -> None:
    for first in range(0, rows.size, BLOCK):
        block = rows[first : first + BLOCK]
        _walk(nodes[U(starts[tree]) :], level_sets, matrix, block, lists, leaves[first:])
