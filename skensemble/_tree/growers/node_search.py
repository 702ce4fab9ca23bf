"""From the shards' histograms of a node to its best split, wherever the shards are held."""

from typing import NamedTuple, Self

import numpy as np

from skensemble._data.bins import Bins
from skensemble._runtime.jit import Array, Record, S, inline, step
from skensemble._tree.growers.frontier import (
    Frontier,
    Limits,
    allow_features,
    begin_search,
    may_split,
)
from skensemble._tree.histogram.cells import (
    add_to,
    cumulate_into,
    move_into,
    subtract,
)
from skensemble._tree.splitting.gradient import (
    Penalties,
    Scratch,
    next_occupied,
    search_categories,
    search_numbers,
)
from skensemble._tree.splitting.rules import (
    middle_bin,
)


class Features(NamedTuple):
    """The bins of all features, and the range of them that one thread searches."""

    edges: Array
    starts: Array
    categorical: Array
    zero_bins: Array
    first: int
    last: int

    @classmethod
    def shared(cls, bins: Bins, n_threads: int) -> list[Self]:
        """Give each thread about as many bins to search."""
        bounds = np.searchsorted(bins.starts, np.linspace(0, bins.starts[-1], n_threads + 1))
        arrays = bins.edges, bins.starts, bins.categorical, bins.zero_bins
        return [cls(*arrays, *bounds[k : k + 2].tolist()) for k in range(n_threads)]


@step
def merge(partials: Array, features: Features, node: Record, sums: Array, parent: Array) -> None:
    """Move the shards' histograms into `sums`, cumulated, and take that from `parent` if given."""
    for feature in range(features.first, features.last):
        start, stop = features.starts[feature], features.starts[feature + 1]
        own, first = sums[start:stop], partials[0][start:stop]
        for shard in range(1, len(partials)):
            move_into(first, partials[shard][start:stop])
        cumulate_into(own, first)
        g, mass = node.g - own[-1].g, node.mass - own[-1].mass
        if mass:  # These are the zeros that sparse rows leave out.
            for b in range(features.zero_bins[feature], own.size):
                add_to(own, b, g, mass)
        if parent.size:
            subtract(parent[start:stop], own)


@inline
def search(
    sums: Array,
    features: Features,
    frontier: Frontier,
    node: int,
    limits: Limits,
    penalties: Penalties,
    scratch: Scratch,
    best: Record,
) -> None:
    """Find the node's best split among one thread's features."""
    state, starts = frontier.states[node], features.starts
    begin_search(state, penalties, best)
    if not may_split(frontier, node, limits, penalties):
        return
    allow_features(frontier, node, limits)
    for feature in range(features.first, features.last):
        if frontier.allowed[feature]:
            column = sums[starts[feature] : starts[feature + 1]]
            if features.categorical[feature]:
                search_categories(column, feature, state, penalties, scratch, best)
            else:
                sign = S(limits.monotonic[feature])
                search_numbers(column, feature, sign, state, penalties, scratch.scores, best)
    if best.feature >= 0 and best.split_bin >= 0:
        first, n_bins = starts[best.feature], starts[best.feature + 1] - starts[best.feature]
        after = next_occupied(sums[first : first + n_bins], best.split_bin)
        best.split_bin = middle_bin(best.split_bin, after, n_bins)
        best.threshold = features.edges[first + best.split_bin]
