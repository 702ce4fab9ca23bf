"""Pruning of a grown tree, from the leaves up."""

from collections.abc import Callable

import numpy as np

from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import Grower


def prune_by_cost(tree: Trees, leaves: Array, cost: float) -> Trees:
    """Cost-complexity pruning: keep the subtree with the most gain, less `cost` per split."""
    worth = np.zeros(tree.nodes.size)
    for node, left in _splits_upward(tree):
        worth[node] = max(0, tree.gain[node] - cost + worth[left] + worth[left + 1])
    return _keep_splits(tree, worth > 0, leaves)


def prune_by_gain(tree: Trees, leaves: Array, min_gain: float) -> Trees:
    """Undo each split that gains less than `min_gain`, unless a split below it stays."""
    keep = np.zeros(tree.nodes.size, bool)
    for node, left in _splits_upward(tree):
        keep[node] = tree.gain[node] >= min_gain or keep[left] or keep[left + 1]
    return _keep_splits(tree, keep, leaves)


def _splits_upward(tree: Trees) -> list[tuple[int, int]]:
    return [(node, left) for node, left in enumerate(tree.nodes["left"].tolist()) if left][::-1]


def _keep_splits(tree: Trees, keep: Array, leaves: Array) -> Trees:
    """Drop what lies below the other splits, and renumber `leaves` to match."""
    home = np.arange(tree.nodes.size)  # The node that takes over each node's rows.
    for node, left in reversed(_splits_upward(tree)):
        if home[node] != node or not keep[node]:
            home[left : left + 2] = home[node]
    alive = home == np.arange(home.size)
    number = np.cumsum(alive) - 1
    leaves[:] = number[home][leaves]
    nodes = tree.nodes[alive]
    nodes["left"] = np.where(keep[alive], number[nodes["left"]], 0)
    return Trees.one(
        nodes, tree.values[alive], tree.cover[alive], tree.gain[alive], tree.category_sets
    )


class Pruning:
    """A grower whose trees are pruned once they are grown."""

    def __init__(self, grower: Grower, prune: Callable[[Trees, Array], Trees]) -> None:
        self.grower, self.prune, self.room = grower, prune, grower.room

    def grow(self, derivatives: Array, active: Array | None, key: int, leaves: Array) -> Trees:
        return self.prune(self.grower.grow(derivatives, active, key, leaves), leaves)
