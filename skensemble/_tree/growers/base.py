"""What the growers of gradient trees share: settings in, integers, and a finished tree out."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.frontier import Frontier, Limits
from skensemble._tree.histogram.cells import (
    CELL,
    as_derivatives,
)
from skensemble._tree.histogram.fixed_point import EVERYONE, Counting, Totals, Units, quantize
from skensemble._tree.splitting.gradient import Penalties

#: Kernels return to Python after this many splits, so that even a huge tree hears Ctrl-C.
SPLITS_PER_CALL = 256
#: A `category_cost` at which columns of noise, whose many subsets fit anything, rarely win.
CATEGORY_PENALTY = 0.5


@dataclass(frozen=True)
class TreeParams:
    """The settings of a gradient tree, in the units of the loss."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows: int = 1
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

    def limits(self, n_rows: int, n_features: int) -> Limits:
        max_depth = int(self.max_depth or n_rows)
        possible = min(2 ** min(max_depth, 32), n_rows)
        max_leaves = min(int(self.max_leaves or possible), possible)
        per_tree, per_level, per_node = map(int, self.features or [n_features] * 3)
        monotonic = np.zeros(n_features, np.int8) if self.monotonic is None else self.monotonic
        groups = np.empty((0, n_features), bool) if self.groups is None else self.groups
        shape = max_depth, max_leaves, max_leaves < possible
        return Limits(
            *shape, per_tree, per_level, per_node, monotonic, groups, self.max_interacting
        )

    def penalties(self, units: Units, totals: Totals, counting: Counting) -> Penalties:
        """Return the settings in a tree's integer units."""
        hessian = totals.mass >> counting.bits
        min_hessian = max(self.min_hessian / units.hessian, self.min_share * hessian)
        return Penalties(
            l2=float(self.l2) / units.hessian,
            l1=float(self.l1) / units.gradient,
            min_gain=float(self.min_gain) / units.gradient * units.hessian / units.gradient,
            min_hessian=math.ceil(min(min_hessian, 2**62 - 1)),
            counting=counting,
            category_smoothing=float(self.category_smoothing) * hessian / totals.n_rows,
            category_cost=float(self.category_cost)
            * (totals.squares << 2 * units.square_shift)
            / hessian,
            random_thresholds=self.random_thresholds,
        )

    def init_root(self, frontier: Frontier, units: Units, totals: Totals, key: int) -> None:
        frontier.init_root(
            totals.g, totals.mass, key, self.max_step / (units.gradient / units.hessian)
        )


def to_tree(frontier: Frontier, units: Units) -> Trees:
    """Return a finished tree, in the units of the loss."""
    size = frontier.sizes[0]
    values, cover, gain = table = np.empty((3, size))
    _read_states(frontier.states, units.gradient, units.hessian, units.count_bits, table)
    return Trees.one(
        frontier.nodes[:size], values[:, None], cover, gain, frontier.splits["categories"]
    )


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
        self.limits = params.limits(n_rows, n_features)
        self.counting = Counting.of(int(params.min_rows), n_rows)
        self.pairs = np.empty(n_rows, CELL)
        #: Derivatives that are written here take no memory of their own, but are lost in `grow`.
        self.room = as_derivatives(self.pairs)
        self.frontiers = [Frontier.of(self.limits.max_leaves, n_features) for _ in range(n_threads)]

    def grow(self, derivatives: Array, active: Array | None, key: int, leaves: Array) -> Trees:
        """Fit a tree to the `active` rows' gradients and Hessians, and write every row's leaf."""
        active = EVERYONE if active is None else active
        units, totals = quantize(derivatives, active, self.counting, self.pairs, self.pool)
        for frontier in self.frontiers:
            self.params.init_root(frontier, units, totals, key)
        self._grow(self.params.penalties(units, totals, self.counting), active, leaves)
        return to_tree(self.frontiers[0], units)

    @abstractmethod
    def _grow(self, penalties: Penalties, active: Array, leaves: Array) -> None:
        """Grow every thread's frontier from its root."""
