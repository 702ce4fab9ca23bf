"""The leaves of a block of rows in a small tree, without a branch.

The block is first reduced to *planes*, each with one column's bins. Each row then holds the number
of its leaf in another byte, and the tree is a list of *moves*: "rows of leaf a that fail this test
go to leaf b". One vector instruction applies a move to dozens of rows.
"""

import numpy as np

from skensemble._data.bins import BLOCK
from skensemble._runtime.compiler import has_feature
from skensemble._runtime.jit import Array, Record, U, inline
from skensemble._runtime.vectors import filled, load, store, where

MAX_LEAVES = 256
_LANES = 256 if has_feature("avx512bw") else 128  # As many rows as fit in four registers.
MOVE = np.dtype(
    [
        ("plane", "u4"),
        ("category_set", "i4"),  # -1 for numbers.
        ("n_bytes", "u1"),  # Of that set, up to the last category that goes right.
        ("source", "u1"),  # A left child keeps its parent's number.
        ("target", "u1"),
        ("shift", "u1"),  # A row moves if its bin + shift, wrapped to a byte, is over `last`.
        ("last", "u1"),
    ],
    align=True,
)


@inline
def write_move(move: Record, node: Record, leaf: int, split_bin: int, category_sets: Array) -> None:
    """Fill in all but the plane, for a node that splits the rows which are in `leaf` so far."""
    move.source, move.target, move.category_set = leaf, (node.left + 1) // 2, node.category_set
    # A shift of 255 wraps the missing bin round to the top.
    move.shift, move.last = node.missing_left - 1, split_bin + node.missing_left - 1
    if node.category_set >= 0:
        own = category_sets[node.category_set]
        move.shift = move.last = move.n_bytes = 0
        for byte in range(own.size):
            move.n_bytes = move.n_bytes if own[byte] == 255 else byte + 1


@inline
def follow_moves(moves: Array, category_sets: Array, planes: Array, leaves: Array) -> None:
    """Write the leaf number of each row of a block."""
    for first in range(0, BLOCK, _LANES):
        at = nowhere = filled(load(leaves, 0, _LANES), 0)
        for move in moves:
            bins = load(planes, move.plane * BLOCK + first, _LANES)
            if move.category_set >= 0:  # Turn the bins into 0 for left, and more for right.
                own, go_right = category_sets[U(move.category_set)], nowhere
                for byte in range(move.n_bytes):
                    go_right = where(bins & 248 == 8 * byte, np.uint8(~own[byte]), go_right)
                bins = go_right & (nowhere + 1 << (bins & 7))
            # Joining the two comparisons with & would be ten times as slow on AVX2.
            moved = where(at == move.source, filled(at, move.target), 0)
            moved = where(bins + move.shift > move.last, moved, 0)
            at = where(moved > at, moved, at)  # A child's number is higher than its parent's.
        store(leaves, first, at)
