"""Prediction for many rows and small trees, without a branch.

A block of rows is first reduced to *planes* of one byte per row. Each row then holds the number
of its leaf in another byte, and a tree is its list of splits: "rows of leaf a that fail this test
move to leaf b". One vector instruction applies a split to 32 rows.
"""

from typing import NamedTuple

import numpy as np

from skensemble._data.bins import BLOCK, Bins, bin_block
from skensemble._data.matrix import Matrix, value_at
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import filled, load, store, where
from skensemble._tree.format import Trees

_MAX_LEAVES = 256
_LANES = 128  # As many rows as fit in a few registers.
_CUTS_PER_PLANE = 254
_MOVE = np.dtype(
    [("plane", "u4"), ("source", "u1"), ("target", "u1"), ("shift", "u1"), ("test", "u1")]
)


class Plan(NamedTuple):
    """Trees rewritten for the sweep.

    A numeric plane holds bins, and a row moves if ``bin + shift``, wrapped to a byte, is over
    `test`; the shift takes the missing bin to the proper end. A categorical plane holds eight
    categories as one bit each, and a row moves if its bit is in `test`.
    """

    features: Array  # For each plane; the numeric ones come first.
    edges: Array
    edge_starts: Array
    octets: Array  # Which eight categories each categorical plane holds.
    moves: Array
    move_starts: Array
    values: Array  # For each tree and leaf.
    outputs: Array


def make_plan(trees: Trees) -> Plan | None:
    """Return None for trees that are too large, or that have several values per leaf."""
    sizes = np.diff(trees.starts)
    if trees.values.shape[1] > 1 or sizes.max() >= 2 * _MAX_LEAVES:
        return None
    leaf = np.empty(trees.nodes.size, np.uint8)
    _number_leaves(trees.nodes["left"].astype(np.int64), trees.starts.copy(), leaf)
    tree_of = np.repeat(np.arange(len(trees)), sizes)
    is_split = trees.nodes["left"] > 0
    values = np.zeros((len(trees), sizes.max() // 2 + 1))
    values[tree_of[~is_split], leaf[~is_split]] = trees.values[~is_split, 0]

    is_categorical = trees.nodes["category_set"] >= 0
    numeric, categorical = (
        np.flatnonzero(is_split & ~is_categorical),
        np.flatnonzero(is_categorical),
    )
    features, bins, numeric_moves = _numeric_moves(trees.nodes[numeric])
    planes, owners, category_moves = _category_moves(trees.nodes[categorical], trees.category_sets)
    category_moves["plane"] += features.size
    node = np.append(numeric, categorical[owners])
    order = np.argsort(node, kind="stable")
    node, moves = node[order], np.append(numeric_moves, category_moves)[order]
    moves["source"], moves["target"] = leaf[node], (trees.nodes["left"][node] + 1) // 2
    features, octets = np.append(features, planes // 32), planes % 32
    move_starts = np.searchsorted(node, trees.starts)
    return Plan(
        features, bins.edges, bins.starts, octets, moves, move_starts, values, trees.outputs.copy()
    )


@kernel
def _number_leaves(left: Array, starts: Array, leaf: Array) -> None:
    """A left child keeps its parent's number, and a right child takes a new one."""
    for tree in range(starts.size - 1):
        root = starts[tree]
        leaf[root] = 0
        for node in range(root, starts[tree + 1]):
            if left[node]:
                leaf[root + left[node]] = leaf[node]
                leaf[root + left[node] + 1] = (left[node] + 1) // 2


def _numeric_moves(nodes: Array) -> tuple[Array, Bins, Array]:
    order = np.lexsort((nodes["threshold"], nodes["feature"]))
    feature, threshold = nodes["feature"][order].astype(np.int64), nodes["threshold"][order]
    fresh = np.ones(order.size, bool)
    fresh[1:] = (feature[1:] != feature[:-1]) | (threshold[1:] != threshold[:-1])
    number = np.empty(order.size, np.intp)
    number[order] = np.cumsum(fresh) - 1
    feature, threshold = feature[fresh], threshold[fresh]
    rank = (np.arange(feature.size) - np.searchsorted(feature, feature)) % _CUTS_PER_PLANE
    firsts = np.flatnonzero(rank == 0)
    edges = [np.append(part, np.inf) for part in np.split(threshold, firsts[1:])]

    moves = np.zeros(nodes.size, _MOVE)
    moves["plane"] = (np.cumsum(rank == 0) - 1)[number]
    missing_left = nodes["missing_left"] != 0
    moves["shift"], moves["test"] = np.where(missing_left, 0, 255), rank[number] + missing_left
    return feature[firsts], Bins.of(edges, np.zeros(len(edges), bool)), moves


def _category_moves(nodes: Array, category_sets: Array) -> tuple[Array, Array, Array]:
    """Make a move for each byte of a category set that sends some category to the right."""
    goes_right = ~category_sets[nodes["category_set"]]
    owners, octets = np.nonzero(goes_right)
    moves = np.zeros(owners.size, _MOVE)
    keys = nodes["feature"][owners].astype(np.int64) * 32 + octets
    planes, moves["plane"] = np.unique(keys, return_inverse=True)
    moves["test"] = goes_right[owners, octets]
    return planes, owners, moves


def add_by_sweeping(plan: Plan, matrix: Matrix, out: Array, pool: ThreadPool) -> None:
    """Add the trees' values to `out`, for every row of a dense matrix."""

    def work(part: slice) -> None:
        planes = np.zeros((plan.features.size + 1, BLOCK), np.uint8)
        sums = np.zeros((out.shape[1] + 1, BLOCK))
        _sweep(plan, matrix, part.start, planes, sums, out[part])

    pool.blocks(work, matrix.n_rows, BLOCK * min(64, max(1, 2**17 // (plan.moves.size + 1))))


@inline
def _fill_planes(
    plan: Plan, matrix: Matrix, first: int, count: int, scratch: Array, planes: Array
) -> None:
    n_numeric = plan.features.size - plan.octets.size
    for plane in range(n_numeric):
        edges = plan.edges[plan.edge_starts[plane] : plan.edge_starts[plane + 1]]
        bin_block(matrix, first, count, plan.features[plane], edges, scratch, planes[plane])
    for plane in range(n_numeric, plan.features.size):
        feature, octet = plan.features[plane], plan.octets[plane - n_numeric]
        for i in range(count):
            value = value_at(matrix, first + i, feature)
            bit = int(value + 1 if value == value else 0.0)
            planes[plane, i] = (bit >> 3 == octet) << (bit & 7)


@kernel
def _sweep(
    plan: Plan,
    matrix: Matrix,
    start: int,
    planes: Array,
    sums: Array,
    out: Array,
) -> None:
    leaf, n_numeric = planes[-1], plan.features.size - plan.octets.size
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        _fill_planes(plan, matrix, start + first, count, sums[-1], planes)
        for output in range(out.shape[1]):
            for i in range(count):
                sums[output, i] = out[first + i, output]
        for tree in range(plan.outputs.size):
            for lane in range(0, BLOCK, _LANES):
                at = filled(load(leaf, lane, _LANES), 0)
                for k in range(plan.move_starts[tree], plan.move_starts[tree + 1]):
                    move = plan.moves[U(k)]
                    plane = load(planes, move.plane * BLOCK + lane, _LANES)
                    if move.plane < n_numeric:
                        moved = where(plane + move.shift > move.test, filled(at, move.target), 0)
                    else:
                        moved = where(plane & move.test == 0, filled(at, 0), move.target)
                    moved = where(at == move.source, moved, 0)
                    at = where(moved > at, moved, at)  # A new leaf has the highest number yet.
                store(leaf, lane, at)
            values, total = plan.values[tree], sums[plan.outputs[tree]]
            for i in range(BLOCK):
                total[i] += values[leaf[i]]
        for output in range(out.shape[1]):
            for i in range(count):
                out[first + i, output] = sums[output, i]
