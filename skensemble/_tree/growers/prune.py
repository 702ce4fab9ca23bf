"""Pruning of a grown tree, from the leaves up."""

from collections.abc import Callable

import numpy as np

from skensemble._runtime.jit import Array, kernel
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import Grower


def prune_by_cost(tree: Trees, leaves: Array, cost: float) -> Trees:
    """Cost-complexity pruning: keep the subtree with the most gain, less `cost` per split."""
    worth = tree.gain - cost
    _add_up_worth(tree.nodes, worth)
    return _keep_splits(tree, worth > 0, leaves)


def prune_by_gain(tree: Trees, leaves: Array, min_gain: float) -> Trees:
    """Undo each split that gains less than `min_gain`, unless a split below it stays."""
    n_good = (tree.gain >= min_gain).astype(float)
    _add_up_worth(tree.nodes, n_good)
    return _keep_splits(tree, n_good > 0, leaves)


@kernel
def _add_up_worth(nodes: Array, worth: Array) -> None:
    """Add to each split's own worth that of the splits below it which are worth having."""
    for node in range(nodes.size - 1, -1, -1):
        left = nodes[node].left
        worth[node] = max(0.0, worth[node] + worth[left] + worth[left + 1]) if left else 0.0


@kernel
def _find_homes(nodes: Array, keep: Array, home: Array) -> None:
    for node in range(nodes.size):
        left = nodes[node].left
        if left and (home[node] != node or not keep[node]):
            home[left] = home[left + 1] = home[node]


def _keep_splits(tree: Trees, keep: Array, leaves: Array) -> Trees:
    """Drop what lies below the other splits, and renumber `leaves` to match."""
    home = np.arange(tree.nodes.size)  # The node that takes over each node's rows.
    _find_homes(tree.nodes, keep, home)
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
