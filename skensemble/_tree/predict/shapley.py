"""Exact Shapley values of trees, in which an absent feature follows both children by their cover.

On the path to a leaf, let z_j be the share of cover that passes feature j's tests, and o_j be 1 if
the row passes them and 0 if not. The leaf's value v adds to feature i

    v (o_i − z_i) ∫₀¹ ∏_{j ≠ i} (z_j (1 − t) + o_j t) dt.

The integrand is a polynomial, so a few Gauss-Legendre points give it exactly. Products run down
the tree and sums run back up, so each point costs one pass each way, for a block of rows at once.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skensemble._data.matrix import Matrix, frozen, value_at
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees, goes_left

_BLOCK = 64
_CELLS_PER_BLOCK = 2**21
_NODES_PER_CALL = 2**16  # Returning to Python lets Ctrl-C be heard.
_PASSES, _FAILS_HERE, _FAILED_ABOVE = 0, 1, 2  # A row at a node, on the tests of one feature.


class _Paths(NamedTuple):
    """For each node, the test on the way into it."""

    parent: Array
    player: Array  # The column that it asks about.
    earlier: Array  # The nearest node above with the same player, or -1.
    share: Array  # z for that player, so far.
    n_players: Array


def expected_values(trees: Trees, n_outputs: int) -> Array:
    """Return the mean prediction over the cover."""
    sizes = np.diff(trees.starts)
    share = trees.cover / np.repeat(np.where(sizes > 1, trees.cover[trees.starts[:-1]], 1), sizes)
    share = np.where(np.repeat(sizes, sizes) > 1, share * (trees.nodes["left"] == 0), 1)
    means, total = (
        np.add.reduceat(share[:, None] * trees.values, trees.starts[:-1]),
        np.zeros(n_outputs),
    )
    np.add.at(total, trees.outputs[:, None] + np.arange(means.shape[1]), means)
    return total


def shapley_values(
    trees: Trees,
    matrix: Matrix,
    players: Array,
    n_outputs: int,
    pool: ThreadPool,
    held: tuple[int, float] = (-1, 0.0),
) -> Array:
    """Return rows × players × outputs, where matrix column j belongs to ``players[j]``.

    A `held` player gets nothing, and is always absent (0.0) or present (1.0).
    """
    size, largest = trees.nodes.size, int(np.diff(trees.starts).max())
    nodes, starts = frozen(trees.nodes, None), frozen(trees.starts, np.int64)
    parent, player, earlier, n_players = np.zeros((4, size), np.int32)
    paths = _Paths(parent, player, earlier, np.ones(size), n_players)
    _trace(nodes, starts, frozen(trees.cover, float), players, paths)
    points, weights = np.polynomial.legendre.leggauss(max(1, (n_players.max() + 1) // 2))
    model = nodes, frozen(trees.category_sets, np.uint8), frozen(trees.values, float), paths
    outputs, stride = frozen(trees.outputs, np.int64), max(1, _NODES_PER_CALL // largest)
    found = np.empty((matrix.n_rows, players.max() + 1, n_outputs))

    def work(rows: slice) -> None:
        count = rows.stop - rows.start
        state, space = np.empty((largest, count), np.uint8), np.empty((2, largest, count))
        total = np.zeros((n_outputs, players.max() + 1, count))
        for first in range(0, len(trees), stride):
            pool.check()
            some = starts[first : first + stride + 1], outputs[first:]
            _explain(
                *model,
                *some,
                (points + 1) / 2,
                weights / 2,
                *held,
                matrix,
                rows.start,
                state,
                *space,
                total,
            )
        found[rows] = total.T

    pool.blocks(work, matrix.n_rows, min(_BLOCK, max(8, _CELLS_PER_BLOCK // largest)))
    return found


def interaction_values(
    trees: Trees, matrix: Matrix, players: Array, n_outputs: int, pool: ThreadPool
) -> Array:
    """Return rows × players × players × outputs (Lundberg, Erion and Lee, 2018).

    Two players share what one's value gains by the other's presence. The rest is on the diagonal.
    """
    values = partial(shapley_values, matrix=matrix, players=players, n_outputs=n_outputs, pool=pool)
    whole = values(trees)
    pairs = np.zeros((len(whole), whole.shape[1], *whole.shape[1:]))
    splits = np.flatnonzero(trees.nodes["left"])
    tree_of, player_of = (
        trees.starts.searchsorted(splits, "right") - 1,
        players[trees.nodes["feature"][splits]],
    )
    for player in np.unique(player_of).tolist():
        own = Trees.join([trees[k : k + 1] for k in np.unique(tree_of[player_of == player])])
        pairs[:, player] = (values(own, held=(player, 1.0)) - values(own, held=(player, 0.0))) / 2
    diagonal = np.arange(whole.shape[1])
    pairs[:, diagonal, diagonal] = whole - pairs.sum(axis=2)
    return pairs


@kernel
def _trace(nodes: Array, starts: Array, cover: Array, players: Array, paths: _Paths) -> None:
    for tree in range(starts.size - 1):
        root = starts[tree]
        for node in range(root, starts[tree + 1]):
            if nodes[node].left == 0:
                continue
            player, above = players[nodes[node].feature], node
            while above != root and paths.player[above] != player:
                above = root + paths.parent[above]
            for child in range(root + nodes[node].left, root + nodes[node].left + 2):
                paths.parent[child], paths.player[child] = node - root, player
                paths.earlier[child] = above - root if above != root else -1
                paths.share[child] = paths.share[above] * cover[child] / cover[node]
                paths.n_players[child] = paths.n_players[node] + (above == root)


@inline
def _by_state(state: int, passes: float, fails_here: float, failed_above: float) -> float:
    return passes if state == _PASSES else fails_here if state == _FAILS_HERE else failed_above


@kernel
def _explain(
    nodes: Array,
    category_sets: Array,
    values: Array,
    paths: _Paths,
    starts: Array,
    outputs: Array,
    points: Array,
    weights: Array,
    held: int,
    held_at: float,
    matrix: Matrix,
    first_row: int,
    state: Array,
    products: Array,
    sums: Array,
    total: Array,
) -> None:
    count = state.shape[1]
    for tree in range(starts.size - 1):
        root, size = starts[tree], starts[tree + 1] - starts[tree]
        for at in range(size):
            node = nodes[U(root + at)]
            if node.left:
                earlier = paths.earlier[root + node.left]
                left, right, above = state[node.left], state[node.left + 1], state[max(earlier, 0)]
                for r in range(count):
                    side = goes_left(
                        node, category_sets, value_at(matrix, first_row + r, node.feature)
                    )
                    failed = (earlier >= 0) & (above[r] != _PASSES)
                    left[r], right[r] = max(2 * failed, 1 - side), max(2 * failed, 0 + side)

        for point, weight in zip(points, weights):
            for r in range(count):
                products[0, r] = 1
            for at in range(1, size):
                z, before = _shares(paths, root, at)
                t = held_at if paths.player[root + at] == held else point
                old = 1 / (before * (1 - t) + t)
                passes, fails, failed = (z * (1 - t) + t) * old, z * (1 - t) * old, z / before
                own, above, here = products[at], products[paths.parent[root + at]], state[at]
                for r in range(count):
                    own[r] = above[r] * _by_state(here[r], passes, fails, failed)

            for column in range(values.shape[1]):
                for at in range(size - 1, 0, -1):
                    own, here, left = sums[at], state[at], nodes[U(root + at)].left
                    if left:
                        a, b = sums[left], sums[left + 1]
                        for r in range(count):
                            own[r] = a[r] + b[r]
                    else:
                        product, value = products[at], values[root + at, column] * weight
                        for r in range(count):
                            own[r] = product[r] * value
                    if paths.player[root + at] == held:
                        continue
                    # What this test adds to the player's term, beyond its earlier tests.
                    (z, before), t = _shares(paths, root, at), point
                    old = (1 - before) / (before * (1 - t) + t)
                    passes, fails = (1 - z) / (z * (1 - t) + t) - old, -1 / (1 - t) - old
                    credit = total[outputs[tree] + column, paths.player[root + at]]
                    for r in range(count):
                        credit[r] += own[r] * _by_state(here[r], passes, fails, 0.0)


@inline
def _shares(paths: _Paths, root: int, at: int) -> tuple[float, float]:
    earlier = paths.earlier[root + at]
    return paths.share[root + at], paths.share[root + earlier] if earlier >= 0 else 1.0
