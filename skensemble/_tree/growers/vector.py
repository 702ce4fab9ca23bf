"""Trees with a value for every output in each leaf.

A split scores the sum of the outputs' gains. With more outputs than a wide cell has pairs, each
tree deals them out among the pairs at random, with random signs. Products of different outputs
then cancel on average, so the score still estimates that sum (Iosipoi and Vakhrushev, 2022). The
leaves are always set from each output's own gradients and Hessians.
"""

import math
from dataclasses import replace

import numpy as np

from skensemble._data.dataset import Binned, Dataset
from skensemble._runtime.jit import Array, S, U, inline, kernel
from skensemble._runtime.seeds import draw_next, mix
from skensemble._runtime.threads import ThreadPool
from skensemble._runtime.vectors import load, store
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import TreeParams
from skensemble._tree.growers.histogram import HistogramGrower
from skensemble._tree.histogram.cells import N_WIDE_PAIRS, WIDE_CELL
from skensemble._tree.histogram.fixed_point import EVERYONE

_CELLS_PER_TASK = 2**17
_BLOCK = 256  # Rows whose projections stay in the fastest cache while all outputs add to them.


class VectorGrower:
    """Derivatives are outputs × rows × 2. In the search, gradients count in units of `sizes`."""

    def __init__(
        self, dataset: Dataset, binned: Binned, params: TreeParams, sizes: Array, pool: ThreadPool
    ) -> None:
        n_used = min(sizes.size, N_WIDE_PAIRS)
        searched = replace(  # A cell's mass is `n_used` times the outputs' mean Hessian.
            params,
            cell=WIDE_CELL,
            l1=0.0,
            max_step=math.inf,
            min_hessian=params.min_hessian * n_used,
            category_cost=params.category_cost * n_used,
            category_smoothing=params.category_smoothing / n_used,
        )
        self.inner = HistogramGrower(dataset, binned, searched, pool)
        self.params, self.scales, self.pool = params, 1 / sizes, pool

    def _project(self, derivatives: Array, key: int) -> None:
        """Fill the inner grower's `room` with the pairs that the next tree is searched on."""
        order, factors = np.arange(self.scales.size), self.scales.copy()
        _deal(key, order, factors)
        flat, room = derivatives.reshape(order.size, -1), self.inner.room
        self.pool.blocks(
            lambda rows: _add_outputs(
                flat, order, factors, rows.start, np.empty(2 * _BLOCK), room[rows]
            ),
            len(room),
            _CELLS_PER_TASK // order.size,
        )

    def grow(self, derivatives: Array, active: Array | None, key: int, leaves: Array) -> Trees:
        self._project(derivatives, key)
        tree = self.inner.grow(self.inner.room, active, key, leaves)
        return self._with_steps(tree, derivatives, active, leaves)

    def _with_steps(
        self, tree: Trees, derivatives: Array, active: Array | None, leaves: Array
    ) -> Trees:
        """Give each node the Newton step of each output on the `active` rows."""
        values, lefts = np.empty((tree.nodes.size, len(derivatives))), tree.nodes["left"].copy()
        rows = EVERYONE if active is None else active, leaves
        penalties = float(self.params.l2), float(self.params.l1), float(self.params.max_step)

        def work(outputs: slice) -> None:
            sums = np.empty((lefts.size, 2))
            _set_steps(derivatives[outputs], *rows, lefts, *penalties, outputs.start, sums, values)

        self.pool.blocks(work, len(derivatives), max(1, _CELLS_PER_TASK // leaves.size))
        return tree.with_values(values)


@kernel
def _deal(key: int, order: Array, factors: Array) -> None:
    """Shuffle the outputs, and give them signs, unless each can have a pair of its own."""
    for position in range(order.size if order.size > N_WIDE_PAIRS else 0):
        draw_next(order, position, order.size, mix(key, -1))
        factors[position] *= 1.0 if mix(mix(key, -2), position) & U(1) else -1.0


@kernel
def _add_outputs(
    derivatives: Array, order: Array, factors: Array, first: int, sums: Array, out: Array
) -> None:
    """A pair gets the sum of its outputs' gradients, and the mean of their Hessians."""
    for start in range(0, len(out), _BLOCK):
        own = out[start : start + _BLOCK]
        for pair in range(N_WIDE_PAIRS):
            for i in range(sums.size):
                sums[i] = 0
            outputs = order[pair::N_WIDE_PAIRS]
            for output in outputs:
                source = derivatives[output, 2 * (first + start) :]
                for i in range(len(own)):
                    sums[U(2 * i)] += source[U(2 * i)] * factors[output]
                    sums[U(2 * i + 1)] += source[U(2 * i + 1)] * (1 / outputs.size)
            for i in range(len(own)):
                own[i, 2 * pair], own[i, 2 * pair + 1] = sums[U(2 * i)], sums[U(2 * i + 1)]


@kernel
def _set_steps(
    derivatives: Array,
    active: Array,
    leaves: Array,
    lefts: Array,
    l2: float,
    l1: float,
    max_step: float,
    first: int,
    sums: Array,
    values: Array,
) -> None:
    for output in range(len(derivatives)):
        _sum_by_node(derivatives[output], active, leaves, lefts, sums)
        for node in range(lefts.size):
            g, curvature = sums[node, 0], sums[node, 1] + l2
            size = min(max(abs(g) - l1, 0.0) / curvature, max_step) if curvature > 0 else 0.0
            values[node, first + output] = -size if g > 0 else size


@inline
def _sum_by_node(pairs: Array, active: Array, leaves: Array, lefts: Array, sums: Array) -> None:
    for node in range(lefts.size):
        sums[node, 0] = sums[node, 1] = 0
    for row in range(leaves.size):
        at = 2 * leaves[row]
        pair = load(pairs, 2 * row, 2) * S(active.size == 0 or active[row])
        store(sums, at, load(sums, at, 2) + pair)
    for node in range(lefts.size - 1, -1, -1):
        if lefts[node]:
            store(
                sums, 2 * node, load(sums, 2 * lefts[node], 2) + load(sums, 2 * lefts[node] + 2, 2)
            )
