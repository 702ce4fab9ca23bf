"""Growth a level at a time, for rows that are slow to reach: on disk, or on other machines.

The tree must be the one that growth node by node would give. So nodes are first split in a
*draft*, many in each pass over the rows. A node's best split does not depend on when it is sought,
so the real order of growth can then be replayed on the draft, and shows which leaves it yet needs.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from skensemble._data.bins import Bins
from skensemble._runtime.jit import Array, S, inline, kernel
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams, to_tree
from skensemble._tree.growers.frontier import (
    Frontier,
    Limits,
    adopt_best,
    open_root,
    smaller_first,
    split_leaf,
    split_next,
    worth_searching,
)
from skensemble._tree.growers.node_search import Features, Workspace, merge, search
from skensemble._tree.histogram.cells import (
    CELL,
)
from skensemble._tree.histogram.drawn_columns import DenseRows
from skensemble._tree.histogram.fixed_point import Totals, Units
from skensemble._tree.splitting.gradient import SPLIT, Penalties, penalties_for

_NO_PARENT, _NO_ROWS = np.empty(0, CELL), np.empty(0, np.uint32)


class Moves(NamedTuple):
    """Splits of the draft that the rows have yet to follow, in order."""

    parents: Array
    lefts: Array
    splits: Array

    @classmethod
    def of(cls, draft: Frontier, nodes: list[int]) -> Self:
        parents = np.array(nodes, np.int64)
        return cls(parents, draft.nodes["left"][parents].astype(np.int64), draft.splits[parents])


class Grown(NamedTuple):
    tree: Trees
    moves: Moves  # The last.
    leaves: Array  # The draft's leaves,
    homes: Array  # and the tree's leaf that each lies in.


class LevelwiseGrower:
    def __init__(self, params: TreeParams, bins: Bins, n_rows: int, max_histograms: int) -> None:
        """At most `max_histograms` are asked for at once, and as many are kept between passes."""
        n_features = bins.categorical.size
        self.rules, self.limits = params.rules(n_rows), params.limits(n_rows, n_features)
        # Past this size the draft makes no more guesses, only splits that the tree is sure to have.
        self.guessed_nodes = 4 * self.limits.max_leaves * self.limits.best_first
        room = self.limits.max_leaves * (1 + 3 * self.limits.best_first) + 1
        self.draft, self.draft_limits = (
            Frontier.of(room, n_features),
            self.limits._replace(max_leaves=room),
        )
        self.final = Frontier.of(self.limits.max_leaves, n_features)
        self.twins, self.wanted = np.empty((2, self.final.nodes.size), np.int64)
        (self.features,) = Features.shared(bins, 1)
        self.workspace, self.best = Workspace.of(self.features, DenseRows()), np.empty(1, SPLIT)
        self.n_cells, self.max_histograms = bins.edges.size, max(max_histograms, 2)

    def grow(
        self,
        units: Units,
        totals: Totals,
        root: Array,
        key: int,
        histograms_of: Callable[[Moves, Array], Array],
    ) -> Grown:
        """Grow from the root's histogram. `histograms_of` moves the rows and sums more nodes."""
        draft, penalties = self.draft, penalties_for(self.rules, units, totals)
        self.kept: dict[int, Array] = {}  # Cumulative histograms, from which to subtract a child's.
        _open_root(draft, totals, key, penalties)
        self._search(root, 0, -1, penalties)

        unmoved: list[int] = []
        while True:
            _open_root(self.final, totals, key, penalties)
            n_wanted = _replay(draft, self.final, self.limits, penalties, self.twins, self.wanted)
            if n_wanted == 0:
                return self._finish(units, Moves.of(draft, unmoved))
            is_cramped = self.limits.best_first and draft.sizes[0] > self.guessed_nodes
            asked: dict[int, int] = {}  # For each node, the sibling that follows from it, or -1.
            for parent in self.wanted[: 1 if is_cramped else n_wanted].tolist():
                if len(asked) + 1 + (parent not in self.kept) > self.max_histograms:
                    break
                small, large, is_worth = _split(draft, parent, self.draft_limits, penalties)
                unmoved.append(parent)
                if is_worth:
                    asked |= {small: large} if parent in self.kept else {small: -1, large: -1}
            if asked:
                histograms = histograms_of(
                    Moves.of(draft, unmoved), np.array(list(asked), np.int64)
                )
                unmoved = []
                for histogram, (node, sibling) in zip(histograms, asked.items()):
                    self._search(histogram, node, sibling, penalties)

    def _search(self, histogram: Array, node: int, sibling: int, penalties: Penalties) -> None:
        sums, states = np.empty(self.n_cells, CELL), self.draft.states
        rest = _NO_PARENT if sibling < 0 else self.kept.pop(int(states[node]["parent"]))
        tools = self.features, self.draft_limits, penalties, self.workspace, self.best, _NO_ROWS
        _search(self.draft, histogram[None], node, sums, sibling, rest, *tools)
        for child, own in ((node, sums), (sibling, rest)):
            if child >= 0 and states[child]["gain"] > 0 and len(self.kept) < self.max_histograms:
                self.kept[child] = own

    def _finish(self, units: Units, moves: Moves) -> Grown:
        size, final_size = self.draft.sizes[0], self.final.sizes[0]
        homes = np.full(size, -1)
        homes[self.twins[:final_size]] = np.arange(final_size)
        for node in np.flatnonzero(homes < 0):  # Below a leaf, where a guess was wrong.
            homes[node] = homes[self.draft.states[node]["parent"]]
        leaves = np.flatnonzero(self.draft.nodes["left"][:size] == 0)
        return Grown(to_tree(self.final, units), moves, leaves, homes[leaves])


_open_root = kernel(open_root)


@kernel
def _split(
    draft: Frontier, parent: int, limits: Limits, penalties: Penalties
) -> tuple[int, int, bool]:
    """Return the smaller child, the larger, and whether to seek their splits."""
    split_leaf(draft, parent, limits, penalties)
    pair = smaller_first(draft, parent, penalties)
    return pair[0], pair[1], worth_searching(draft, pair, limits, penalties)


@kernel
def _search(
    draft: Frontier,
    histograms: Array,
    node: int,
    sums: Array,
    sibling: int,
    rest: Array,
    features: Features,
    limits: Limits,
    penalties: Penalties,
    workspace: Workspace,
    best: Array,
    no_rows: Array,
) -> None:
    merge(histograms, features, draft.states[node], sums, rest)
    for child, own in ((node, sums), (sibling, rest)):
        if child >= 0:
            search(own, no_rows, features, draft, child, limits, penalties, workspace, best[0])
            adopt_best(draft, child, best)
    draft.sizes[1] = 0  # Nothing waits in a draft: the replay says what is next.


@kernel
def _replay(
    draft: Frontier,
    final: Frontier,
    limits: Limits,
    penalties: Penalties,
    twins: Array,
    wanted: Array,
) -> int:
    """Grow `final` by the draft's splits. List those that it makes and the draft has not yet."""
    _copy_split(draft, final, twins, S(0), S(0))
    n_wanted = 0
    while True:
        parent = split_next(final, limits, penalties)
        if parent < 0:
            return n_wanted
        shift = draft.nodes[twins[parent]].left - final.nodes[parent].left
        if draft.nodes[twins[parent]].left:
            for child in smaller_first(final, parent, penalties):
                _copy_split(draft, final, twins, child + shift, child)
        else:
            wanted[n_wanted] = twins[parent]
            n_wanted += 1


@inline
def _copy_split(draft: Frontier, final: Frontier, twins: Array, source: int, node: int) -> None:
    twins[node] = source
    if draft.states[source].gain > 0:
        adopt_best(final, node, draft.splits[source : source + 1])
