"""Prediction for many rows and small trees, by binning a block of rows and following moves."""

from typing import NamedTuple

import numpy as np

from skensemble._data.bins import BLOCK, Bins, bin_block, edge_tree_room
from skensemble._data.matrix import Matrix, value_at
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import aligned_zeros
from skensemble._tree.format import Trees
from skensemble._tree.moves import MAX_LEAVES, MOVE, follow_moves, write_move
from skensemble._tree.predict.walk import add_vectors, walk, walking_arrays

_CUTS_PER_PLANE = 254
_LEAST_SHARE = 0.25
_BLOCKS_PER_WALK = 16  # A large tree takes so many in a row, while its nodes are in the cache.


class Plan(NamedTuple):
    """Trees rewritten as moves. A feature with many thresholds has several planes."""

    features: Array  # For each plane; the numeric ones come first.
    n_numeric: int
    edges: Array
    edge_starts: Array
    moves: Array
    move_starts: Array
    leaf_values: Array  # For each tree, leaf number and value.
    is_small: Array  # The other trees are walked, and have no moves.
    nodes: Array
    category_sets: Array
    starts: Array
    values: Array
    outputs: Array


def make_plan(trees: Trees) -> Plan | None:
    """Return None if too few trees are small."""
    sizes = np.diff(trees.starts)
    is_small = sizes < 2 * MAX_LEAVES
    if is_small.mean() < _LEAST_SHARE:
        return None
    splits, sizes = (
        trees.nodes[(trees.nodes["left"] > 0) & is_small.repeat(sizes)],
        sizes * is_small,
    )
    is_numeric = splits["category_set"] < 0
    moves, split_bins = np.empty(splits.size, MOVE), np.zeros(splits.size, np.int64)
    features, bins, moves["plane"][is_numeric], split_bins[is_numeric] = _numeric_planes(
        splits[is_numeric]
    )
    categorical, planes = np.unique(splits["feature"][~is_numeric], return_inverse=True)
    moves["plane"][~is_numeric] = features.size + planes
    values = np.zeros((len(trees), sizes.max() // 2 + 1, trees.values.shape[1]))
    nodes, category_sets, starts, node_values, outputs = walking_arrays(trees)
    scratch = np.empty(2 * MAX_LEAVES, np.uint8)
    _write_moves(nodes, node_values, starts, category_sets, split_bins, scratch, moves, values)
    by_plane = np.append(features, categorical), features.size, bins.edges, bins.starts
    move_starts = np.append(0, np.cumsum(sizes // 2))
    return Plan(
        *by_plane,
        moves,
        move_starts,
        values,
        is_small,
        nodes,
        category_sets,
        starts,
        node_values,
        outputs,
    )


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
        leaf[0], size = 0, starts[tree + 1] - starts[tree]
        for k in range(size if size < leaf.size else 0):
            node = nodes[starts[tree] + k]
            if node.left:
                write_move(moves[n_moves], node, leaf[k], split_bins[n_moves], category_sets)
                leaf[node.left], leaf[node.left + 1] = leaf[k], moves[n_moves].target
                n_moves += 1
            else:
                for column in range(values.shape[1]):
                    leaf_values[tree, leaf[k], column] = values[starts[tree] + k, column]


def add_by_sweeping(plan: Plan, matrix: Matrix, out: Array, pool: ThreadPool) -> None:
    """Add the trees' values to `out`, for every row of a dense matrix."""

    n_blocks = 1 if plan.is_small.all() else _BLOCKS_PER_WALK
    # Single values are quicker to add to a column of their own. Vectors go straight to `out`.
    n_sums = out.shape[1] if plan.values.shape[1] == 1 else 0

    def work(part: slice) -> None:
        planes = aligned_zeros((n_blocks, plan.features.size + 1, BLOCK), np.uint8)
        sums, edge_tree = np.zeros((n_sums, n_blocks * BLOCK)), edge_tree_room()
        walker = np.empty((3, BLOCK), np.uint64), np.empty(BLOCK, np.uint32)
        rows = np.arange(part.start, part.stop)
        _sweep(plan, matrix, rows, edge_tree, planes, *walker, sums, out[part])

    pool.blocks(work, matrix.n_rows, BLOCK * min(64, max(n_blocks, 2**18 // (plan.moves.size + 1))))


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
    plan: Plan,
    matrix: Matrix,
    rows: Array,
    edge_tree: Array,
    planes: Array,
    lists: Array,
    at: Array,
    sums: Array,
    out: Array,
) -> None:
    for start in range(0, rows.size, sums.shape[1]):
        own = rows[start : start + sums.shape[1]]
        for first in range(0, own.size, BLOCK):
            count = min(BLOCK, own.size - first)
            _fill_planes(plan, matrix, own[first], count, edge_tree, planes[first // BLOCK])
        for output in range(len(sums)):
            for i in range(own.size):
                sums[output, i] = out[start + i, output]
        for tree in range(plan.outputs.size):
            moves = plan.moves[plan.move_starts[tree] : plan.move_starts[tree + 1]]
            output, root = plan.outputs[tree], U(plan.starts[tree])
            for first in range(0, own.size, BLOCK):
                here, block = own[first : first + BLOCK], planes[first // BLOCK]
                totals = sums, first, out[start + first :][: here.size], output
                if plan.is_small[tree]:
                    follow_moves(moves, plan.category_sets, block, block[-1])
                    _add_leaves(plan.leaf_values[tree], block[-1], *totals)
                else:
                    walk(plan.nodes[root:], plan.category_sets, matrix, here, lists, at)
                    _add_leaves(plan.values[root:], at, *totals)
        for output in range(len(sums)):
            for i in range(own.size):
                out[start + i, output] = sums[output, i]


@inline
def _add_leaves(
    values: Array, leaves: Array, sums: Array, first: int, out: Array, output: int
) -> None:
    if values.shape[1] > 1:
        add_vectors(values, leaves, output, out)
        return
    total = sums[output, first:]
    for i in range(len(out)):
        total[i] += values[leaves[i], 0]
