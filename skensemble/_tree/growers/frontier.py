"""A growing tree: its nodes, the leaves that may yet be split, and the features each may use.

These steps see only sums, never rows. Every thread keeps its own copy, and as all decide from the
same sums, the copies agree.
"""

from typing import Any, NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, Record, S, U, inline, on_demand, step
from skensemble._runtime.seeds import draw_next, mix
from skensemble._tree.format import NODE
from skensemble._tree.histogram.cells import CELL, is_wide, set_sums, starting_with, sums_of
from skensemble._tree.histogram.fixed_point import Totals
from skensemble._tree.splitting.gradient import (
    Penalties,
    is_enough,
    leaf_score,
    leaf_value,
    split_type,
)
from skensemble._tree.splitting.vector import unsplit_score

#: What a node's state holds after its sums.
_STATE = [
    ("key", "u8"),  # Follows from the path to the node, not from the order of growth.
    ("lower", "f8"),  # Bounds on the node's value.
    ("upper", "f8"),
    ("value", "f8"),
    ("score", "f8"),
    ("gain", "f8"),  # Of its best split; 0 if it has none.
    ("depth", "i4"),
    ("parent", "i4"),
]
# A gain this small beside the node's own score is rounding error.
_NOISE = 1e-13


class Limits(NamedTuple):
    """The shapes and features that a tree may have."""

    max_depth: int
    max_leaves: int
    best_first: bool
    min_rows_to_split: int
    per_tree: int  # How many features are drawn for the tree, of those for a level, and a node.
    per_level: int
    per_node: int
    monotonic: Array  # -1, 0 or 1 for each feature.
    groups: Array  # A branch uses the features of one row of this mask. No rows: no limit.
    max_interacting: int  # The most features in one branch. 0: no limit.


class Frontier(NamedTuple):
    nodes: Array
    states: Array
    splits: Array
    waiting: Array  # The leaves that have a split worth making.
    sizes: Array  # Of the tree, and of `waiting`.
    drawn: Array
    allowed: Array

    @classmethod
    def of(cls, max_leaves: int, n_features: int, cell: Any = CELL) -> "Frontier":
        size = 2 * max_leaves - 1
        states = np.empty(size, starting_with(cell, _STATE))
        tree = np.empty(size, NODE), states, np.empty(size, split_type(cell))
        waiting, sizes, drawn = (np.zeros(n, np.int64) for n in (max_leaves, 2, n_features + 1))
        return cls(*tree, waiting, sizes, drawn, np.empty(n_features, np.bool_))


@inline
def _open(frontier: Frontier, node: int, penalties: Penalties) -> None:
    state = frontier.states[node]
    state.value = leaf_value(state.g, state.mass, state, penalties)
    state.score = leaf_score(state.g, state.mass, state.value, penalties)
    if is_wide(state):
        state.score = unsplit_score(state, penalties.counting.bits, penalties.l2)
    state.gain = 0
    frontier.nodes[node].left = 0
    frontier.sizes[0] += 1


@inline
def open_root(frontier: Frontier, totals: Totals, key: int, penalties: Penalties) -> None:
    """Begin a new tree. A wide root must have its sums already."""
    root = frontier.states[0]
    root.g, root.mass, root.key, root.depth, root.parent = totals.g, totals.mass, key, 0, -1
    root.lower, root.upper = -penalties.max_step, penalties.max_step
    frontier.sizes[0] = frontier.sizes[1] = 0
    _open(frontier, 0, penalties)


@inline
def may_split(frontier: Frontier, node: int, limits: Limits, penalties: Penalties) -> bool:
    state = frontier.states[node]
    has_room = state.depth < limits.max_depth and frontier.sizes[0] < 2 * limits.max_leaves - 1
    has_rows = state.mass & penalties.counting.mask >= limits.min_rows_to_split
    return has_room and has_rows and is_enough(state.mass, penalties, 2)


@inline
def begin_search(state: Record, penalties: Penalties, best: Record) -> None:
    best.feature = -1
    best.score = max(state.score, 0.0) * (1 + _NOISE) + penalties.min_gain


@step
def adopt_best(frontier: Frontier, node: int, candidates: Array) -> None:
    """Take the best of the threads' candidates; on a tie, that of the lowest feature."""
    best = 0
    for k in range(1, candidates.size):
        if candidates[k].score > candidates[best].score:
            best = k
    if candidates[best].feature >= 0:
        frontier.splits[node] = candidates[best]
        frontier.states[node].gain = candidates[best].score - frontier.states[node].score
        frontier.waiting[frontier.sizes[1]] = node
        frontier.sizes[1] += 1


@step
def split_next(frontier: Frontier, limits: Limits, penalties: Penalties) -> int:
    """Give a waiting leaf its two children and return it, or -1 if the tree is finished."""
    states, waiting, sizes = frontier.states, frontier.waiting, frontier.sizes
    last = sizes[1] - 1
    if last < 0 or sizes[0] >= 2 * limits.max_leaves - 1:
        return -1
    pick = last  # If all will be split, depth first keeps the fewest histograms alive.
    if limits.best_first:
        for k in range(last):
            if states[U(waiting[k])].gain > states[U(waiting[pick])].gain:
                pick = k
    parent = waiting[pick]
    waiting[pick], sizes[1] = waiting[last], last
    split_leaf(frontier, parent, limits, penalties)
    return parent


@inline
def split_leaf(frontier: Frontier, parent: int, limits: Limits, penalties: Penalties) -> None:
    nodes, states, splits, left = (
        frontier.nodes,
        frontier.states,
        frontier.splits,
        frontier.sizes[0],
    )
    node, state, split = nodes[parent], states[parent], splits[parent]
    node.left, node.feature, node.threshold = left, split.feature, split.threshold
    node.missing_left, node.category_set = split.missing_left, parent if split.split_bin < 0 else -1
    for side in range(2):
        states[left + side] = state
        child = states[left + side]
        set_sums(child, sums_of(state) - sums_of(split) if side else sums_of(split))
        child.key, child.depth, child.parent = mix(state.key, side), state.depth + 1, parent
        _open(frontier, left + side, penalties)
    sign = limits.monotonic[split.feature]
    if sign:  # Nothing below one child may cross to the other's side.
        low, high = states[left + (sign < 0)], states[left + (sign > 0)]
        low.upper = high.lower = (low.value + high.value) / 2


@inline
def smaller_first(frontier: Frontier, parent: int, penalties: Penalties) -> tuple[int, int]:
    """Return a node's children, first the one whose histogram is cheaper to build."""
    left, states, mask = S(frontier.nodes[parent].left), frontier.states, penalties.counting.mask
    right_is_smaller = states[left].mass & mask > states[left + 1].mass & mask
    return left + right_is_smaller, left + 1 - right_is_smaller


@inline
def worth_searching(
    frontier: Frontier, pair: tuple[int, int], limits: Limits, penalties: Penalties
) -> bool:
    first, second = pair
    return may_split(frontier, first, limits, penalties) or may_split(
        frontier, second, limits, penalties
    )


@step
def allow_features(frontier: Frontier, node: int, limits: Limits, first: int, last: int) -> int:
    """Draw a node's features from those that its branch may use.

    All are flagged in `frontier.allowed`. Those from `first` up to `last` are also listed, in
    order, in `frontier.drawn`, and their number is returned.
    """
    nodes, states, _, _, _, shuffled, allowed = frontier
    n_features = allowed.size
    for feature in range(n_features):
        shuffled[feature], allowed[feature] = feature, True
    size = n_features
    tree_key = mix(states[0].key, 2)
    level_key = mix(tree_key, -1 - states[node].depth)
    for count, key in ((limits.per_tree, tree_key), (limits.per_level, level_key)):
        if count < size:
            for position in range(count):
                draw_next(shuffled, position, size, key)
            size = count
    if node and (len(limits.groups) or limits.max_interacting):
        _limit_interactions(nodes, states, node, limits, allowed)
    kept = 0
    for position in range(size):
        shuffled[kept] = shuffled[position]
        kept += allowed[shuffled[position]]
    if limits.per_node < kept:
        for position in range(limits.per_node):
            draw_next(shuffled, position, kept, mix(states[node].key, 3))
        kept = limits.per_node
    if kept < n_features:
        for feature in range(n_features):
            allowed[feature] = False
        for position in range(kept):
            allowed[shuffled[position]] = True
    position = U(0)
    for feature in range(U(first), U(last)):
        shuffled[position] = feature
        position += U(allowed[feature])
    return S(position)


@on_demand
def _limit_interactions(
    nodes: Array, states: Array, node: int, limits: Limits, allowed: Array
) -> None:
    for feature in range(allowed.size):
        allowed[feature] = False
    n_used, above = 0, S(states[node].parent)
    while above >= 0:
        n_used += not allowed[nodes[above].feature]
        allowed[nodes[above].feature] = True
        above = S(states[above].parent)
    if n_used < limits.max_interacting:
        for feature in range(allowed.size):
            allowed[feature] = True
    for group in range(len(limits.groups)):
        above = S(states[node].parent)
        while above >= 0 and limits.groups[group, nodes[above].feature]:
            above = S(states[above].parent)
        if above < 0:
            for feature in range(allowed.size):
                allowed[feature] |= limits.groups[group, feature]
