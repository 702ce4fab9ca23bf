"""Prediction for many rows and small trees, by binning a block of rows and following moves."""

from typing import NamedTuple

import numpy as np

from skensemble._data.bins import BLOCK, EDGE_TREE_SIZE, Bins, bin_block
from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.jit import Array, inline, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.moves import MAX_LEAVES, MOVE, follow_moves, write_move

_CUTS_PER_PLANE = 254


class Plan(NamedTuple):
    """Trees rewritten as moves. A feature with many thresholds has several planes."""

    features: Array  # For each plane; the numeric ones come first.
    n_numeric: int
    edges: Array
    edge_starts: Array
    moves: Array
    move_starts: Array
    category_sets: Array
    values: Array  # For each tree and leaf.
    outputs: Array


def make_plan(trees: Trees) -> Plan | None:
    """Return None for trees that are too large, or that have several values per leaf."""
    sizes = np.diff(trees.starts)
    if trees.values.shape[1] > 1 or sizes.max() >= 2 * MAX_LEAVES:
        return None
    splits = trees.nodes[trees.nodes["left"] > 0]
    is_numeric = splits["category_set"] < 0
    moves, split_bins = np.empty(splits.size, MOVE), np.zeros(splits.size, np.int64)
    features, bins, moves["plane"][is_numeric], split_bins[is_numeric] = _numeric_planes(
        splits[is_numeric]
    )
    categorical, planes = np.unique(splits["feature"][~is_numeric], return_inverse=True)
    moves["plane"][~is_numeric] = features.size + planes
    values, category_sets = np.zeros((len(trees), sizes.max() // 2 + 1)), trees.category_sets.copy()
    arrays = frozen(trees.nodes, None), frozen(trees.values, float), frozen(trees.starts, np.int64)
    _write_moves(*arrays, category_sets, split_bins, np.empty(sizes.max(), np.uint8), moves, values)
    by_plane = np.append(features, categorical), features.size, bins.edges, bins.starts
    move_starts = np.append(0, np.cumsum(sizes // 2))
    return Plan(*by_plane, moves, move_starts, category_sets, values, trees.outputs.copy())


def _numeric_planes(nodes: Array) -> tuple[Array, Bins, Array, Array]:
    """Return each plane's feature and bins, and each node's plane and last bin on the left."""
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
    bins = Bins.of(edges, np.zeros(len(edges), bool))
    return feature[firsts], bins, (np.cumsum(rank == 0) - 1)[number], rank[number] + 1


@kernel
def _write_moves(
    nodes: Array,
    values: Array,
    starts: Array,
    category_sets: Array,
    split_bins: Array,
    leaf: Array,
    moves: Array,
    leaf_values: Array,
) -> None:
    n_moves = 0
    for tree in range(starts.size - 1):
        leaf[0] = 0
        for k in range(starts[tree + 1] - starts[tree]):
            node = nodes[starts[tree] + k]
            if node.left:
                write_move(moves[n_moves], node, leaf[k], split_bins[n_moves], category_sets)
                leaf[node.left], leaf[node.left + 1] = leaf[k], moves[n_moves].target
                n_moves += 1
            else:
                leaf_values[tree, leaf[k]] = values[starts[tree] + k, 0]


def add_by_sweeping(plan: Plan, matrix: Matrix, out: Array, pool: ThreadPool) -> None:
    """Add the trees' values to `out`, for every row of a dense matrix."""

    def work(part: slice) -> None:
        planes = np.zeros((plan.features.size + 1, BLOCK), np.uint8)
        sums, edge_tree = np.zeros((out.shape[1], BLOCK)), np.empty(EDGE_TREE_SIZE)
        _sweep(plan, matrix, part.start, edge_tree, planes, sums, out[part])

    pool.blocks(work, matrix.n_rows, BLOCK * min(64, max(1, 2**18 // (plan.moves.size + 1))))


@inline
def _fill_planes(
    plan: Plan, matrix: Matrix, first: int, count: int, edge_tree: Array, planes: Array
) -> None:
    for plane, feature in enumerate(plan.features):
        if plane < plan.n_numeric:
            edges = plan.edges[plan.edge_starts[plane] : plan.edge_starts[plane + 1]]
            bin_block(matrix, first, count, feature, edges, edge_tree, planes[plane])
        else:
            for i in range(count):
                value = value_at(matrix, first + i, feature)
                planes[plane, i] = int(value + 1 if value == value else 0.0)


@kernel
def _sweep(
    plan: Plan, matrix: Matrix, start: int, edge_tree: Array, planes: Array, sums: Array, out: Array
) -> None:
    leaves = planes[-1]
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        _fill_planes(plan, matrix, start + first, count, edge_tree, planes)
        for output in range(out.shape[1]):
            for i in range(count):
                sums[output, i] = out[first + i, output]
        for tree in range(plan.outputs.size):
            moves = plan.moves[plan.move_starts[tree] : plan.move_starts[tree + 1]]
            follow_moves(moves, plan.category_sets, planes, leaves)
            values, total = plan.values[tree], sums[plan.outputs[tree]]
            for i in range(BLOCK):
                total[i] += values[leaves[i]]
        for output in range(out.shape[1]):
            for i in range(count):
                out[first + i, output] = sums[output, i]
