"""The rows that most often share a leaf with a given row."""

from typing import Any

import numpy as np

from skensemble._estimator.base import thread_pool
from skensemble._estimator.rules import whole
from skensemble._estimator.tree_views import leaves_of
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.threads import ThreadPool


def nearest_rows(forest: Any, X: Any, among: Any, n_neighbors: int) -> tuple[Array, Array]:
    queries = leaves_of(forest, X)
    reference = queries if among is None else leaves_of(forest, among)
    available = reference.shape[1] - (among is None)
    if not whole(1, available).allows(n_neighbors):
        raise ValueError(f"n_neighbors must be from 1 to {available}, got {n_neighbors!r}.")
    starts = forest._model.trees.starts
    with thread_pool(forest) as pool:
        shared, found = _count_shared(queries, reference, starts, n_neighbors, among is None, pool)
    return shared / len(queries), found


def _count_shared(
    queries: Array,
    reference: Array,
    starts: Array,
    n_neighbors: int,
    skip_own: bool,
    pool: ThreadPool,
) -> tuple[Array, Array]:
    """Take each tree's leaves for two sets of rows. Return shared leaves and reference rows."""
    members = np.argsort(reference, axis=1).astype(np.uint32).ravel()
    sizes = np.bincount((reference + starts[:-1, None]).ravel(), minlength=starts[-1])
    bounds = np.append(0, np.cumsum(sizes))
    leaves = np.ascontiguousarray((queries + starts[:-1, None]).T)
    shared, found = np.empty((2, len(leaves), n_neighbors), np.int64)

    def work(part: slice) -> None:
        counts, touched = np.zeros((2, reference.shape[1]), np.int64)
        first = part.start if skip_own else -len(leaves)
        _nearest(leaves[part], first, bounds, members, counts, touched, shared[part], found[part])

    pool.blocks(work, len(leaves), 1024)
    return shared, found


@kernel
def _nearest(
    leaves: Array,
    first: int,
    bounds: Array,
    members: Array,
    counts: Array,
    touched: Array,
    shared: Array,
    found: Array,
) -> None:
    wanted = found.shape[1]
    for query in range(len(leaves)):
        size = 0
        for leaf in leaves[query]:
            for k in range(bounds[leaf], bounds[leaf + 1]):
                row = members[U(k)]
                if counts[row] == 0:
                    touched[size] = row
                    size += 1
                counts[row] += 1
        for row in range(min(wanted + 1, counts.size)):  # In case too few share any leaf.
            if counts[row] == 0:
                touched[size] = row
                size += 1
        best, rows = shared[query], found[query]
        for place in range(wanted):
            best[place] = -1
        for row in touched[:size]:
            count, counts[row], place = counts[row], 0, wanted
            if row == first + query:
                continue
            while place and (count, -row) > (best[place - 1], -rows[place - 1]):
                place -= 1
                if place + 1 < wanted:
                    best[place + 1], rows[place + 1] = best[place], rows[place]
            if place < wanted:
                best[place], rows[place] = count, row
