"""The leaves of a shard's rows in a small tree, in one sweep over their columns.

That spares partitioning the last level, and the rows that a tree was not grown on.
"""

from typing import NamedTuple, Self

import numpy as np

from skensemble._data.bins import BLOCK
from skensemble._runtime.intrinsics import prefetch
from skensemble._runtime.jit import Array, S, U, inline, on_demand
from skensemble._runtime.vectors import aligned_zeros
from skensemble._tree.histogram.binned_rows import ByColumn
from skensemble._tree.moves import MAX_LEAVES, MOVE, follow_moves, write_move

_FEW_LEAVES = 64  # With more, it is quicker to partition if all rows are in the tree anyway.


class Sweep(NamedTuple):
    """Room for one tree."""

    moves: Array
    features: Array  # Of each plane.
    numbers: Array  # Of each node as a leaf,
    nodes: Array  # and the node that is left with each number.
    planes: Array

    @classmethod
    def of(cls, n_features: int) -> Self:
        features, numbers, nodes = np.empty((3, 2 * MAX_LEAVES), np.uint32)
        planes = aligned_zeros((min(n_features, MAX_LEAVES) + 1, BLOCK), np.uint8)
        return cls(np.empty(MAX_LEAVES, MOVE), features, numbers, nodes, planes)


@inline
def pays_to_sweep(columns: ByColumn, max_leaves: int, is_sampled: bool) -> bool:
    most = MAX_LEAVES if is_sampled else _FEW_LEAVES * (columns.row_step == 1)
    return columns.starts.size == 0 and max_leaves <= most


@on_demand
def label_by_sweeping(
    columns: ByColumn,
    nodes: Array,
    splits: Array,
    sweep: Sweep,
    start: int,
    stop: int,
    leaves: Array,
) -> None:
    """Write the leaf of each row from `start` to `stop`."""
    moves, planes, numbers = sweep.moves[: nodes.size // 2], sweep.planes, sweep.planes[-1]
    n_planes, step = _write_moves(nodes, splits, sweep), U(columns.row_step)
    for first in range(start, stop, BLOCK):
        own = leaves[first : min(first + BLOCK, stop)]
        for plane in range(n_planes):
            column = columns.dense[sweep.features[plane] * columns.column_step + first * S(step) :]
            if step == 1:
                for line in range(2 * BLOCK, 3 * BLOCK, 64):
                    prefetch(column, U(line))
                for i in range(own.size):
                    planes[plane, i] = column[i]
            else:
                for i in range(own.size):
                    planes[plane, i] = column[U(i) * step]
        follow_moves(moves, splits["categories"], planes, numbers)
        for i in range(own.size):
            own[i] = sweep.nodes[numbers[i]]


@inline
def _write_moves(nodes: Array, splits: Array, sweep: Sweep) -> int:
    """Return the number of planes."""
    moves, features, numbers, last_nodes, _ = sweep
    numbers[0] = n_planes = 0
    for k in range(nodes.size):
        node = nodes[k]
        last_nodes[numbers[k]] = k
        if node.left:
            move = moves[node.left // 2]
            write_move(move, node, numbers[k], splits[k].split_bin, splits["categories"])
            numbers[node.left], numbers[node.left + 1] = numbers[k], move.target
            move.plane, features[n_planes] = 0, node.feature
            while features[move.plane] != node.feature:
                move.plane += 1
            n_planes += move.plane == n_planes
    return n_planes
