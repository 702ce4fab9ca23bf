"""What the growers of gradient trees share: settings in, integers, and a finished tree out."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.frontier import Frontier, Limits
from skensemble._tree.histogram.cells import CELL, as_derivatives
from skensemble._tree.histogram.fixed_point import (
    EVERYONE,
    Counting,
    Rounding,
    Totals,
    Units,
    quantize,
    totals_of,
    units_of,
)
from skensemble._tree.splitting.gradient import Rules

#: Kernels return to Python after this many splits, so that even a huge tree hears Ctrl-C.
SPLITS_PER_CALL = 1024
#: A `category_cost` at which columns of noise, whose many subsets fit anything, rarely win.
CATEGORY_PENALTY = 0.5


@dataclass(frozen=True)
class TreeParams:
    """The settings of a gradient tree, in the units of the loss."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows: int = 1
    min_rows_to_split: int = 2
    min_hessian: float = 0.0
    min_share: float = 0.0  # Of the whole tree's Hessian.
    l2: float = 0.0
    l1: float = 0.0
    min_gain: float = 0.0  # Compared with G_L²/(H_L+λ) + G_R²/(H_R+λ) − G²/(H+λ).
    max_step: float = math.inf
    category_smoothing: float = 0.0  # In rows of average Hessian.
    category_cost: float = 0.0  # In multiples of the gain that noise alone gives one category.
    random_thresholds: bool = False
    features: tuple[int, int, int] | None = None  # How many are drawn per tree, level and node.
    monotonic: Array | None = None
    groups: Array | None = None
    max_interacting: int = 0
    cell: Any = CELL  # A wide one allows neither `l1`, `max_step` nor `monotonic`.

    def limits(self, n_rows: int, n_features: int) -> Limits:
        max_depth = int(self.max_depth or n_rows)
        possible = min(2 ** min(max_depth, 32), n_rows)
        max_leaves = min(int(self.max_leaves or possible), possible)
        per_tree, per_level, per_node = map(int, self.features or [n_features] * 3)
        monotonic = np.zeros(n_features, np.int8) if self.monotonic is None else self.monotonic
        groups = np.empty((0, n_features), bool) if self.groups is None else self.groups
        shape = max_depth, max_leaves, max_leaves < possible, int(self.min_rows_to_split)
        return Limits(
            *shape, per_tree, per_level, per_node, monotonic, groups, self.max_interacting
        )

    def rules(self, n_rows: int) -> Rules:
        numbers = [float(getattr(self, name)) for name in Rules._fields[:-2]]
        counting = Counting.of(int(self.min_rows), n_rows, self.min_rows_to_split > 2)
        return Rules._make([*numbers, counting, self.random_thresholds])


def to_tree(frontier: Frontier, units: Units) -> Trees:
    """Return a finished tree, in the units of the loss."""
    size = frontier.sizes[0]
    values, cover, gain = table = np.empty((3, size))
    _read_states(frontier.states, units.gradient, units.hessian, units.count_bits, table)
    nodes, category_sets = frontier.nodes[:size], frontier.splits["categories"]
    # Values will be shrunk and gains tidied. A view of the covers would keep the old ones too.
    return Trees.one(nodes, values[:, None], cover.copy(), gain, category_sets)


@kernel
def _read_states(states: Array, g_unit: float, h_unit: float, count_bits: int, out: Array) -> None:
    for node in range(out.shape[1]):
        out[0, node] = states[node].value * (g_unit / h_unit)
        out[1, node] = (states[node].mass >> count_bits) * h_unit
        out[2, node] = states[node].gain * (g_unit * (g_unit / h_unit))


class Grower(ABC):
    """Grows one tree after another on the same rows."""

    def __init__(
        self, params: TreeParams, n_rows: int, n_features: int, n_threads: int, pool: ThreadPool
    ) -> None:
        self.params, self.pool = params, pool
        self.limits, self.rules = params.limits(n_rows, n_features), params.rules(n_rows)
        self.rounding = Rounding.of(n_rows, n_threads, pool.signals, params.cell)
        self.pairs = self.rounding.pairs
        #: Derivatives that are written here take no memory of their own, but are lost in `grow`.
        self.room = as_derivatives(self.pairs)
        self.frontiers = [
            Frontier.of(self.limits.max_leaves, n_features, params.cell) for _ in range(n_threads)
        ]

    def grow(self, derivatives: Array, active: Array | None, key: int, leaves: Array) -> Trees:
        """Fit a tree to the `active` rows' gradients and Hessians, and write every row's leaf."""
        units = self._grow(derivatives, EVERYONE if active is None else active, key, leaves)
        return to_tree(self.frontiers[0], units)

    @abstractmethod
    def _grow(self, derivatives: Array, active: Array, key: int, leaves: Array) -> Units:
        """Fill the pairs, and grow every thread's frontier from its root."""

    def quantize(self, derivatives: Array, active: Array) -> tuple[Units, Totals]:
        """Fill the pairs, for a grower that needs them before its kernel starts."""
        given = derivatives.ravel(), active, self.rules.counting, self.rounding
        found = self.pool.together(lambda me: _quantize(me, *given), range(len(self.frontiers)))
        return Units(*found[0][0]), Totals(*found[0][1])


@kernel
def _quantize(
    me: int, derivatives: Array, active: Array, counting: Counting, rounding: Rounding
) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    quantize(me, derivatives, active, counting, rounding)
    return units_of(rounding, counting)[:], totals_of(rounding)[:]
